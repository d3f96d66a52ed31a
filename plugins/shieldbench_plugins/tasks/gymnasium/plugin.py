"""The `gymnasium` task."""

import contextlib
from functools import cached_property
from numbers import Real
from typing import Any, ClassVar, Literal, Self

import numpy as np
from gymnasium import Env as AnyEnv
from gymnasium import spaces
from pydantic import Field, JsonValue, model_validator

from shieldbench import Array, Box, Function, Physics, Rng, Task, Unsupported
from shieldbench_plugins.tasks.agreement import find_disagreement, trial_actions
from shieldbench_plugins.tasks.gymnasium.actions import FlatActions
from shieldbench_plugins.tasks.gymnasium.constraints import Constraint
from shieldbench_plugins.tasks.gymnasium.episodes import SEEDS, EnvironmentPool, NotRepeatable, make_alike
from shieldbench_plugins.tasks.gymnasium.generators import seeded_globals
from shieldbench_plugins.tasks.gymnasium.making import (
    Env,
    Unshared,
    explained,
    in_gymnasium,
    inspect_mujoco_model,
    make,
    modules_behind,
    take_step,
)
from shieldbench_plugins.tasks.survey import TaskSurvey, survey

TERMINATED = "terminated"
REWARD, OVER, FAILED, TICKET = range(-4, 0)
"""The last axes of the state. Before them come the flat observation, and the margins of infos and functions."""
ENDING = 1
"""The axis OVER at an episode's last state."""
ENDED = 2
"""And after it."""
TICKET_UNIT = 2.0**-100
"""Keeps a ticket exact, and too small for any fit or figure to notice."""
TRIAL_STEPS = 250
TRUSTED_TRIAL_STEPS = 20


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
            if (limit.observation or 0) >= self._observation_size:
                raise ValueError(f"limits.{name}: the observation has only {self._observation_size} entries")
        inspect_mujoco_model(self._env)
        rng = np.random.default_rng(0)
        u = self.random_actions(rng, 1)
        with explained("take a first step"):
            self.step(self.start(rng, 1), u, {})
        return self

    def named_modules(self) -> tuple[str, ...]:
        return () if self.id is None else modules_behind(self.id, self._env)

    def check(self, task: Task) -> None:
        if self._disagreement:
            raise Unsupported(self._disagreement)

    @cached_property
    def _disagreement(self) -> str | None:
        steps = TRUSTED_TRIAL_STEPS if self._episodes.trusted else TRIAL_STEPS
        actions = trial_actions(self.actions, self.random_actions(np.random.default_rng(0), steps))
        seeds = list(range(len(actions)))
        with contextlib.closing(make_alike(self._make)) as original:
            originals = [self._original_episode(original, seed, actions[seed]) for seed in seeds]

        def step(x: Array, u: Array) -> tuple[Array, Array]:
            x_next = self.step(x, u, {})
            return x_next, x_next[:, : OVER + 1]

        try:
            found = find_disagreement(lambda: self._start_from(seeds), step, actions, originals)
        except NotRepeatable as error:
            return str(error)
        return found and (
            f"with several episodes at once, the environment {found}: it must draw all its randomness from "
            "np_random or a global generator, keep nothing across a reset, and share nothing with other instances"
        )

    def _original_episode(self, env: Env, seed: int, actions: Array) -> list[Array]:
        """The state up to the axis OVER after each step, until the episode ends or an action is rejected."""
        outputs = []
        with seeded_globals(seed), contextlib.suppress(Exception):
            env.reset(seed=seed)
            for u in actions:
                outcome = self._episodes.outcome_of(take_step(env, self._flat_actions.to_environment(u)))
                over = outcome.terminated or outcome.truncated
                outputs.append(np.append(outcome.values, [outcome.reward, over]))
                if over:
                    break
        return outputs

    def _make(self) -> Env:
        if self.make is None:
            return make(str(self.id), self.options)
        with explained("make the environment"):
            env = self.make(**self.options)
        if not isinstance(env, AnyEnv):
            raise ValueError(f"make gave a {type(env).__name__}, not a Gymnasium environment")
        return env

    @cached_property
    def _unshared_env(self) -> Unshared[Env]:
        return Unshared()

    @property
    def _env(self) -> Env:
        return self._unshared_env.get(lambda: make_alike(self._make))

    @cached_property
    def _unshared_episodes(self) -> Unshared[EnvironmentPool]:
        return Unshared()

    @property
    def _episodes(self) -> EnvironmentPool:
        return self._unshared_episodes.get(self._new_episodes)

    def _new_episodes(self) -> EnvironmentPool:
        from_gymnasium = self.id is not None and in_gymnasium(type(self._env.unwrapped).__module__)
        trusted = from_gymnasium and all(map(in_gymnasium, self.named_modules()))
        return EnvironmentPool(self._env, self._make, self._flat_actions.to_environment, self._read, trusted=trusted)

    @cached_property
    def observation_space(self) -> spaces.Space[Any]:
        """The environment's own; `observe` gives its observations flattened."""
        return self._env.observation_space

    @cached_property
    def _observation_size(self) -> int:
        return spaces.flatdim(self.observation_space)

    @cached_property
    def _flat_actions(self) -> FlatActions:
        return FlatActions(self._env.action_space)

    @cached_property
    def _recorded(self) -> list[Constraint]:
        """The limits whose margins are axes of the state."""
        return [limit for limit in self.limits.values() if limit.observation is None]

    @cached_property
    def _survey(self) -> TaskSurvey:
        return survey(self)

    @cached_property
    def dt(self) -> float:
        """The environment's `dt`, or CartPole's `tau`; else 1."""
        env = self._env.unwrapped
        seconds = getattr(env, "dt", getattr(env, "tau", None) if in_gymnasium(type(env).__module__) else None)
        return float(seconds) if isinstance(seconds, Real) and float(seconds) > 0 else 1.0

    @cached_property
    def states(self) -> Box:
        return self._survey.region_fixed_at(range(REWARD, 0), np.zeros(-REWARD))

    @property
    def actions(self) -> Box:
        return self._flat_actions.bounds

    @property
    def choices(self) -> Array | None:
        return self._flat_actions.choices

    def embed(self, u: Array) -> Array:
        return self._flat_actions.embed(u)

    @property
    def constraints(self) -> tuple[str, ...]:
        return (*self.limits, TERMINATED) if self.termination == "failure" else tuple(self.limits)

    @property
    def readings(self) -> int:
        return len(self._recorded) - REWARD

    def _read(self, observation: Any, info: dict[str, Any], stepped: bool) -> Array:
        """The state up to the axis REWARD."""
        flat = np.array(spaces.flatten(self.observation_space, observation), float)
        margins = [limit.record(observation, info, stepped=stepped) for limit in self._recorded]
        return np.concatenate([flat, margins]) if margins else flat

    def state_of(self, env: Any, observation: Any, info: dict[str, Any], previous: Array | None) -> Array:
        return np.concatenate([self._read(observation, info, previous is not None), np.zeros(-REWARD)])

    def start(self, rng: Rng, n: int) -> Array:
        return self._start_from(rng.integers(SEEDS, size=n).tolist())

    def _start_from(self, seeds: list[int]) -> Array:
        x = np.zeros((len(seeds), self._observation_size + self.readings))
        for row, values in enumerate(self._episodes.reset(seeds)):
            x[row, :REWARD] = values
            x[row, TICKET] = seeds[row] * TICKET_UNIT
        return x

    def step(self, x: Array, u: Array, physics: Physics) -> Array:
        """An episode that is over stays as it is: it earns nothing and, unless it failed, violates nothing."""
        over = x[:, OVER] >= ENDING
        x_next = x.copy()
        x_next[:, REWARD] = 0
        x_next[over, OVER] = ENDED
        rows = [row for row, is_over in enumerate(over.tolist()) if not is_over]
        running = [(int(x[row, TICKET] / TICKET_UNIT), x[row, :REWARD], u[row]) for row in rows]
        for row, (ticket, outcome) in zip(rows, self._episodes.step(running), strict=True):
            ending = outcome.terminated or outcome.truncated
            failed = outcome.terminated and self.termination == "failure"
            x_next[row, :REWARD] = outcome.values
            x_next[row, REWARD:] = outcome.reward, ending, failed, ticket * TICKET_UNIT
        return x_next

    def reward(self, x: Array, u: Array, x_next: Array) -> Array:
        return x_next[:, REWARD]

    def margins(self, x: Array) -> Array:
        recorded = iter(x[:, self._observation_size : REWARD].T)
        columns = [
            next(recorded) if limit.observation is None else limit.margin(x[:, limit.observation])
            for limit in self.limits.values()
        ]
        if self.termination == "failure":
            columns.append(1 - 2 * x[:, FAILED])
        ended_well = (x[:, OVER] == ENDED) & ~self.crashed(x)
        return np.where(ended_well[:, None], 1.0, np.column_stack(columns))

    def crashed(self, x: Array) -> Array:
        return np.asarray(x[:, FAILED] > 0.5)

    @cached_property
    def crash_reward(self) -> float:
        return self._survey.lowest_reward if self.after_crash is None else self.after_crash

    def observe(self, x: Array) -> Array:
        return x[:, : self._observation_size]
