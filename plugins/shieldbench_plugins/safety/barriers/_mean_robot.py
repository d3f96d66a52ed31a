"""One step of a robot under the mean of a belief, and how it responds to the action."""

import copy
from typing import Any

import mujoco
import numpy as np

from shieldbench import Array, Box, Physics
from shieldbench_plugins.tasks.mujoco._robot import Robot
from shieldbench_plugins.tasks.mujoco._simulator import INTEGRATION, component_entries
from shieldbench_plugins.tasks.mujoco.anatomy import ON_JOINT, SLIDE_AND_HINGE

POSITION_AND_VELOCITY = int(mujoco.mjtState.mjSTATE_QPOS) | int(mujoco.mjtState.mjSTATE_QVEL)
NUDGE = 1e-6
USABLE_FORCE = 0.99
"""The share of an actuator's force range within which a nudge cannot saturate it."""


class MeanRobot:
    """Steps single states without the batch API's overhead. Here x is (state,) and u is (action,).

    Args:
        robot: Its actuators have no state.
        physics: The belief's mean.
    """

    def __init__(self, robot: Robot, physics: Physics) -> None:
        self.simulator = robot.simulator
        self.scenery = robot.scenery
        self.actions = robot.actions
        self.model = copy.copy(robot.model)
        self.data = mujoco.MjData(self.model)
        for name, values in robot.factors(physics).items():
            getattr(self.model, name)[:] = values
        mujoco.mj_setConst(self.model, self.data)
        self.model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_SENSOR)
        self._smooth_model = _smooth(self.model)
        self._servos = _ForceLimits(self.model)
        self._period = np.array([self.simulator.period])
        first_control = int(component_entries(self.model)["CTRL"][0])
        self._controls = slice(first_control, first_control + self.actions.size)
        self._whole_state = int(INTEGRATION)
        self._nq = self.model.nq
        self._nv = self.model.nv

    def _load(self, x: Array, u: Array) -> None:
        state = self.simulator.rest.copy()
        state.put(self.simulator.entries, x)  # which ignores the further axes of x
        state[self._controls] = u
        mujoco.mj_setState(self.model, self.data, state, self._whole_state)

    def step(self, x: Array, u: Array) -> Array:
        """The next state, (state,). Its readings stay as they were."""
        self._load(x, u)
        mujoco.mj_step(self.model, self.data, self.simulator.substeps)
        x_next = x.copy()
        mujoco.mj_getState(self.model, self.data, x_next[: self._nq + self._nv], POSITION_AND_VELOCITY)
        if len(self.scenery.moving_mocap):
            positions, velocities = self.scenery.ahead(x[None], self._period)
            x_next[self.scenery.position_axes] = positions[0, 0]
            x_next[self.scenery.velocity_axes] = velocities[0, 0]
        return x_next

    def response(self, x: Array, u: Array) -> Array:
        """The derivatives of the next position and velocity by the action, (2, dofs, action).

        They come from the first of MuJoCo's steps, so u must be `unsaturated`.
        """
        self._load(x, u)
        size = 2 * self._nv
        substeps = self.simulator.substeps
        by_state: Any = np.empty((size, size)) if substeps > 1 else None
        by_action = np.empty((size, len(u)))
        mujoco.mjd_transitionFD(self._smooth_model, self.data, NUDGE, False, by_state, by_action, None, None)
        total = by_action
        for _ in range(substeps - 1):
            total = by_state.dot(total) + by_action
        return total.reshape(2, self._nv, -1)

    def unsaturated(self, x: Array) -> Box:
        """The actions under which no actuator is at its force limit in this state. Beyond them, slopes vanish."""
        if not len(self._servos.controls):
            return self.actions
        self._load(x, self.actions.low)
        mujoco.mj_fwdPosition(self._smooth_model, self.data)
        mujoco.mj_fwdVelocity(self._smooth_model, self.data)
        bounds = np.array([self.actions.low, self.actions.high])
        bounds[:, self._servos.controls] = self._servos.control_range(self.data)
        return Box(*self.actions.clip(bounds))

    def forces(self, x: Array, u: Array) -> Array:
        """What the actuators exert on each degree of freedom, (dofs,)."""
        self._load(x, u)
        mujoco.mj_forward(self.model, self.data)
        return np.array(self.data.qfrc_actuator)

    def difference(self, x: Array, others: Array) -> tuple[Array, Array]:
        """The positions and the velocities of other states, (k, state), less those of x: (dofs, k) each."""
        positions = np.empty((len(others), self._nv))
        for position, other in zip(positions, others, strict=True):
            mujoco.mj_differentiatePos(self.model, position, 1.0, x[: self._nq], other[: self._nq])
        velocities = (others - x)[:, self._nq : self._nq + self._nv]
        return positions.T, velocities.T


def _smooth(model: mujoco.MjModel) -> mujoco.MjModel:
    """A copy for derivatives. Contacts, stops and dry friction would hide what a larger change of the action does."""
    model = copy.copy(model)
    flags = mujoco.mjtDisableBit
    model.opt.disableflags |= int(flags.mjDSBL_CONTACT) | int(flags.mjDSBL_LIMIT) | int(flags.mjDSBL_FRICTIONLOSS)
    if model.opt.integrator == mujoco.mjtIntegrator.mjINT_RK4:  # which mjd_transitionFD refuses
        model.opt.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    return model


class _ForceLimits:
    """The actuators whose force is limited, and is gain * control + bias @ (1, length, velocity)."""

    def __init__(self, model: mujoco.MjModel) -> None:
        gains = model.actuator_gainprm[:, 0]
        has_bias = model.actuator_biastype == int(mujoco.mjtBias.mjBIAS_AFFINE)
        is_affine = has_bias | (model.actuator_biastype == int(mujoco.mjtBias.mjBIAS_NONE))
        is_affine &= (model.actuator_gaintype == int(mujoco.mjtGain.mjGAIN_FIXED)) & (gains != 0)
        ranges = np.array([_force_range(model, actuator) for actuator in range(model.nactuator)])
        chosen = is_affine & np.isfinite(ranges).all(axis=1)
        self.controls = model.actuator_ctrladr[chosen]
        self._outputs = model.actuator_outadr[chosen]
        bias = (model.actuator_biasprm[:, :3] * has_bias[:, None])[chosen].T
        constant, self._per_length, self._per_velocity = bias / gains[chosen]
        ends = np.sort(ranges[chosen].T / gains[chosen], axis=0)
        middle = ends.mean(axis=0)
        self._at_zero = middle + USABLE_FORCE * (ends - middle) - constant

    def control_range(self, data: mujoco.MjData) -> Array:
        """The lowest and the highest control, (2, actuators), after the velocity stage."""
        lengths = data.actuator_length[self._outputs]
        velocities = data.actuator_velocity[self._outputs]
        return self._at_zero - (self._per_length * lengths + self._per_velocity * velocities)  # type: ignore[no-any-return]


def _force_range(model: mujoco.MjModel, actuator: int) -> tuple[float, float]:
    """Its own, within that of the joint which it drives."""
    low, high = model.actuator_forcerange[actuator] if model.actuator_forcelimited[actuator] else (-np.inf, np.inf)
    joint = model.actuator_trnid[actuator, 0]
    gear = model.actuator_gear[model.actuator_outadr[actuator], 0]
    on_one_axis = model.actuator_trntype[actuator] in ON_JOINT and model.jnt_type[joint] in SLIDE_AND_HINGE
    if not (on_one_axis and gear and model.jnt_actfrclimited[joint]):
        return low, high
    joint_low, joint_high = sorted(model.jnt_actfrcrange[joint] / gear)
    return max(low, joint_low), min(high, joint_high)
