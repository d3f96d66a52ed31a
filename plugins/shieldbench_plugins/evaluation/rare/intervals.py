"""95% intervals for a probability that was measured by weighted episodes, and for the mean of several."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import scipy

from shieldbench import Array
from shieldbench.statistics import TAIL, Interval

UNSEEN = 4.0
"""The upper end allows for one more failure, of this many times the largest weight seen: weights have a long tail."""


@dataclass
class WeightedCount:
    """Failures among independent episodes, each of which counts by its weight."""

    episodes: int = 0
    failures: int = 0
    total: float = 0.0
    squares: float = 0.0
    largest: float = 0.0
    batches: list[tuple[int, float]] = field(default_factory=list)
    """The episodes and the total weight of each."""

    def add(self, episodes: int, weights: Array) -> None:
        """A batch of episodes, with the weight of each that failed."""
        self.episodes += episodes
        self.failures += len(weights)
        self.total += float(weights.sum())
        self.squares += float(np.square(weights).sum())
        self.largest = max(self.largest, float(weights.max(initial=0)))
        self.batches.append((episodes, float(weights.sum())))

    @property
    def mean(self) -> float:
        return self.total / self.episodes

    @property
    def effective(self) -> float:
        """The number of failures that plain counting needs for the same precision."""
        return self.total**2 / self.squares if self.squares else 0.0

    def interval(self) -> Interval:
        """Fay and Feuer's gamma interval for a weighted sum of counts."""
        lower = _gamma_quantile(self.total, self.squares, TAIL)
        unseen = UNSEEN * self.largest
        upper = _gamma_quantile(self.total + unseen, self.squares + unseen**2, 1 - TAIL)
        return Interval(min(self.mean, 1.0), min(lower / self.episodes, 1.0), min(upper / self.episodes, 1.0))

    def widened(self, interval: Interval) -> Interval:
        """Also cover Student's interval over the batches, if they differ more than independent episodes explain.

        They do under a filter that draws one random number for all the episodes of a batch.
        """
        freedom = len(self.batches) - 1
        if not (freedom and self.squares):
            return interval
        sizes, totals = np.array(self.batches).T
        scatter = np.sum(np.square(totals - sizes * self.mean) / sizes)
        if scatter <= scipy.special.chdtri(freedom, 0.001) * self.squares / self.episodes:
            return interval
        half = float(scipy.special.stdtrit(freedom, 1 - TAIL) * np.sqrt(scatter / freedom / self.episodes))
        lower = min(interval.lower, max(0.0, self.mean - half))
        upper = max(interval.upper, min(1.0, self.mean + half))
        return Interval(interval.estimate, lower, upper)


def _gamma_quantile(mean: float, variance: float, share: float) -> float:
    return float(scipy.special.gammaincinv(mean**2 / variance, share) * variance / mean)


def interval_of_mean(intervals: Sequence[Interval]) -> Interval:
    """For the mean of independent estimates: on each side, the distances to their ends add in squares."""
    estimates, lowers, uppers = np.array(intervals).T
    mean = float(estimates.mean())
    below = float(np.linalg.norm(estimates - lowers)) / len(intervals)
    above = float(np.linalg.norm(uppers - estimates)) / len(intervals)
    return Interval(mean, max(0.0, mean - below), min(1.0, mean + above))
