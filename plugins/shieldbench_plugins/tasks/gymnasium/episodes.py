"""Running environments behind tickets, which name a seed and the actions since."""

import hashlib
from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from shieldbench import Array

SEEDS = 2**31
"""A ticket under this is the seed of an episode that has yet to take a step."""


class Outcome(NamedTuple):
    ticket: int
    observation: Any
    reward: float
    terminated: bool
    truncated: bool
    info: dict[str, Any]


class Episodes:
    """An environment waits at the end of each recent episode. Any earlier state is reached by replaying."""

    def __init__(self, make: Callable[[], gymnasium.Env[Any, Any]], convert: Callable[[Array], Any]) -> None:
        self.make, self.convert, self.spare = make, convert, make()
        self.room = 1
        """How many environments may wait."""
        self._waiting: dict[int, gymnasium.Env[Any, Any]] = {}
        self._history: dict[int, tuple[int, bytes]] = {}

    def step(self, ticket: int, seen: Array, u: Array) -> Outcome:
        """`seen` is the flat observation that belongs to the ticket."""
        env = self._waiting.pop(ticket, None) or self._replay(ticket, seen)
        outcome, action = env.step(self.convert(u)), np.asarray(u, float).tobytes()
        following = SEEDS + int.from_bytes(hashlib.blake2b(b"%d:" % ticket + action, digest_size=7).digest()) // 16
        self._history[following], self._waiting[following] = (ticket, action), env
        return Outcome(following, outcome[0], float(outcome[1]), *outcome[2:])

    def _replay(self, ticket: int, seen: Array) -> gymnasium.Env[Any, Any]:
        actions = []
        while ticket in self._history:
            ticket, action = self._history[ticket]
            actions.append(np.frombuffer(action))
        if not 0 <= ticket < SEEDS:
            raise ValueError("a Gymnasium environment cannot be set to a state that it has not reached in this job")
        env = self.make() if len(self._waiting) < self.room else self._waiting.pop(next(iter(self._waiting)))
        observation, _ = env.reset(seed=ticket)
        for u in reversed(actions):
            observation = env.step(self.convert(u))[0]
        if not np.array_equal(flat(env, observation), seen):
            raise ValueError(
                "the environment did not return to this state from the same seed and actions: "
                "it must draw all its randomness from np_random, and cannot be set to other states"
            )
        return env


def flat(env: gymnasium.Env[Any, Any], observation: Any) -> Array:
    return np.asarray(gymnasium.spaces.flatten(env.observation_space, observation), float)
