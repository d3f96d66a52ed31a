"""Where a closed loop gets its random numbers."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from shieldbench.contracts.arrays import Array, Rng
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
        return np.concatenate([sampler(rng, 1) for rng in self._streams(name)])

    def per_step(self, name: str, sampler: Sampler, n: int) -> Array:
        if name not in self._steps:
            self._steps[name] = self._step_by_step(name, sampler)
        return next(self._steps[name])

    def _streams(self, name: str) -> list[Rng]:
        return [stream(self.seed, name, episode) for episode in self.episodes]

    def _step_by_step(self, name: str, sampler: Sampler) -> Iterator[Array]:
        streams = self._streams(name)
        while True:
            yield from np.stack([sampler(rng, STEPS_AT_ONCE) for rng in streams], axis=1)
