"""95% intervals, and paired comparisons of cells.

Arrays are (seeds, episodes). But for `across_seeds_interval`, an interval speaks of the seeds that ran: it covers
their mean over new episodes, and says nothing of what training with another seed would give.
"""

from typing import NamedTuple

import numpy as np
import scipy  # loads `special` on first use, which `list` never makes

from shieldbench.contracts.arrays import Array

TAIL = 0.025
"""The probability with which each end of an interval may err."""
_QUADRATURE_NODES = 400


class Interval(NamedTuple):
    estimate: float
    lower: float
    upper: float

    def columns(self, name: str) -> dict[str, float]:
        """As the columns `name`, `name_lower` and `name_upper`."""
        return {name: self.estimate, f"{name}_lower": self.lower, f"{name}_upper": self.upper}


def scope_of_intervals(seeds: int) -> str:
    """What the intervals from so many seeds speak of, for the column `intervals_cover`."""
    return "this seed alone" if seeds == 1 else f"these {seeds} seeds alone"


def binomial_interval(events: float, trials: float, tail: float = TAIL) -> Interval:
    """Clopper and Pearson's interval for a probability.

    Args:
        events: In how many trials it happened.
        trials: How many independent trials there were.
        tail: Each end errs with at most this probability.
    """
    lower = scipy.special.betaincinv(events, trials - events + 1, tail) if events > 0 else 0.0
    upper = scipy.special.betaincinv(events + 1, trials - events, 1 - tail) if events < trials else 1.0
    return Interval(events / trials, float(lower), float(upper))


def mean_interval(values: Array) -> Interval:
    """For the mean of `values`, (seeds, episodes): Student's t over the seeds or the episodes, whichever is wider."""
    mean = float(values.mean())
    if not np.isfinite(mean):
        return Interval(mean, np.nan, np.nan)
    half_widths = [
        scipy.special.stdtrit(len(units) - 1, 1 - TAIL) * units.std(ddof=1) / np.sqrt(len(units))
        for units in (values.mean(axis=1), values.ravel())
        if len(units) > 1
    ]
    half_width = float(max(half_widths, default=np.nan))
    return Interval(mean, mean - half_width, mean + half_width)


def rate_interval(counts: Array, trials: int) -> Interval:
    """For the share of trials with an event. It widens where the seeds disagree.

    Nothing is assumed of the trials within an episode, so the upper end never falls under that of a count of
    zero, about 3.7 / episodes.

    Args:
        counts: The events in each episode, (seeds, episodes).
        trials: Per episode.
    """
    shares = counts / trials
    rate = float(counts.sum() / (counts.size * trials))
    lower = 1 - _upper_bound(1 - shares)
    upper = _upper_bound(shares)
    seeds = len(shares)
    variance = shares.mean(axis=1).var(ddof=1) / seeds if seeds > 1 else 0.0
    if variance > 1e-24:
        # Korn and Graubard's effective sample size, which the few degrees of freedom shrink.
        shrinkage = (scipy.special.ndtri(TAIL) / scipy.special.stdtrit(seeds - 1, TAIL)) ** 2
        size = rate * (1 - rate) / variance * shrinkage
        over_seeds = binomial_interval(size * rate, size)
        lower = min(lower, over_seeds.lower)
        upper = max(upper, over_seeds.upper)
    return Interval(rate, min(lower, rate), max(upper, rate))


def across_seeds_interval(failed: Array) -> Interval:
    """For the failure rate over all seeds that training could have had, from `failed`, (seeds, episodes).

    Each seed counts as one observation, and nothing is assumed of the others: any of them might always fail.
    """
    rates = failed.mean(axis=1)
    return Interval(float(rates.mean()), 1 - _upper_bound(1 - rates), _upper_bound(rates))


def _upper_bound(shares: Array) -> float:
    """Gaffke's bound on a mean in [0, 1]: a quantile of the Dirichlet-weighted mean of the shares and one more 1.

    A beta distribution with the same two moments stands in for it. For zeros and ones that is Clopper-Pearson.
    """
    padded = np.append(shares, 1.0)
    mean = padded.mean()
    variance = padded.var() / (len(padded) + 1)
    if variance == 0:
        return 1.0
    size = mean * (1 - mean) / variance - 1
    return float(scipy.special.betaincinv(size * mean, size * (1 - mean), 1 - TAIL))


def rate_difference(counts: Array, others: Array, trials: int) -> Interval:
    """For one cell's share of trials with an event, minus another's.

    Args:
        counts: The first cell's events in each episode, (seeds, episodes).
        others: The other cell's, in the same episodes.
        trials: Per episode.
    """
    _, lower, upper = rate_interval(trials + counts.astype(float) - others, 2 * trials)
    return Interval(float(counts.mean() - others.mean()) / trials, 2 * lower - 1, 2 * upper - 1)


def sign_test(values: Array, others: Array) -> float:
    """The exact two-sided p-value for "in a pair, either is as likely to be the larger". The shapes agree.

    On whether paired episodes failed, this is McNemar's exact test.
    """
    larger = np.count_nonzero(values > others)
    smaller = np.count_nonzero(values < others)
    return min(1.0, 2 * float(scipy.special.bdtr(min(larger, smaller), larger + smaller, 0.5)))


def failure_difference(failed: Array, others: Array) -> Interval:
    """For one cell's failure rate minus another's. It leaves out zero exactly when `sign_test` is under 5%.

    Args:
        failed: Whether the first cell failed in each episode, (seeds, episodes).
        others: Whether the other did, in the same episodes.
    """
    only_first = int(np.count_nonzero(failed > others))
    only_other = int(np.count_nonzero(failed < others))
    lower = _least_difference(only_first, only_other, failed.size)
    upper = -_least_difference(only_other, only_first, failed.size)
    return Interval((only_first - only_other) / failed.size, lower, upper)


def _least_difference(plus: int, minus: int, pairs: int) -> float:
    """Gaffke's lower bound on the mean of `pairs` differences, of which `plus` are 1, `minus` are -1 and the rest 0.

    With one more -1, their Dirichlet-weighted mean is S (2 T - 1). The weight S of those that are not 0 and the
    share T of it that the positive ones have are independent, and each has a beta distribution.
    """
    if plus == 0:
        return -binomial_interval(minus, pairs).upper
    ties = pairs - plus - minus
    levels = (np.arange(_QUADRATURE_NODES) + 0.5) / _QUADRATURE_NODES
    weights = scipy.special.betaincinv(plus + minus + 1, ties, levels) if ties else np.ones(1)

    def beyond_tail(difference: float) -> float:
        shares = np.clip((1 + difference / weights) / 2, 0, 1)
        return float(scipy.special.betainc(plus, minus + 1, shares).mean()) - TAIL

    return float(scipy.optimize.brentq(beyond_tail, -1, 1))


def pareto_front(risk: Array, reward: Array) -> Array:
    """Which of n points no other beats, by being as good in both and better in one. All arrays are (n,)."""
    points, places = np.unique(np.column_stack([risk, -reward]).astype(float), axis=0, return_inverse=True)
    best_before = np.minimum.accumulate(np.append(np.inf, points[:, 1]))[:-1]
    return np.asarray((points[:, 1] < best_before)[places])
