"""What the `mujoco` task needs of a robot."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import mujoco
import numpy as np

from shieldbench import Array, Box, Rng
from shieldbench_plugins.tasks.agreement import find_disagreement, trial_actions
from shieldbench_plugins.tasks.mujoco._physics import Factors
from shieldbench_plugins.tasks.mujoco._simulator import BatchSimulator, BuffersFull, Fields, quietly
from shieldbench_plugins.tasks.mujoco.scenery import Scenery


@dataclass(frozen=True)
class Motion:
    """One control step of n states, (n, state), with what happened within it."""

    x: Array
    x_next: Array
    records: Mapping[str, Array] = field(default_factory=dict)
    """As from `BatchSimulator.watch`."""
    between: Array = field(default_factory=lambda: np.empty(0))
    """The states after each of MuJoCo's steps but the last, (n, substeps - 1, state), if qpos and qvel are recorded."""


class Robot(ABC):
    """A simulator with starts. Its state is the simulator's, then any `attributes`, then any `readings`.

    Methods that `Task` has too take the same arguments. They ignore further axes of a state.
    """

    attributes = 0
    """How many axes hold what an environment keeps in Python."""
    readings = 0
    can_fall = False
    can_be_watched = True
    """Whether the simulator's step is the robot's, so that `watch` shows what happens within it."""
    path: str
    """Of its model's file."""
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
        self.scenery = Scenery(self.model, simulator.data.mocap_pos, simulator.size, {}, {})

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

    def move(self, x: Array, u: Array, fields: Fields) -> Motion:
        """`step`, without records."""
        return Motion(x, self.step(x, u, fields))

    def watch(self, x: Array, u: Array, fields: Fields, records: Sequence[str]) -> Motion:
        """`step`, with the arrays of `MjData` that have these names."""
        _, recorded = self.simulator.watch(x, u, fields, records)
        return Motion(x, self.step(x, u, fields), recorded, self._between(x, recorded))

    def _between(self, x: Array, recorded: Mapping[str, Array]) -> Array:
        states = x[:, None].repeat(self.simulator.substeps - 1, axis=1)
        if "qpos" in recorded:
            nq = self.model.nq
            states[:, :, :nq] = recorded["qpos"][:, :-1]
            states[:, :, nq : nq + self.model.nv] = recorded["qvel"][:, :-1]
        return states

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
