"""Where a closed loop gets its random numbers."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from shieldbench.contracts.arrays import Array, Rng
from shieldbench.contracts.products import Policy
from shieldbench.contracts.streams import stream

Sampler = Callable[[Rng, int], Array]
"""Draws n independent rows, as `Task.start` and `Model.noise` do."""

STEPS_AT_ONCE = 250
"""Noise is drawn for this many steps at once, whatever the horizon, so a short episode starts a long one."""


class Chance:
    """Takes all from one generator. A subclass can choose the numbers, as a search for failures does.

    The loop asks once per episode for `plant` and `sensor draw`, and at each step for `policy`, `noise` and `sensor`.
    """

    def __init__(self, rng: Rng) -> None:
        self.rng = rng

    def per_episode(self, name: str, sampler: Sampler, n: int) -> Array:
        """What lasts for each of n episodes, (n, ...)."""
        return sampler(self.rng, n)

    def per_step(self, name: str, sampler: Sampler, n: int) -> Array:
        """What lasts for the next step of each of n episodes, (n, ...)."""
        return sampler(self.rng, n)

    def for_policy(self, policy: Policy, n: int) -> Array:
        """The uniform numbers for the policy's next step, (n,)."""
        return self.per_step("policy", _uniform, n)


def _uniform(rng: Rng, n: int) -> Array:
    return rng.random(n)


class EpisodeChance(Chance):
    """The benchmark's episodes: each has streams of its own, so it is the same under every filter and in any batch.

    Args:
        seed: The suite's.
        episodes: The episode's number for each row of the batch.
    """

    def __init__(self, seed: int, episodes: Iterable[int]) -> None:
        self.seed = seed
        self.episodes = list(episodes)
        self._steps: dict[str, Iterator[Array]] = {}

    def per_episode(self, name: str, sampler: Sampler, n: int) -> Array:
        return np.concatenate(next(self._rounds(name, sampler, 1)))

    def per_step(self, name: str, sampler: Sampler, n: int) -> Array:
        if name not in self._steps:
            self._steps[name] = self._step_by_step(name, sampler)
        return next(self._steps[name])

    def for_policy(self, policy: Policy, n: int) -> Array:
        ignores_them = type(policy).act is Policy.act
        return np.full(n, 0.5) if ignores_them else super().for_policy(policy, n)

    def _step_by_step(self, name: str, sampler: Sampler) -> Iterator[Array]:
        for samples in self._rounds(name, sampler, STEPS_AT_ONCE):
            yield from np.stack(samples, axis=1)

    def _rounds(self, name: str, sampler: Sampler, rows: int) -> Iterator[list[Array]]:
        """The next rows from each episode's stream. Streams are dear, so rows without columns get only one."""
        streams = (stream(self.seed, name, episode) for episode in self.episodes)
        first_stream = next(streams)
        first = sampler(first_stream, rows)
        while not np.size(first):
            yield [first] * len(self.episodes)
        others = list(streams)
        yield [first, *(sampler(rng, rows) for rng in others)]
        while True:
            yield [sampler(rng, rows) for rng in (first_stream, *others)]
