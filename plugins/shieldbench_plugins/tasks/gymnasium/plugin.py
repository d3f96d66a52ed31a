"""The `gymnasium` task."""

from functools import cached_property
from typing import Any, ClassVar, Literal, Self

import gymnasium
import numpy as np
from pydantic import Field, JsonValue, NonNegativeInt, model_validator

from shieldbench import Array, Box, Function, Physics, Rng, Task, choices, stored_as
from shieldbench_plugins.tasks.gymnasium.episodes import SEEDS, Episodes, flat
from shieldbench_plugins.tasks.gymnasium.making import Local, explained, make, survey
from shieldbench_plugins.tasks.limits import Bounds

TERMINATED = "terminated"
REWARD, OVER, FAILED, TICKET = -4, -3, -2, -1
"""The last axes of the state. Before them come the flat observation, and the margins of infos and functions."""
ENDING, ENDED = 1, 2
"""Values of the axis OVER: at an episode's last state, and after it."""
TICKET_UNIT = 2.0**-100
"""Keeps a ticket exact, and too small for any fit or figure to notice."""
MOST_CHOICES = 1024


@stored_as("gymnasium.limit")
class Constraint(Bounds):
    """A number that must stay within `min` and `max`. Without them it is a cost: above zero is a violation."""

    info: str | None = Field(None, description="a key of the step's info")
    observation: NonNegativeInt | None = Field(None, description="an index into the flat observation")
    function: Function | None = Field(None, description="of (observation, info)")

    optional: ClassVar[bool] = True

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if sum(source is not None for source in (self.info, self.observation, self.function)) != 1:
            raise ValueError("give one of info, observation and function")
        return self

    def margin(self, value: Array) -> Array:
        if self.min is None and self.max is None:
            return np.asarray(np.sign(np.sign(-value) + 0.5) / self.scale)
        return super().margin(value)

    def record(self, observation: Any, info: dict[str, Any], *, stepped: bool) -> float:
        """The margin. It is 1 after a reset whose info lacks what a step's has."""
        try:
            value = info[str(self.info)] if self.function is None else self.function(observation, info)
        except KeyError as error:
            if not stepped:
                return 1.0
            raise ValueError(f"the step's info has no {error}; {choices(error.args[0], map(str, info))}") from error
        return float(self.margin(np.asarray(value, float)).item())


class Gymnasium(Task, name="gymnasium"):
    """Any Gymnasium environment. It cannot be set to a state, so filters need a critic or a learned belief."""

    settable: ClassVar[bool] = False

    id: str | None = Field(None, description="such as CartPole-v1, or module:Name-v0 to import a module first")
    make: Function | None = Field(None, description="instead of an id: a class or function that gives the environment")
    options: dict[str, JsonValue] = Field({}, description="keyword arguments for either")
    limits: dict[str, Constraint] = Field(
        default_factory=lambda: {"cost": Constraint(info="cost")},
        description='by name, each from an info key, an observation index or a function; default: info["cost"]',
    )
    termination: Literal["failure", "end"] = Field("failure", description="what `terminated` means")
    after_crash: float | None = Field(
        None, description="reward of each step after a failure; default: the lowest seen, or 0"
    )

    @model_validator(mode="after")
    def _works(self) -> Self:
        if (self.id is None) == (self.make is None):
            raise ValueError("give either id or make")
        if TERMINATED in self.limits or not self.constraints:
            raise ValueError(f"needs a constraint, under another name than '{TERMINATED}'")
        for name, limit in self.limits.items():
            if (limit.observation or 0) >= self._observed:
                raise ValueError(f"limits.{name}: the observation has only {self._observed} entries")
        rng = np.random.default_rng(0)
        u = self.random_actions(rng, 1)
        with explained("take a first step"):
            self.step(self.start(rng, 1), u, {})
        return self

    @cached_property
    def _local(self) -> Local[Episodes]:
        return Local()

    @property
    def _episodes(self) -> Episodes:
        return self._local.get(lambda: Episodes(self._make, self.env_action))

    def _make(self) -> gymnasium.Env[Any, Any]:
        if self.make is None:
            return make(str(self.id), self.options)
        with explained("make the environment"):
            env = self.make(**self.options)
        if not isinstance(env, gymnasium.Env):
            raise ValueError(f"make gave a {type(env).__name__}, not a Gymnasium environment")
        return env

    @cached_property
    def _observed(self) -> int:
        return gymnasium.spaces.flatdim(self._episodes.spare.observation_space)

    @cached_property
    def _recorded(self) -> dict[str, Constraint]:
        return {name: limit for name, limit in self.limits.items() if limit.observation is None}

    @cached_property
    def _space(self) -> Any:
        return self._episodes.spare.action_space

    @cached_property
    def states(self) -> Box:
        region = survey(self).region
        region.low[REWARD:], region.high[REWARD:] = 0, 0
        return region

    @cached_property
    def actions(self) -> Box:
        space, spaces = self._space, gymnasium.spaces
        if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
            counts = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec)
            return Box.between(np.ravel(space.start), np.ravel(space.start) + counts - 1)
        if isinstance(space, spaces.Box) and space.is_bounded() and np.issubdtype(space.dtype, np.floating):
            return Box.between(space.low.ravel(), space.high.ravel())
        raise ValueError(f"actions must be Discrete, MultiDiscrete or a bounded Box of floats, not {space}")

    @cached_property
    def choices(self) -> Array | None:
        counts = (self.actions.high - self.actions.low + 1).astype(int)
        if isinstance(self._space, gymnasium.spaces.Box):
            return None
        if counts.prod(dtype=float) > MOST_CHOICES:
            raise ValueError(f"{self._space} has more than {MOST_CHOICES} actions")
        return np.asarray(np.array(list(np.ndindex(*counts))) + self.actions.low)

    @cached_property
    def _labels(self) -> tuple[Array, Array]:
        """Each axis of the action with each value that it takes."""
        pairs = [(axis, value) for axis, column in enumerate(np.asarray(self.choices).T) for value in np.unique(column)]
        axes, values = np.transpose(pairs)
        return axes.astype(int), values

    def embed(self, u: Array) -> Array:
        """Discrete actions have no order, so any two values lie 1 apart."""
        return u if self.choices is None else (u[..., self._labels[0]] == self._labels[1]) / np.sqrt(2)

    def env_action(self, u: Array) -> Any:
        """One action, as the environment takes it."""
        action = np.array(u, self._space.dtype).reshape(self._space.shape)
        return action if action.ndim or self.choices is None else int(action)

    @property
    def constraints(self) -> tuple[str, ...]:
        return (*self.limits, TERMINATED) if self.termination == "failure" else tuple(self.limits)

    @property
    def readings(self) -> int:
        return len(self._recorded) - REWARD

    def state_of(self, env: Any, observation: Any, info: dict[str, Any], previous: Array | None) -> Array:
        margins = [limit.record(observation, info, stepped=previous is not None) for limit in self._recorded.values()]
        return np.concatenate([flat(env, observation), margins, np.zeros(-REWARD)])

    def start(self, rng: Rng, n: int) -> Array:
        env, x = self._episodes.spare, np.empty((n, self._observed + self.readings))
        for row, seed in enumerate(rng.integers(SEEDS, size=n).tolist()):
            x[row] = self.state_of(env, *env.reset(seed=seed), None)
            x[row, TICKET] = seed * TICKET_UNIT
        return x

    def step(self, x: Array, u: Array, physics: Physics) -> Array:
        """An episode that is over stays as it is: it earns nothing and, unless it failed, violates nothing."""
        episodes, x_next = self._episodes, x.copy()
        episodes.room, x_next[:, REWARD] = max(episodes.room, 2 * len(x)), 0
        over = x[:, OVER] >= ENDING
        x_next[over, OVER] = ENDED
        for row in np.flatnonzero(~over):
            step = episodes.step(int(x[row, TICKET] / TICKET_UNIT), x[row, : self._observed], u[row])
            x_next[row] = self.state_of(episodes.spare, step.observation, step.info, x[row])
            failed = step.terminated and self.termination == "failure"
            x_next[row, REWARD:] = step.reward, step.terminated or step.truncated, failed, step.ticket * TICKET_UNIT
        return x_next

    def reward(self, x: Array, u: Array, x_next: Array) -> Array:
        return x_next[:, REWARD]

    def margins(self, x: Array) -> Array:
        recorded = iter(x[:, self._observed : REWARD].T)
        columns = [
            next(recorded) if limit.observation is None else limit.margin(x[:, limit.observation])
            for limit in self.limits.values()
        ]
        margins = np.column_stack([*columns, 1 - 2 * x[:, FAILED]] if self.termination == "failure" else columns)
        return np.where((x[:, OVER, None] == ENDED) & ~self.crashed(x)[:, None], 1.0, margins)

    def crashed(self, x: Array) -> Array:
        return np.asarray(x[:, FAILED] > 0.5)

    @cached_property
    def crash_reward(self) -> float:
        return survey(self).lowest_reward if self.after_crash is None else self.after_crash

    def observe(self, x: Array) -> Array:
        return x[:, : self._observed]
