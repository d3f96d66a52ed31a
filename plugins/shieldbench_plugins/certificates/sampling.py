"""What a finite number of model samples proves about the chance of leaving a set.

Throughout, `alpha` is the chance that a statement is wrong, and it is shared among `attempts` tested actions.
"""

import math

import numpy as np
import scipy

from shieldbench import statistics

ALPHA = 0.05
"""The chance that a bound from samples is wrong."""


def samples_needed(delta: float, alpha: float = ALPHA, attempts: int = 1) -> int:
    """The fewest samples that show a risk of at most delta, if none of them leaves the set."""
    return math.ceil(math.log(alpha / attempts) / math.log1p(-delta))


def sample_bound(exits: int, samples: int, alpha: float = ALPHA, attempts: int = 1) -> float:
    """The risk that is left when `exits` of the samples leave, for each of `attempts` actions chosen before them."""
    return statistics.binomial_interval(exits, samples, alpha / attempts).upper


def share_bound(share: float, samples: int) -> float:
    """`sample_bound`, when at most this share of the samples leaves."""
    return sample_bound(int(share * samples + 1e-9), samples)


def exits_allowed(delta: float, samples: int, alpha: float = ALPHA, attempts: int = 1) -> int:
    """The most exits at which `sample_bound` is still at most delta."""
    counts = np.arange(math.ceil(delta * samples))
    allowed = int((scipy.special.bdtr(counts, samples, delta) <= alpha / attempts).sum()) - 1
    if allowed < 0:
        needed = samples_needed(delta, alpha, attempts)
        raise ValueError(f"{samples:,} samples cannot support delta = {delta:g}; at least {needed:,} are needed")
    return allowed
