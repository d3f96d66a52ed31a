"""Risk measures. Each reduces the last axis, which holds equally likely outcomes; higher is worse."""

from collections.abc import Callable

import numpy as np

from shieldbench import Array

Risk = Callable[[Array], Array]


def mean(values: Array) -> Array:
    return np.asarray(values.mean(axis=-1))


def worst_case(values: Array) -> Array:
    return np.asarray(values.max(axis=-1))


def entropic(values: Array, beta: float) -> Array:
    """log E[exp(beta V)] / beta (eq. 11), without overflow; beta = 0 is the mean, and a negative beta seeks risk."""
    if beta == 0:
        return mean(values)
    extreme = values.max(axis=-1) if beta > 0 else values.min(axis=-1)
    return np.asarray(extreme + np.log1p(np.expm1(beta * (values - extreme[..., None])).mean(axis=-1)) / beta)


def cvar(values: Array, tail: float) -> Array:
    """The mean of the worst share `tail` of the outcomes, counting part of the one at its edge."""
    count = tail * values.shape[-1]
    weights = np.clip(count - np.arange(values.shape[-1]), 0, 1)[::-1]
    return np.asarray(np.sort(values, axis=-1) @ weights / count)
