"""Episodes of a closed loop as a function of their latents."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Self

import numpy as np

import shieldbench as sb
from shieldbench import Array, ClosedLoop, EpisodeChance, Filter, Log, Model, Policy, Rng, Task, Trace
from shieldbench_plugins.evaluation.rare.filter_noise import FilterNoise
from shieldbench_plugins.evaluation.rare.layout import Layout
from shieldbench_plugins.evaluation.rare.samplers import LatentSampler, Sampler

MOST_ROWS = 1000
STEPS_PER_BATCH = 250_000
LATENTS_PER_BATCH = 5_000_000
TRIAL_EPISODES = 13
MOST_FILTER_LATENTS = 32
"""Per step. A filter that draws more is sampling plans or models, and no one number of those matters."""
FAR_OUTSIDE = 100
"""An episode that has failed ends this many widths outside the task's region, before its numbers overflow."""


@dataclass(frozen=True)
class SimulatedEpisodes:
    """Of n episodes."""

    numbers: Array
    """They settle the random numbers that no latent stands for, (n,)."""
    lowest: Array
    """The least margin up to and including each step, (n, steps). It is negative from a failure on."""

    @property
    def least(self) -> Array:
        return self.lowest[:, -1]

    @property
    def failed(self) -> Array:
        return self.least < 0

    def first_below(self, level: float = 0.0) -> Array:
        """The step at which each margin falls below the level, (n,); the number of steps if it never does."""
        return np.asarray((self.lowest >= level).sum(axis=1))

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        return cls(np.concatenate([part.numbers for part in parts]), np.vstack([part.lowest for part in parts]))


class LatentChance(EpisodeChance):
    """Answers a closed loop's requests from the latents of its episodes.

    Args:
        seed: For the numbers that no latent stands for.
        episodes: The number of each row.
        samplers: By the name of the request.
        latents: By the name of the request, (n, times asked, width).
    """

    def __init__(
        self, seed: int, episodes: Array, samplers: Mapping[str, LatentSampler], latents: Mapping[str, Array]
    ) -> None:
        super().__init__(seed, episodes.tolist())
        self._samplers = samplers
        self._latents = {name: iter(own.swapaxes(0, 1)) for name, own in latents.items()}
        self._bits: dict[int, np.random.BitGenerator] = {}

    def per_episode(self, name: str, sampler: Sampler, n: int) -> Array:
        return self.per_step(name, sampler, n)

    def per_step(self, name: str, sampler: Sampler, n: int) -> Array:
        return self._samplers[name](next(self._latents[name]), self._bits_of)

    def _bits_of(self, row: int) -> np.random.BitGenerator:
        if row not in self._bits:
            self._bits[row] = np.random.PCG64([self.seed, self.episodes[row]])
        return self._bits[row]


class Simulator:
    """Runs and counts episodes. With standard normal latents, they are distributed as the benchmark's are.

    Args:
        task: Gives the starts, and judges.
        plant: With its sensor, delay and estimator.
        policy: The nominal one.
        filter: The one under test.
        steps: Per episode.
        budget: The number of episodes that may be run.
        rng: Seeds the numbers that no latent stands for.
        log: Is told of the progress.
    """

    def __init__(
        self, task: Task, plant: Model, policy: Policy, filter: Filter, steps: int, budget: int, rng: Rng, log: Log
    ) -> None:
        self.task = task
        self.plant = plant
        self.policy = policy
        self.filter = filter
        self.steps = steps
        self.budget = budget
        self.log = log
        self.used = 0
        self._seed = int(rng.integers(2**62))
        self._samplers = {name: LatentSampler(sampler) for name, sampler in _samplers(task, plant, policy).items()}
        widths = {name: sampler.width for name, sampler in self._samplers.items()}
        self._lasting = {name: widths.get(name, 0) for name in ("start", "plant", "sensor draw", "sensor")}
        self._stepwise = {name: widths.get(name, 0) for name in ("noise", "sensor", "policy")}
        self._stepwise["filter"] = MOST_FILTER_LATENTS
        self._stepwise["filter"] = self._filter_width(rng)

    @property
    def layout(self) -> Layout:
        return Layout(sum(self._lasting.values()), self.steps, sum(self._stepwise.values()))

    @property
    def left(self) -> int:
        return self.budget - self.used

    def batches(self, episodes: int) -> list[int]:
        """Sizes that add up to `episodes`, and each fit in memory."""
        most = max(1, min(MOST_ROWS, STEPS_PER_BATCH // self.steps, LATENTS_PER_BATCH // (self.layout.size + 1)))
        count = -(-episodes // most)
        return [(episodes + index) // count for index in range(count)]

    def run(self, latents: Array, *, past_failure: bool = False) -> SimulatedEpisodes:
        """New episodes.

        Args:
            latents: (n, size)
            past_failure: Whether an episode goes on once it has failed, to show how badly.
        """
        parts = []
        for batch in np.split(latents, np.cumsum(self.batches(len(latents)))[:-1]):
            numbers = self.used + np.arange(len(batch))
            with self._loop(batch, numbers) as loop:
                parts.append(SimulatedEpisodes(numbers, self._lowest_margins(loop, past_failure)))
        return SimulatedEpisodes.joined(parts)

    def record(self, latents: Array, numbers: Array, steps: int | None = None) -> Trace:
        """Run earlier episodes again, from their latents, (n, size), and numbers, (n,), and keep every step."""
        with self._loop(latents, numbers) as loop:
            return sb.record(loop, steps or self.steps)

    def sources(self, latents: Array) -> dict[str, Array]:
        """The latents, (n, size), by what they stand for, each (n, times asked, width)."""
        lasting, stepwise = self.layout.split(latents)
        sources = _by_name(lasting[:, None], self._lasting)
        for name, own in _by_name(stepwise, self._stepwise).items():
            sources[name] = np.concatenate([sources[name], own], axis=1) if name in sources else own
        return sources

    @contextmanager
    def _loop(self, latents: Array, numbers: Array) -> Iterator[LatentLoop]:
        self.used += len(latents)
        loop = self._begin(latents, numbers)
        try:
            yield loop
        finally:
            loop.filter_noise.release()

    def _begin(self, latents: Array, numbers: Array) -> LatentLoop:
        sources = self.sources(latents)
        chance = LatentChance(self._seed, numbers, self._samplers, sources)
        x = chance.per_episode("start", self.task.start, len(latents))
        loop = LatentLoop(self.task, self.plant, x, chance, policy=self.policy, filter=self.filter)
        loop.feed_filter(sources["filter"])
        return loop

    def _filter_width(self, rng: Rng) -> int:
        """How many numbers the filter draws per step for each episode, as far as a few episodes show."""
        loop = self._begin(self.layout.sample(rng, TRIAL_EPISODES), np.arange(TRIAL_EPISODES))
        width = 0
        if loop.filter_noise:
            self.used += TRIAL_EPISODES
            for _ in range(self.steps):
                loop.step()
                width = max(width, loop.filter_noise.used)
                self.log.progress(0)
        loop.filter_noise.release()
        return width

    def _lowest_margins(self, loop: ClosedLoop, past_failure: bool) -> Array:
        lowest = np.empty((self.steps, len(loop)))
        least = np.full(len(loop), np.inf)
        region = self.task.states
        for step in range(self.steps):
            self.log.at(step)
            crashed = loop.step().crashed
            least = np.minimum(least, self.task.margin(loop.x))
            if step + 1 < self.steps and crashed.any():  # the steps after a crash are violations
                least[crashed & (least >= 0)] = -np.finfo(np.float32).tiny
            lowest[step] = least
            ended = least < 0
            if past_failure:
                ended &= (np.abs(loop.x - region.clip(loop.x)) > FAR_OUTSIDE * (region.high - region.low)).any(axis=1)
            loop.alive = loop.alive & ~ended
            self.log.progress((self.used - len(loop) * (1 - step / self.steps)) / self.budget)
            if not loop.alive.any():
                lowest[step:] = least
                break
        if np.isnan(least).any():
            raise FloatingPointError("the task returned a margin that is NaN")
        return lowest.T


class LatentLoop(ClosedLoop):
    """A closed loop whose filter draws from latents too."""

    def feed_filter(self, latents: Array) -> None:
        """Call before the first step, with (n, steps, width)."""
        assert self.filter is not None
        self.filter_noise = FilterNoise(self.filter.deciders(len(self)) if latents.size else [])
        self._filter_latents = iter(latents.swapaxes(0, 1))

    def step(self, proposed: Array | None = None) -> sb.Step:
        if self.filter_noise:
            self.filter_noise.load(next(self._filter_latents))
        return super().step(proposed)


def _samplers(task: Task, plant: Model, policy: Policy) -> dict[str, Sampler]:
    samplers: dict[str, Sampler] = {"start": task.start, "plant": plant.draw, "noise": plant.noise}
    if plant.conditions:
        samplers |= {"sensor draw": plant.conditions.sensor.draw, "sensor": plant.conditions.sensor.noise}
    if type(policy).act is not Policy.act:
        samplers["policy"] = lambda rng, n: rng.random(n)
    return samplers


def _by_name(latents: Array, widths: Mapping[str, int]) -> dict[str, Array]:
    ends = np.cumsum(list(widths.values()))
    return dict(zip(widths, np.split(latents, ends[:-1], axis=2), strict=True))
