"""95% intervals for results that are clustered by training seed and by episode, and comparisons between cells."""

from typing import NamedTuple

import numpy as np
import scipy  # loads `special` on first use, which `list` never makes

from shieldbench.contracts.arrays import Array

TAIL = 0.025


class Interval(NamedTuple):
    estimate: float
    lower: float
    upper: float

    def columns(self, name: str) -> dict[str, float]:
        return {name: self.estimate, f"{name}_lower": self.lower, f"{name}_upper": self.upper}


def binomial_interval(events: float, trials: float, tail: float = TAIL) -> Interval:
    """Clopper and Pearson's, for independent trials. Each end errs with probability at most `tail`."""
    lower = scipy.special.betaincinv(events, trials - events + 1, tail) if events > 0 else 0.0
    upper = scipy.special.betaincinv(events + 1, trials - events, 1 - tail) if events < trials else 1.0
    return Interval(events / trials, float(lower), float(upper))


def mean_interval(values: Array) -> Interval:
    """Student's t over the seeds or over the episodes, whichever is wider. `values` is (seeds, episodes)."""
    halves = [
        scipy.special.stdtrit(len(units) - 1, 1 - TAIL) * units.std(ddof=1) / np.sqrt(len(units))
        for units in (values.mean(axis=1), values.ravel())
        if len(units) > 1
    ]
    mean, half = float(values.mean()), float(max(halves, default=np.nan))
    return Interval(mean, mean - half, mean + half)


def rate_interval(counts: Array, trials: int) -> Interval:
    """For the share of trials with an event. `counts` is (seeds, episodes), each out of `trials`.

    Nothing is assumed of the trials within an episode, so the upper end never falls under that of a count of
    zero, about 3.7 / episodes. The interval widens where the seeds disagree.
    """
    shares = counts / trials
    rate, lower, upper = (
        float(counts.sum() / (counts.size * trials)),
        1 - _upper_bound(1 - shares),
        _upper_bound(shares),
    )
    if len(shares) > 1 and (variance := shares.mean(axis=1).var(ddof=1) / len(shares)) > 1e-24:
        # Korn and Graubard's effective sample size, which the few degrees of freedom shrink.
        size = (
            rate
            * (1 - rate)
            / variance
            * (scipy.special.ndtri(TAIL) / scipy.special.stdtrit(len(shares) - 1, TAIL)) ** 2
        )
        over_seeds = binomial_interval(size * rate, size)
        lower, upper = min(lower, over_seeds.lower), max(upper, over_seeds.upper)
    return Interval(rate, min(lower, rate), max(upper, rate))


def _upper_bound(shares: Array) -> float:
    """Gaffke's bound on a mean in [0, 1]: a quantile of the Dirichlet-weighted mean of the shares and one more 1.

    A beta distribution with the same two moments stands in for it. For zeros and ones that is Clopper-Pearson.
    """
    padded = np.append(shares, 1.0)
    mean, variance = padded.mean(), padded.var() / (len(padded) + 1)
    if variance == 0:
        return 1.0
    size = mean * (1 - mean) / variance - 1
    return float(scipy.special.betaincinv(size * mean, size * (1 - mean), 1 - TAIL))


def rate_difference(counts: Array, others: Array, trials: int) -> Interval:
    """For the first rate minus the second, on paired episodes."""
    _, lower, upper = rate_interval(trials + counts.astype(float) - others, 2 * trials)
    return Interval(float(counts.mean() - others.mean()) / trials, 2 * lower - 1, 2 * upper - 1)


def pareto_front(risk: Array, reward: Array) -> Array:
    """Where no other point is as good in both and better in one."""
    points, places = np.unique(np.column_stack([risk, -reward]).astype(float), axis=0, return_inverse=True)
    best_before = np.minimum.accumulate(np.append(np.inf, points[:, 1]))[:-1]
    return np.asarray((points[:, 1] < best_before)[places])
