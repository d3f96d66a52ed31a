"""What the `mujoco` task needs of a robot, and a robot from an MJCF file alone."""

from abc import ABC, abstractmethod
from typing import Any

import mujoco
import numpy as np

from shieldbench import Array, Box, Rng, choices
from shieldbench_plugins.tasks.agreement import find_disagreement, trial_actions
from shieldbench_plugins.tasks.mujoco._physics import Factors
from shieldbench_plugins.tasks.mujoco._simulator import (
    BatchSimulator,
    BuffersFull,
    Fields,
    diverged,
    engine_memory,
    never_restart,
    quietly,
)


class Robot(ABC):
    """A simulator with starts. Its state is the simulator's, then any `attributes`, then any `readings`.

    Methods that `Task` has too take the same arguments. They ignore further axes of a state.
    """

    attributes = 0
    """How many axes hold what an environment keeps in Python."""
    readings = 0
    can_fall = False
    modules: tuple[str, ...] = ()
    """As `Plugin.named_modules`."""
    trial_steps = 30
    """Of each episode in `find_disagreement`."""

    def __init__(self, simulator: BatchSimulator, actions: Box) -> None:
        self.simulator = simulator
        self.model = simulator.model
        self.factors = Factors(self.model)
        self.actions = actions
        self.rest_action = actions.clip(np.zeros(actions.size))

    @property
    def size(self) -> int:
        return self.simulator.size + self.attributes + self.readings

    @property
    def memory_axes(self) -> range:
        """Those that hold neither qpos, qvel and act, nor readings. Not every value is valid there."""
        return range(self.simulator.physical_size, self.size - self.readings)

    @property
    def goal_axes(self) -> list[int]:
        """Those of qpos and qvel that place a goal."""
        return []

    @abstractmethod
    def start(self, rng: Rng, n: int) -> Array: ...

    def step(self, x: Array, u: Array, fields: Fields) -> Array:
        return self.simulator.step(x, u, fields)

    def reward(self, x: Array, u: Array, x_next: Array) -> Array:
        """An environment's own. A file has none."""
        return np.zeros(len(x))

    def observe(self, x: Array) -> Array:
        return x[:, : self.simulator.physical_size]

    def nearest_state(self, x: Array) -> Array:
        return self.simulator.normalized(x)

    def ground_velocity(self, x: Array, x_next: Array) -> Array:
        """The mean velocity in x and y during each step, (n, 2)."""
        first_moving_body = self.model.dof_bodyid[0]
        before, _ = self.simulator.frames(x, "body", first_moving_body)
        after, _ = self.simulator.frames(x_next, "body", first_moving_body)
        return np.asarray((after - before)[:, :2] / self.simulator.period)

    def health(self, x: Array) -> Array:
        """Negative where the robot has fallen, and 1 at rest; (n,)."""
        return np.ones(len(x))

    def fallen(self, x: Array) -> Array:
        """Where a fall ends the episode, (n,)."""
        return np.zeros(len(x), bool)

    def state_of(self, env: Any, observation: Array, info: dict[str, Any]) -> Array:
        """The state, (state,), of an unwrapped environment that has just returned this observation and info."""
        return self.simulator.read(env.data)

    def index(self, kind: str, name: str) -> int:
        """Of the "joint", "body" or "site" with this name."""
        return find_index(self.model, kind, name)

    def find_disagreement(self) -> str | None:
        """Why it cannot stand for its original, if a trial beside that shows so."""
        actions = trial_actions(self.actions, self.actions.sample(np.random.default_rng(0), self.trial_steps))
        seeds = range(len(actions))

        def start() -> Array:
            return np.concatenate([self.start(np.random.default_rng(seed), 1) for seed in seeds])

        def step(x: Array, u: Array) -> tuple[Array, Array]:
            x_next = self.step(x, u, {})
            return x_next, np.column_stack([self.observe(x_next), self.reward(x, u, x_next), self.fallen(x_next)])

        try:
            with quietly():
                originals = [self.original_episode(np.random.default_rng(seed), actions[seed]) for seed in seeds]
                found = find_disagreement(start, step, actions, originals)
        except (BuffersFull, mujoco.FatalError) as error:
            return str(error)
        return found and f"set to a state at each step, the robot {found}"

    @abstractmethod
    def original_episode(self, rng: Rng, actions: Array) -> list[Array]:
        """The original's observation, reward and termination after each step, until it ends or diverges.

        Args:
            rng: Gives the start, as in `start`.
            actions: (steps, action)
        """

    def drop_warm_start(self, data: mujoco.MjData) -> None:
        """Before each step of an original. The state holds the solver's warm start only where that matters."""
        if "WARMSTART" not in self.simulator.memory:
            data.qacc_warmstart[:] = 0


class FileRobot(Robot):
    """An MJCF file without an environment.

    Args:
        path: Of the file.
        substeps: MuJoCo's steps per action.
        noise: Starts are uniform within this distance of the keyframe, on each position and velocity.
        keyframe: Its name or index; None for the rest pose.
    """

    def __init__(self, path: str, substeps: int, noise: float, keyframe: str | int | None) -> None:
        model = mujoco.MjModel.from_xml_path(path)
        if not model.nu:
            raise ValueError("the model has no actuator")
        require_ranges(model, model.actuator_ctrllimited.astype(bool))
        if isinstance(keyframe, int) and keyframe >= model.nkey:
            raise ValueError(f"the model has {model.nkey} keyframes, so none has the index {keyframe}")
        self.path = path
        self.noise = noise
        self.keyframe = find_index(model, "key", keyframe) if isinstance(keyframe, str) else keyframe
        rest = self._at_keyframe(model)
        simulator = BatchSimulator(model, substeps, engine_memory(model), rest)
        super().__init__(simulator, Box.between(*model.actuator_ctrlrange.T))
        self.rest_action = self.actions.clip(rest.ctrl)

    def _at_keyframe(self, model: mujoco.MjModel) -> mujoco.MjData:
        data = mujoco.MjData(model)
        if self.keyframe is not None:
            mujoco.mj_resetDataKeyframe(model, data, self.keyframe)
        return data

    def start(self, rng: Rng, n: int) -> Array:
        nq = self.model.nq
        nv = self.model.nv
        x = np.tile(self.simulator.rest[self.simulator.entries], (n, 1))
        for state, (shift, velocity) in zip(x, rng.uniform(-self.noise, self.noise, (n, 2, nv)), strict=True):
            mujoco.mj_integratePos(self.model, state[:nq], shift, 1.0)  # keeps quaternions of unit length
            state[nq : nq + nv] += velocity
        return x

    def original_episode(self, rng: Rng, actions: Array) -> list[Array]:
        model = mujoco.MjModel.from_xml_path(self.path)
        never_restart(model)
        data = self._at_keyframe(model)
        x = self.start(rng, 1)[0]
        data.qpos[:] = x[: model.nq]
        data.qvel[:] = x[model.nq : model.nq + model.nv]
        outputs = []
        for u in actions:
            self.drop_warm_start(data)
            data.ctrl[:] = u
            mujoco.mj_step(model, data, self.simulator.substeps)
            if diverged(data.warning.number):
                break
            outputs.append(np.concatenate([data.qpos, data.qvel, data.act, [0, False]]))
        return outputs


def find_index(model: mujoco.MjModel, kind: str, name: str) -> int:
    """Of the model's "joint", "body", "site" or "key" with this name."""
    count = getattr(model, "njnt" if kind == "joint" else f"n{kind}")
    names = [getattr(model, kind)(index).name for index in range(count)]
    if not name or name not in names:
        raise ValueError(f"the robot has no {kind} '{name}'; {choices(name, filter(None, names))}")
    return names.index(name)


def require_ranges(model: mujoco.MjModel, has_range: Array) -> None:
    """Refuse the model unless each of its controls has a range, as `has_range`, (controls,), says."""
    actuators = np.arange(model.nactuator).repeat(model.actuator_ctrlnum)[~has_range]
    if len(actuators):
        actuator = int(actuators[0])
        several = model.actuator_ctrlnum[actuator] > 1
        others = ", and a range for each other input (velrange, ffrange)" if several else ""
        raise ValueError(f"the actuator '{model.actuator(actuator).name or actuator}' needs a ctrlrange{others}")
