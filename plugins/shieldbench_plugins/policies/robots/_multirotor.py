"""Cascaded control of a multirotor: position, velocity, the direction of thrust, angular velocity, rotors."""

import mujoco
import numpy as np

from shieldbench import Array
from shieldbench_plugins.policies.robots._control import (
    Controller,
    Errand,
    actuator_name,
    cross,
    shortened,
    velocity_rate,
    why_not_affine,
)
from shieldbench_plugins.tasks.mujoco._forward import POSITIONS, ForwardBatch
from shieldbench_plugins.tasks.mujoco._robot import Robot
from shieldbench_plugins.tasks.mujoco.anatomy import describe

SPEED = 1.5
STEEPEST_TILT = 0.5
"""In radians."""
SEPARATION = 2.5
"""How many times slower each loop is than the one inside it."""
SHARE_FOR_YAW = 0.2
"""Of the rotors' room, so that turning never takes what tilting needs."""
SHARE_FOR_CLIMBING = 0.6


class MultirotorController(Controller):
    """Its gains follow from the control period and from how fast the rotors can turn the body.

    Args:
        robot: To drive.
        model: Its model, with the physics to assume.
        rotors: The actuators that push a free body at its sites. Any others keep their rest action.
        errand: None to stop.
    """

    def __init__(self, robot: Robot, model: mujoco.MjModel, rotors: Array, errand: Errand | None) -> None:
        self.robot = robot
        self.errand = errand
        body = _airframe(model, rotors, errand)
        joint = model.body_jntadr[body]
        self.position_axes = model.jnt_qposadr[joint] + np.arange(3)
        self.attitude_axes = model.jnt_qposadr[joint] + np.arange(3, 7)
        self.velocity_axes = model.nq + model.jnt_dofadr[joint] + np.arange(3)
        self.spin_axes = self.velocity_axes + 3
        self.controls = model.actuator_ctrladr[rotors]
        self.gravity = float(np.linalg.norm(model.opt.gravity))
        if not self.gravity:
            raise ValueError("a multirotor steers by tilting against gravity, which this model lacks")
        self.up = -model.opt.gravity / self.gravity
        linear, angular = _accelerations(robot, model, rotors, body)
        self._design_mixer(linear, angular)
        self.spin_gain = velocity_rate(robot, rotors)
        self.tilt = min(STEEPEST_TILT, self.agility / 4)
        self.tilt_gain = min(self.spin_gain / SEPARATION, np.sqrt(self.agility / self.tilt))
        self.velocity_gain = self.tilt_gain / SEPARATION
        climbs = np.abs(self.up) > 0.99
        self.gains = np.where(climbs, self.spin_gain / 3, self.velocity_gain / SEPARATION)
        if errand:
            self.forward = ForwardBatch(robot.simulator, model, POSITIONS, errand.arrays)

    def _design_mixer(self, linear: Array, angular: Array) -> None:
        """From the accelerations per control, (3, rotors) each, to the controls per acceleration."""
        low = self.robot.actions.low[self.controls]
        high = self.robot.actions.high[self.controls]
        push = linear @ high
        if not push.any():
            raise ValueError("the rotors give no thrust")
        self.axis = push / np.linalg.norm(push)
        """Of the thrust, in the body's frame."""
        across = np.linalg.svd(self.axis[None])[2][1:]
        self.frame = np.vstack([across, self.axis])
        effects = np.vstack([self.axis @ linear, self.frame @ angular])
        self.mixer = np.linalg.pinv(effects)
        """From thrust, two tilts and yaw to the controls, (rotors, 4)."""
        if not np.allclose((effects @ self.mixer)[:3, :3], np.eye(3), atol=1e-6):
            raise ValueError("the rotors cannot set thrust, roll and pitch independently")
        hover = self.gravity * self.mixer[:, 0]
        room = np.minimum(high - hover, hover - low)
        if room.min() <= 0:
            raise ValueError("the rotors cannot hold the robot's weight within their ctrlrange")
        most = (room[:, None] / np.maximum(np.abs(self.mixer), 1e-12)).min(axis=0)
        self.agility = float(most[1:3].min())
        """The angular acceleration in roll and pitch that is possible in hover."""
        self.climb = SHARE_FOR_CLIMBING * float(most[0])
        self.yaw = SHARE_FOR_YAW * float(most[3])

    def approach(self, x: Array) -> Array:
        assert self.errand
        tool, target = self.errand.positions(self.forward(x))
        gain = min(self.errand.gain, self.gains.min())
        return self.track(x, shortened(gain * (target - tool), self.errand.speed or SPEED))

    def track(self, x: Array, velocity: Array) -> Array:
        error = velocity - x[:, self.velocity_axes]
        rising = np.einsum("ni,i->n", error, self.up)[:, None]
        lift = self.gravity + (self.spin_gain * rising).clip(-self.climb, self.climb)
        sideways = shortened(self.velocity_gain * (error - rising * self.up), self.gravity * np.tan(self.tilt))
        wanted = self.up + sideways / self.gravity
        attitude = x[:, self.attitude_axes]
        wanted = _in_body(attitude, wanted / np.linalg.norm(wanted, axis=1, keepdims=True))
        upright = np.einsum("ni,i->n", _in_body(attitude, self.up), self.axis)[:, None]
        thrust = lift / np.maximum(upright, 0.5) * (upright > 0)
        spin_error = self.tilt_gain * cross(self.axis, wanted) - x[:, self.spin_axes]
        turning = self.spin_gain * np.einsum("ij,nj->ni", self.frame, spin_error)
        tilting = shortened(turning[:, :2], self.agility)
        demands = np.hstack([thrust, tilting, turning[:, 2:].clip(-self.yaw, self.yaw)])
        u = np.tile(self.robot.rest_action, (len(x), 1))
        u[:, self.controls] = np.einsum("ij,nj->ni", self.mixer, demands)
        return u


def _in_body(attitude: Array, vectors: Array) -> Array:
    """Vectors of the world, (n, 3) or (3,), in the frames that these quaternions, (n, 4), give."""
    twice = 2 * cross(vectors, attitude[:, 1:])
    return np.asarray(vectors + attitude[:, :1] * twice + cross(twice, attitude[:, 1:]))


def _airframe(model: mujoco.MjModel, rotors: Array, errand: Errand | None) -> int:
    """The free body that carries the rotors. Raises ValueError if they or the tool do not suit."""
    for rotor in rotors:
        reason = why_not_affine(model, rotor)
        if model.actuator_biastype[rotor] != int(mujoco.mjtBias.mjBIAS_NONE) or model.actuator_trnid[rotor, 1] >= 0:
            reason = reason or "is a servo or has a refsite"
        if reason:
            raise ValueError(f"cannot drive the rotor {actuator_name(model, rotor)}, which {reason}")
    body, *others = set(model.body_rootid[model.site_bodyid[model.actuator_trnid[rotors, 0]]].tolist())
    if others:
        raise ValueError("go_to and hold drive one multirotor, but the model has several")
    if errand and model.body_rootid[errand.tool.body] != body:
        raise ValueError(f"{describe(model, errand.tool)} is not on the multirotor")
    return int(body)


def _accelerations(robot: Robot, model: mujoco.MjModel, rotors: Array, body: int) -> tuple[Array, Array]:
    """Linear and angular, (3, rotors) each, per unit of control, of the whole craft as a rigid body in its frame."""
    data = mujoco.MjData(model)
    robot.simulator.write(data, robot.simulator.rest[robot.simulator.entries])
    mujoco.mj_fwdPosition(model, data)
    sites = model.actuator_trnid[rotors, 0]
    wrenches = model.actuator_gear[model.actuator_outadr[rotors]] * model.actuator_gainprm[rotors, :1]
    in_world = wrenches.reshape(-1, 2, 3) @ data.site_xmat[sites].reshape(-1, 3, 3).mT
    forces = in_world[:, 0]
    torques = in_world[:, 1] + cross(data.site_xpos[sites] - data.subtree_com[body], forces)
    xx, yy, zz, xy, xz, yz = data.crb[body, :6]
    inertia = np.array([[xx, xy, xz], [xy, yy, yz], [xz, yz, zz]])
    to_body = data.xmat[body].reshape(3, 3).T
    return to_body @ forces.T / model.body_subtreemass[body], to_body @ np.linalg.solve(inertia, torques.T)
