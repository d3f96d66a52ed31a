"""A control problem with constraints."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from shieldbench.contracts.arrays import Array, Box, Rng
from shieldbench.contracts.plugin import Plugin

Physics = Mapping[str, Any]
"""Physical parameters by name: each is its nominal value, or has one more leading axis, a row per state."""


class StateParts(NamedTuple):
    """The axes of a state by their role, as arrays of indices."""

    dynamic: Array
    """What the dynamics move. Noise and sensors touch only these."""
    context: Array
    """What is given for the episode, such as a goal."""
    readings: Array
    """What records the last step, such as its mean speed."""


class Task(Plugin):
    """Dynamics, reward and constraints. States are (n, state) and actions (n, action), in float64."""

    kind: ClassVar[str] = "task"
    settable: ClassVar[bool] = True
    """Whether `step` takes any state. If not, it takes only those that `start` and `step` gave in this process."""
    task_version: ClassVar[int] = 1
    """Raise it when the dynamics, reward or constraints change, so that results of the two are not compared."""

    if TYPE_CHECKING:

        @property
        def dt(self) -> float:
            """Seconds per step; 1 unless the task has a field, a constant or a property of this name."""

    else:

        def __getattr__(self, name: str) -> Any:  # a property here would hide a subclass's field
            return 1.0 if name == "dt" else super().__getattr__(name)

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
    def context_axes(self) -> tuple[int, ...]:
        """The axes of the state that are given for the episode, such as a goal."""
        return ()

    @property
    def state_parts(self) -> StateParts:
        """Follows from `readings` and `context_axes`."""
        axes = np.arange(self.states.size)
        first_reading = len(axes) - self.readings
        context = np.array(self.context_axes, int)
        return StateParts(np.setdiff1d(axes[:first_reading], context), context, axes[first_reading:])

    def nearest_state(self, x: Array) -> Array:
        """The valid state nearest to each row of x, (n, state), after noise was added: a quaternion has length 1."""
        return x

    @property
    def rest_action(self) -> Array:
        """What the plant takes until a delayed action arrives, (action,). By default the valid action nearest to 0."""
        return np.asarray(self.nearest_action(np.zeros((1, self.actions.size)))[0])

    @property
    def stride(self) -> int:
        """How many steps make a noticeable move. Learners that collect states keep them this far apart."""
        return 1

    @abstractmethod
    def start(self, rng: Rng, n: int) -> Array:
        """Draw n start states, (n, state), with no randomness but that of `rng`."""

    @abstractmethod
    def step(self, x: Array, u: Array, physics: Physics) -> Array:
        """The next states, (n, state), as a pure function of the arguments.

        Args:
            x: (n, state)
            u: (n, action)
            physics: A value for each name in `self.physics`.
        """

    @abstractmethod
    def reward(self, x: Array, u: Array, x_next: Array) -> Array:
        """The reward, (n,), of each transition from x, (n, state), under u, (n, action), to x_next, (n, state)."""

    @abstractmethod
    def margins(self, x: Array) -> Array:
        """From (n, state) to (n, constraints). Any negative entry, however small, is a violation; nothing else is."""

    def margin(self, x: Array) -> Array:
        """The tightest margin of each state, (n,)."""
        return np.asarray(self.margins(x).min(axis=-1))

    def cost(self, x: Array) -> Array:
        """The shaped cost c(x) >= 0, (n,): at least `unsafe_cost` wherever a constraint is violated (eq. 7)."""
        return np.asarray(np.maximum(0.0, self.unsafe_cost - self.margin(x)))

    @property
    def unsafe_cost(self) -> float:
        return 1.0

    def crashed(self, x: Array) -> Array:
        """Where the episode cannot go on, (n,). The rest of it counts as violations and earns `crash_reward`."""
        return np.zeros(len(x), bool)

    @property
    def crash_reward(self) -> float:
        """Low enough that crashing does not pay, such as a lower bound. Tasks that can crash must give it."""
        raise NotImplementedError(f"{type(self).__name__} can crash, so it must define crash_reward")

    def observe(self, x: Array) -> Array:
        """What learned functions see of the states: from (n, state) to (n, observation)."""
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
        """Between two actions, (..., action) each, in the embedding."""
        return np.asarray(np.linalg.norm(self.embed(u) - self.embed(other), axis=-1))

    def nearest_action(self, u: Array) -> Array:
        """Each action of u, (n, action), if it is valid, or else the nearest valid one."""
        valid = self.allows(u)
        if valid.all():
            return u
        if self.choices is None:
            nearest = self.project(self.embed(u))
        else:  # the embedding may know nothing but the choices
            nearest = self.choices[np.linalg.norm(u[:, None] - self.choices, axis=-1).argmin(axis=1)]
        return np.where(valid[:, None], u, nearest)

    def allows(self, u: Array) -> Array:
        """Which of the actions, (n, action), are valid, (n,). NaN is not."""
        if self.choices is None:
            return self.actions.contains(u)
        return np.asarray((u[:, None] == self.choices).all(axis=-1).any(axis=-1))

    def random_actions(self, rng: Rng, n: int) -> Array:
        """Uniform over the valid ones, (n, action)."""
        if self.choices is None:
            return self.actions.sample(rng, n)
        return self.choices[rng.integers(len(self.choices), size=n)]
