"""Risk measures; higher is worse.

Each takes `values`, (..., outcomes), and returns (...). The outcomes are equally likely, unless `weights`,
(outcomes,), give their probabilities. An outcome of NaN makes the risk NaN.
"""

import math
from collections.abc import Callable

import numpy as np

from shieldbench import Array

Risk = Callable[[Array], Array]
NEWTON_STEPS = 8
TINY = 1e-100


def mean(values: Array, weights: Array | None = None) -> Array:
    return np.asarray(values.mean(axis=-1) if weights is None else (values * weights).sum(axis=-1))


def worst_case(values: Array) -> Array:
    return np.asarray(values.max(axis=-1))


def entropic(values: Array, beta: float, weights: Array | None = None) -> Array:
    """log E[exp(beta V)] / beta (eq. 11), without overflow; beta = 0 is the mean, and a negative beta seeks risk."""
    if beta == 0:
        return mean(values, weights)
    extreme = values.max(axis=-1) if beta > 0 else values.min(axis=-1)
    exponents = beta * (values - extreme[..., None])
    if weights is None:
        return np.asarray(extreme + np.log1p(mean(np.expm1(exponents))) / beta)
    return np.asarray(extreme + np.log(mean(np.exp(exponents), weights)) / beta)  # log1p would lose tiny weights


def evar(values: Array, delta: float, weights: Array | None = None) -> Array:
    """The entropic value at risk: the least of entropic(beta) + log(1 / delta) / beta over beta.

    It is at most xi-bar exactly if some (beta, xi) meets eq. 12 with this delta in eq. 13. Every beta gives an
    upper bound, so an inexact search errs on the safe side. Newton's method looks for the one whose tilted
    distribution has a relative entropy of log(1 / delta).
    """
    target_entropy = -math.log(delta)
    highest = values.max(axis=-1)
    deviation = np.sqrt(mean((values - mean(values, weights)[..., None]) ** 2, weights)) + TINY
    scaled = (values - highest[..., None]) / deviation[..., None]

    least_bound = np.zeros_like(highest)
    log_beta = np.full_like(highest, math.log(2 * target_entropy) / 2)  # the answer for a Gaussian
    low = log_beta - NEWTON_STEPS
    high = log_beta + NEWTON_STEPS
    for _ in range(NEWTON_STEPS):
        beta = np.exp(log_beta)
        tilt = np.exp(beta[..., None] * scaled)
        total = mean(tilt, weights)
        least_bound = np.minimum(least_bound, (np.log(total) + target_entropy) / beta)

        tilted_mean = mean(tilt * scaled, weights) / total
        tilted_variance = mean(tilt * scaled**2, weights) / total - tilted_mean**2
        entropy = np.maximum(beta * tilted_mean - np.log(total), TINY)
        too_low = entropy < target_entropy
        low = np.where(too_low, log_beta, low)
        high = np.where(too_low, high, log_beta)

        step = np.log(target_entropy / entropy) * entropy / np.maximum(beta**2 * tilted_variance, TINY)
        log_beta = log_beta + np.minimum(np.maximum(step, -0.7), 1.0)
        bracketed = (low <= log_beta) & (log_beta <= high)
        log_beta = np.where(bracketed, log_beta, (low + high) / 2)
    return np.asarray(highest + deviation * least_bound)


def gaussian_distance(scale: float, size: int) -> float:
    """A bound on the mean norm of a centred Gaussian on `size` axes whose covariance is at most scale^2 I (eq. 64)."""
    return math.sqrt(2) * scale * math.exp(math.lgamma((size + 1) / 2) - math.lgamma(size / 2))


def tail_weights(outcomes: int, tail: float) -> Array:
    """How much of each outcome, from the worst on, lies in the worst share `tail`, (outcomes,)."""
    return np.asarray(np.clip(tail * outcomes - np.arange(outcomes), 0, 1))


def cvar(values: Array, tail: float) -> Array:
    """The mean of the worst share `tail` of the outcomes, counting part of the one at its edge."""
    outcomes = values.shape[-1]
    return np.asarray(np.sort(values, axis=-1) @ tail_weights(outcomes, tail)[::-1] / (tail * outcomes))
