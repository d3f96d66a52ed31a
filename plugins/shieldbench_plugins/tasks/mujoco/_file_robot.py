"""A robot from an MJCF file alone."""

from collections.abc import Mapping, Sequence

import mujoco
import numpy as np

from shieldbench import Array, Box, Rng
from shieldbench_plugins.tasks.mujoco._robot import Motion, Robot
from shieldbench_plugins.tasks.mujoco._simulator import BatchSimulator, Fields, diverged, engine_memory, never_restart
from shieldbench_plugins.tasks.mujoco.anatomy import (
    ON_JOINT,
    SLIDE_AND_HINGE,
    find_index,
    gripper_joints,
    ranged_joints,
)
from shieldbench_plugins.tasks.mujoco.quantities import ALL
from shieldbench_plugins.tasks.mujoco.scenery import Movement, Placement, Scenery


class FileRobot(Robot):
    """An MJCF file without an environment. Its `attributes` are the velocities of the bodies that are moved.

    Args:
        path: Of the file.
        substeps: MuJoCo's steps per action.
        noise: Starts are uniform within this distance of the keyframe: on each position and velocity, or on the
            positions of the joints that it names.
        keyframe: Its name or index; None for the rest pose.
        randomize: As in `Scenery`.
        moving: Likewise.
        within_ranges: Whether the noise must leave each joint within its range, and a gripper alone.
    """

    def __init__(
        self,
        path: str,
        substeps: int,
        noise: float | Mapping[str, float],
        keyframe: str | int | None,
        randomize: Mapping[str, Placement],
        moving: Mapping[str, Movement],
        within_ranges: bool,
    ) -> None:
        model = mujoco.MjModel.from_xml_path(path)
        if not model.nu:
            raise ValueError("the model has no actuator")
        if isinstance(keyframe, int) and keyframe >= model.nkey:
            raise ValueError(f"the model has {model.nkey} keyframes, so none has the index {keyframe}")
        self.path = path
        self.keyframe = find_index(model, "key", keyframe) if isinstance(keyframe, str) else keyframe
        rest = self._at_keyframe(model)
        simulator = BatchSimulator(model, substeps, engine_memory(model), rest)
        super().__init__(simulator, _control_bounds(model, rest))
        self.rest_action = self.actions.clip(rest.ctrl)
        self.scenery = Scenery(model, rest.mocap_pos, simulator.size, randomize, moving)
        simulator.place(self.scenery.mocap)
        self.attributes = self.scenery.velocity_axes.size
        self.noise = _noise_per_dof(model, noise)
        self.kept_in_range = ranged_joints(model) if within_ranges else np.empty(0, int)
        if within_ranges:
            self.noise[:, model.jnt_dofadr[gripper_joints(model, rest.qpos)]] = 0
        self._places = rest.mocap_pos.copy()
        self._times = model.opt.timestep * np.arange(substeps + 1)

    def _at_keyframe(self, model: mujoco.MjModel) -> mujoco.MjData:
        data = mujoco.MjData(model)
        if self.keyframe is not None:
            mujoco.mj_resetDataKeyframe(model, data, self.keyframe)
        return data

    def start(self, rng: Rng, n: int) -> Array:
        nq = self.model.nq
        nv = self.model.nv
        x = np.zeros((n, self.size))
        x[:, : self.simulator.size] = self.simulator.rest[self.simulator.entries]
        for state, (shift, velocity) in zip(x, rng.uniform(-self.noise, self.noise, (n, 2, nv)), strict=True):
            mujoco.mj_integratePos(self.model, state[:nq], shift, 1.0)  # keeps quaternions of unit length
            state[nq : nq + nv] += velocity
        self._mirror_into_ranges(x)
        x[:, self.scenery.axes] = self.scenery.draw(rng, n)
        return x

    def _mirror_into_ranges(self, x: Array) -> None:
        """A shift from the keyframe that leaves a joint's range goes the other way instead."""
        axes = self.model.jnt_qposadr[self.kept_in_range]
        low, high = self.model.jnt_range[self.kept_in_range].T
        keyframe = self.simulator.rest[self.simulator.entries[axes]]
        positions = x[:, axes]
        x[:, axes] = np.where((positions < low) | (positions > high), 2 * keyframe - positions, positions)

    def step(self, x: Array, u: Array, fields: Fields) -> Array:
        return self.watch(x, u, fields, ()).x_next if self.attributes else self.simulator.step(x, u, fields)

    def watch(self, x: Array, u: Array, fields: Fields, records: Sequence[str]) -> Motion:
        if not self.attributes:
            x_next, recorded = self.simulator.watch(x, u, fields, records)
            return Motion(x, x_next, recorded, self._between(x, recorded))
        scenery = self.scenery
        positions, velocities = scenery.ahead(x, self._times)
        places = np.tile(self._places, (len(x), self.simulator.substeps, 1, 1))
        places[:, :, scenery.mocap] = positions[:, :-1]
        x_next, recorded = self.simulator.watch(x, u, fields, records, places)
        x_next = np.hstack([x_next, velocities[:, -1].reshape(len(x), self.attributes)])
        x_next[:, scenery.position_axes] = positions[:, -1]
        between = self._between(x, recorded)
        between[:, :, scenery.position_axes] = positions[:, 1:-1]
        return Motion(x, x_next, recorded, between)

    def observe(self, x: Array) -> Array:
        physical = super().observe(x)
        return np.hstack([physical, x[:, self.scenery.axes]]) if len(self.scenery.axes) else physical

    def original_episode(self, rng: Rng, actions: Array) -> list[Array]:
        model = mujoco.MjModel.from_xml_path(self.path)
        never_restart(model)
        data = self._at_keyframe(model)
        x = self.start(rng, 1)
        data.qpos[:] = x[0, : model.nq]
        data.qvel[:] = x[0, model.nq : model.nq + model.nv]
        outputs = []
        for step, u in enumerate(actions):
            self.drop_warm_start(data)
            data.ctrl[:] = u
            positions, velocities = self.scenery.ahead(x, step * self.simulator.period + self._times)
            for places in positions[0, :-1]:
                data.mocap_pos[self.scenery.mocap] = places
                mujoco.mj_step(model, data)
            if diverged(data.warning.number):
                break
            scenery = np.append(positions[0, -1], velocities[0, -1])
            outputs.append(np.concatenate([data.qpos, data.qvel, data.act, scenery, [0, False]]))
        return outputs


def _control_bounds(model: mujoco.MjModel, rest: mujoco.MjData) -> Box:
    """Each `ctrlrange`, or else the range that the actuator's other limits imply."""
    bounds = model.actuator_ctrlrange.copy()
    has_range = model.actuator_ctrllimited.astype(bool)
    for actuator, control in enumerate(model.actuator_ctrladr):
        implied = None if has_range[control] else _implied_range(model, actuator, rest)
        if implied is not None:
            bounds[control] = np.sort(implied)
            has_range[control] = True
    require_ranges(model, has_range)
    return Box.between(*bounds.T)


def _implied_range(model: mujoco.MjModel, actuator: int, rest: mujoco.MjData) -> Array | None:
    """A motor's follows from its `forcerange`; a position servo's is its joint's, or a turn each way without one."""
    gain = model.actuator_gainprm[actuator, 0]
    is_plain = model.actuator_gaintype[actuator] == int(mujoco.mjtGain.mjGAIN_FIXED) and gain != 0
    if not is_plain or model.actuator_dyntype[actuator] == int(mujoco.mjtDyn.mjDYN_INTEGRATOR):
        return None
    if model.actuator_biastype[actuator] == int(mujoco.mjtBias.mjBIAS_NONE):
        return model.actuator_forcerange[actuator] / gain if model.actuator_forcelimited[actuator] else None
    joint = model.actuator_trnid[actuator, 0]
    on_one_axis = model.actuator_trntype[actuator] in ON_JOINT and model.jnt_type[joint] in SLIDE_AND_HINGE
    if not on_one_axis or model.actuator_biasprm[actuator, 1] != -gain:
        return None
    gear = model.actuator_gear[model.actuator_outadr[actuator], 0]
    if model.jnt_limited[joint]:
        return np.asarray(gear * model.jnt_range[joint])
    is_hinge = model.jnt_type[joint] == int(mujoco.mjtJoint.mjJNT_HINGE)
    return gear * (rest.qpos[model.jnt_qposadr[joint]] + np.array([-2, 2]) * np.pi) if is_hinge else None


def _noise_per_dof(model: mujoco.MjModel, noise: float | Mapping[str, float]) -> Array:
    """On positions and on velocities, (2, dofs)."""
    if not isinstance(noise, Mapping):
        return np.full((2, model.nv), float(noise))
    widths = np.zeros((2, model.nv))
    widths[0] = noise.get(ALL, 0)
    for name, width in noise.items():
        if name != ALL:
            widths[0, model.dof_jntid == find_index(model, "joint", name)] = width
    return widths


def require_ranges(model: mujoco.MjModel, has_range: Array) -> None:
    """Refuse the model unless each of its controls has a range, as `has_range`, (controls,), says."""
    actuators = np.arange(model.nactuator).repeat(model.actuator_ctrlnum)[~has_range]
    if len(actuators):
        actuator = int(actuators[0])
        several = model.actuator_ctrlnum[actuator] > 1
        others = ", and a range for each other input (velrange, ffrange)" if several else ""
        raise ValueError(f"the actuator '{model.actuator(actuator).name or actuator}' needs a ctrlrange{others}")
