"""A robot from an MJCF file alone."""

from typing import Any

import mujoco
import numpy as np

from shieldbench import Array, Box, Rng, choices
from shieldbench_plugins.tasks.mujoco._physics import Factors
from shieldbench_plugins.tasks.mujoco._simulator import Fields, Simulator


class Robot:
    """Its state is the simulator's, followed by `readings` columns that record the last step."""

    readings = 0
    can_fall = False

    def __init__(self, model: mujoco.MjModel, substeps: int, actions: Box) -> None:
        self.model, self.simulator, self.factors = model, Simulator(model, substeps), Factors(model)
        self.actions = actions

    @property
    def size(self) -> int:
        return int(self.simulator.size + self.readings)

    def start(self, rng: Rng, n: int) -> Array:
        raise NotImplementedError

    def step(self, x: Array, u: Array, fields: Fields) -> Array:
        return self.simulator.step(x, u, fields)

    def reward(self, x: Array, u: Array, x_next: Array) -> Array:
        raise NotImplementedError

    def observe(self, x: Array) -> Array:
        return x[:, : self.simulator.size]

    def travel(self, x: Array, x_next: Array) -> Array:
        """The mean velocity over the ground during a step, (n, 2)."""
        before, after = (self.simulator.frames(state, "body", self.model.dof_bodyid[0])[0] for state in (x, x_next))
        return np.asarray((after - before)[:, :2] / self.simulator.period)

    def health(self, x: Array) -> Array:
        """Negative where the robot has fallen, and 1 at rest."""
        return np.ones(len(x))

    def fallen(self, x: Array) -> Array:
        """Where a fall ends the episode."""
        return np.zeros(len(x), bool)

    def state_of(self, data: mujoco.MjData, observation: Array, info: dict[str, Any]) -> Array:
        return np.concatenate([data.qpos, data.qvel, data.act])

    def index(self, kind: str, name: str) -> int:
        """Of a named joint, body, site or key."""
        count = getattr(self.model, "njnt" if kind == "joint" else f"n{kind}")
        names = [getattr(self.model, kind)(index).name for index in range(count)]
        if not name or name not in names:
            raise ValueError(f"the robot has no {kind} '{name}'; {choices(name, filter(None, names))}")
        return names.index(name)


class OwnRobot(Robot):
    """It starts near its rest pose, or near a keyframe."""

    def __init__(self, path: str, substeps: int, noise: float, keyframe: str | None) -> None:
        model = mujoco.MjModel.from_xml_path(path)
        if not model.nu:
            raise ValueError("the model has no actuator")
        for index in np.flatnonzero(~model.actuator_ctrllimited.astype(bool)):
            raise ValueError(f"the actuator '{model.actuator(index).name or index}' needs a ctrlrange")
        super().__init__(model, substeps, Box.between(*model.actuator_ctrlrange.T))
        self.noise, self.rest = noise, mujoco.MjData(model)
        if keyframe is not None:
            mujoco.mj_resetDataKeyframe(model, self.rest, self.index("key", keyframe))

    def start(self, rng: Rng, n: int) -> Array:
        nq, nv = self.model.nq, self.model.nv
        x = np.tile(self.state_of(self.rest, np.empty(0), {}), (n, 1))
        for state, (shift, velocity) in zip(x, rng.uniform(-self.noise, self.noise, (n, 2, nv)), strict=True):
            mujoco.mj_integratePos(self.model, state[:nq], shift, 1.0)  # keeps quaternions of unit length
            state[nq : nq + nv] += velocity
        return x
