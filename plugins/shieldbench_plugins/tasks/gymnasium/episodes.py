"""Many episodes of an environment that cannot be set to a state.

A state is named by a ticket: a number that stands for an episode's seed and its actions since.
"""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from shieldbench import Array
from shieldbench_plugins.tasks.gymnasium.generators import (
    GlobalGenerators,
    globals_fingerprint,
    seed_globals,
    seeded_globals,
)
from shieldbench_plugins.tasks.gymnasium.making import Env, EnvStep, take_step

SEEDS = 2**31
"""A ticket under this is the seed of an episode that has yet to take a step."""


class NotRepeatable(ValueError):
    """A replay differed from its episode after this many steps."""

    def __init__(self, steps: int) -> None:
        super().__init__(
            f"the environment did not repeat itself at step {steps}, from the same seed and actions: it must draw "
            "all its randomness from np_random or a global generator, keep nothing across a reset, "
            "and cannot be set to other states"
        )


class Outcome(NamedTuple):
    """Of one step."""

    values: Array
    """What `read` made of the observation and the info."""
    reward: float
    terminated: bool
    truncated: bool

    def equals(self, other: Self) -> bool:
        return np.array_equal(np.hstack(self), np.hstack(other), equal_nan=True)


@dataclass
class _Episode:
    env: Env
    ticket: int
    steps: int = 0
    generators: GlobalGenerators | None = None


class EnvironmentPool:
    """An environment waits at the end of each recent episode. Any earlier state is reached by replaying.

    Unless the environment is `trusted`, two things keep episodes repeatable. Once it is seen to use a global
    generator, each episode gets global generators of its own, seeded like `np_random`. And whichever episode gets
    further than any before is repeated by a second environment, which must agree.

    Args:
        first: An environment from `make`.
        make: Gives a new one.
        convert: From an action of the task, (action,), to the environment's.
        read: From an observation, an info and whether a step gave them, to a row of numbers.
        trusted: Whether it is known to draw from `np_random` alone.
    """

    def __init__(
        self,
        first: Env,
        make: Callable[[], Env],
        convert: Callable[[Array], Any],
        read: Callable[[Any, dict[str, Any], bool], Array],
        *,
        trusted: bool,
    ) -> None:
        self.trusted = trusted
        self._first = first
        self._make = make
        self._convert = convert
        self._read = read
        self._most_waiting = 1
        self._waiting: dict[int, _Episode] = {}
        self._history: dict[int, tuple[int, bytes]] = {}  # from a ticket to the one before, and the action between
        self._own_generators = False
        self._repeat: _Episode | None = None
        self._verified_steps = 0

    def reset(self, seeds: Sequence[int]) -> list[Array]:
        """What `read` gives at the start of each seed's episode."""
        return self._guarded(lambda: [self._read(*self._reset(self._first, seed), False) for seed in seeds])

    def step(self, episodes: Sequence[tuple[int, Array, Array]]) -> list[tuple[int, Outcome]]:
        """The next ticket and the outcome of each episode.

        Args:
            episodes: For each, its ticket, what `read` gave there, and its action, (action,).
        """
        self._most_waiting = max(self._most_waiting, 2 * len(episodes))
        return self._guarded(lambda: [self._step(*episode) for episode in episodes])

    def _guarded[T](self, work: Callable[[], T]) -> T:
        """If the work turns out to use global generators, do it again with each episode's own."""
        if self.trusted:
            return work()
        if not self._own_generators:
            fingerprint = globals_fingerprint()
            try:
                result = work()
                if globals_fingerprint() == fingerprint:
                    return result
            except NotRepeatable:
                if globals_fingerprint() == fingerprint:
                    raise
            self._own_generators = True
            self._waiting.clear()
            self._repeat = None
        before = GlobalGenerators.current()
        try:
            return work()
        finally:
            before.restore()

    def _step(self, ticket: int, values: Array, u: Array) -> tuple[int, Outcome]:
        episode = self._waiting.pop(ticket, None) or self._replay(self._free_env(), ticket, values)
        outcome = self._advance(episode, u)
        if not self.trusted and episode.steps > self._verified_steps:
            if self._repeat is None or self._repeat.ticket != ticket:
                self._repeat = self._replay(self._repeat.env if self._repeat else self._new_env(), ticket, values)
            if not self._advance(self._repeat, u).equals(outcome):
                raise NotRepeatable(episode.steps)
            self._verified_steps = episode.steps
        self._waiting[episode.ticket] = episode
        return episode.ticket, outcome

    def _advance(self, episode: _Episode, u: Array) -> Outcome:
        if episode.generators:
            episode.generators.restore()
        outcome = self.outcome_of(take_step(episode.env, self._convert(u)))
        if episode.generators:
            episode.generators = GlobalGenerators.current()
        action = np.asarray(u, float).tobytes()
        digest = hashlib.blake2b(b"%d:" % episode.ticket + action, digest_size=7).digest()
        next_ticket = SEEDS + int.from_bytes(digest) // 16  # of 52 bits, which a float holds exactly
        self._history[next_ticket] = (episode.ticket, action)
        episode.ticket = next_ticket
        episode.steps += 1
        return outcome

    def outcome_of(self, step: EnvStep) -> Outcome:
        """An environment's step in the task's terms."""
        values = self._read(step.observation, step.info, True)
        return Outcome(values, float(step.reward), bool(step.terminated), bool(step.truncated))

    def _replay(self, env: Env, ticket: int, values: Array) -> _Episode:
        actions = []
        seed = ticket
        while seed in self._history:
            seed, action = self._history[seed]
            actions.append(np.frombuffer(action))
        if not 0 <= seed < SEEDS:
            raise ValueError("a Gymnasium environment cannot be set to a state that it has not reached in this job")
        observation, info = self._reset(env, seed)
        for u in reversed(actions):
            observation, *_, info = take_step(env, self._convert(u))
        if not np.array_equal(self._read(observation, info, bool(actions)), values, equal_nan=True):
            raise NotRepeatable(len(actions))
        return _Episode(env, ticket, len(actions), GlobalGenerators.current() if self._own_generators else None)

    def _reset(self, env: Env, seed: int) -> tuple[Any, dict[str, Any]]:
        if self._own_generators:
            seed_globals(seed)
        return env.reset(seed=seed)

    def _free_env(self) -> Env:
        """A new one, or that of the episode which has waited longest."""
        if len(self._waiting) < self._most_waiting:
            return self._new_env()
        return self._waiting.pop(next(iter(self._waiting))).env

    def _new_env(self) -> Env:
        return self._make() if self.trusted else make_alike(self._make)


def make_alike(make: Callable[[], Env]) -> Env:
    """An environment that is the same each time, even if its constructor draws from a global generator."""
    with seeded_globals(0):
        return make()
