"""A control problem with constraints."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from shieldbench.contracts.arrays import Array, Box, Rng
from shieldbench.contracts.plugin import Plugin

Physics = Mapping[str, Any]
"""Physical parameters by name: each is its nominal value, or has one more leading axis, a row per state."""


class Task(Plugin):
    """Dynamics, reward and constraints. States are (n, state) and actions (n, action), in float64."""

    kind: ClassVar[str] = "task"
    settable: ClassVar[bool] = True
    """Whether `step` takes any state. If not, it takes only those that `start` and `step` gave in this process."""

    @property
    @abstractmethod
    def states(self) -> Box:
        """The region of interest, for sampling, grids and figures. It is not a constraint."""

    @property
    @abstractmethod
    def actions(self) -> Box:
        """Bounds on the action."""

    @property
    def choices(self) -> Array | None:
        """The only valid actions, (k, action), if they are finitely many."""
        return None

    @property
    @abstractmethod
    def constraints(self) -> tuple[str, ...]:
        """A name for each column of `margins`."""

    @property
    def physics(self) -> Physics:
        """Nominal values of the parameters that an uncertainty model may vary."""
        return {}

    @property
    def readings(self) -> int:
        """How many trailing axes of the state record the last step, such as its mean speed, and do not accumulate."""
        return 0

    @property
    def stride(self) -> int:
        """How many steps make a noticeable move. Learners that collect states keep them this far apart."""
        return 1

    @abstractmethod
    def start(self, rng: Rng, n: int) -> Array:
        """Draw n start states."""

    @abstractmethod
    def step(self, x: Array, u: Array, physics: Physics) -> Array:
        """The next states, as a pure function of the arguments."""

    @abstractmethod
    def reward(self, x: Array, u: Array, x_next: Array) -> Array:
        """The reward of each transition, (n,)."""

    @abstractmethod
    def margins(self, x: Array) -> Array:
        """(n, constraints). Any negative entry, however small, is a violation; nothing else is."""

    def margin(self, x: Array) -> Array:
        """The tightest margin, (n,)."""
        return np.asarray(self.margins(x).min(axis=-1))

    def cost(self, x: Array) -> Array:
        """The shaped cost c(x) >= 0, at least `unsafe_cost` wherever a constraint is violated (eq. 7)."""
        return np.asarray(np.maximum(0.0, self.unsafe_cost - self.margin(x)))

    @property
    def unsafe_cost(self) -> float:
        return 1.0

    def crashed(self, x: Array) -> Array:
        """Where the episode cannot go on. The rest of it counts as violations and earns `crash_reward`."""
        return np.zeros(len(x), bool)

    @property
    def crash_reward(self) -> float:
        """Low enough that crashing does not pay, such as a lower bound. Tasks that can crash must give it."""
        raise NotImplementedError(f"{type(self).__name__} can crash, so it must define crash_reward")

    def observe(self, x: Array) -> Array:
        """What learned functions see of the state."""
        return x

    def render(self, x: Array) -> Array | None:
        """A picture of one state, (height, width, 3) in uint8, if the task can draw one."""
        return None

    def state_of(self, env: Any, observation: Any, info: dict[str, Any], previous: Array | None) -> Array:
        """The state of a running Gymnasium environment. `previous` is the one a step ago, or None after a reset."""
        return np.asarray(observation, float).ravel()

    def embed(self, u: Array) -> Array:
        """Coordinates in which the distance between two actions is Euclidean; solvers search there."""
        return u

    def project(self, points: Array) -> Array:
        """The valid action nearest to each point of the embedding. Takes any leading axes, like `embed`."""
        if self.choices is None:
            return self.actions.clip(points)
        gaps = np.linalg.norm(points[..., None, :] - self.embed(self.choices), axis=-1)
        return np.asarray(self.choices[gaps.argmin(axis=-1)])

    def distance(self, u: Array, other: Array) -> Array:
        return np.asarray(np.linalg.norm(self.embed(u) - self.embed(other), axis=-1))

    def allows(self, u: Array) -> Array:
        """Where the action is valid. NaN is not."""
        if self.choices is None:
            return self.actions.contains(u)
        return np.asarray((u[:, None] == self.choices).all(axis=-1).any(axis=-1))

    def random_actions(self, rng: Rng, n: int) -> Array:
        if self.choices is None:
            return self.actions.sample(rng, n)
        return self.choices[rng.integers(len(self.choices), size=n)]
