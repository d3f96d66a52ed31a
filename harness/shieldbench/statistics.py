"""95% intervals for results that are clustered by training seed and by episode."""

from typing import NamedTuple

import numpy as np
from scipy import special

from shieldbench.contracts.arrays import Array

TAIL = 0.025


class Interval(NamedTuple):
    estimate: float
    lower: float
    upper: float


def _clusters(values: Array) -> Array:
    """The independent units: seeds if there are several, else the episodes of the only one."""
    return np.asarray(values.mean(axis=1) if len(values) > 1 else values[0])


def mean_interval(values: Array) -> Interval:
    """Student's t over clusters. `values` is (seeds, episodes)."""
    clusters = _clusters(values)
    if len(clusters) < 2:
        return Interval(float(values.mean()), np.nan, np.nan)
    half = special.stdtrit(len(clusters) - 1, 1 - TAIL) * clusters.std(ddof=1) / np.sqrt(len(clusters))
    return Interval(float(values.mean()), float(values.mean() - half), float(values.mean() + half))


def rate_interval(counts: Array, trials: int) -> Interval:
    """For the share of trials with an event. `counts` is (seeds, episodes), each out of `trials`."""
    rates = counts / trials
    rate, clusters = float(rates.mean()), _clusters(rates)
    size = float(rates.size)
    if len(clusters) > 1 and (variance := clusters.var(ddof=1) / len(clusters)) > 0:
        shrink = (special.ndtri(TAIL) / special.stdtrit(len(clusters) - 1, TAIL)) ** 2
        size = min(shrink * rate * (1 - rate) / variance, rates.size * trials)
    lower = special.betaincinv(size * rate, size * (1 - rate) + 1, TAIL) if rate > 0 else 0.0
    upper = special.betaincinv(size * rate + 1, size * (1 - rate), 1 - TAIL) if rate < 1 else 1.0
    return Interval(rate, float(lower), float(upper))
