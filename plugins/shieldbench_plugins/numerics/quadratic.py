"""The smallest correction z that meets linear conditions: min z'Mz with slack + slopes z >= 0 and low <= z <= high.

Where there is none, the correction that comes closest is returned, and reported as infeasible.
"""

import daqp
import numpy as np

from shieldbench import Array

UNBOUNDED = 1e30
TOLERANCE = 1e-7
"""By how much an answer may miss a bound, or a condition whose slopes are of size 1."""
SHORTFALL_WEIGHTS = (1e3, 30.0, 1.0)
"""A unit of unmet slack costs this many units of correction; the later ones serve badly conditioned problems."""
ORDINARY_SIZES = (1e-3, 1e3)


def project(slack: Array, slopes: Array, low: Array, high: Array, metric: Array | None = None) -> tuple[Array, bool]:
    """The correction, (variables,), and whether it meets the conditions.

    Args:
        slack: Of each condition without a correction, (conditions,).
        slopes: (conditions, variables)
        low: (variables,)
        high: (variables,)
        metric: M, (variables, variables); by default the identity.
    """
    if metric is None:
        metric = np.eye(len(low))
    z = solve_exactly(slack, slopes, low, high, metric)
    if z is None:
        return _solve_relaxed(slack, slopes, low, high, metric), False
    return z, True


def project_all(slack: Array, slopes: Array, low: Array, high: Array) -> tuple[Array, Array]:
    """`project` for n problems along a leading axis: the corrections, (n, variables), and which are feasible, (n,)."""
    if slopes.shape[2] > 1:
        corrections, solved = zip(*map(project, slack, slopes, low, high, strict=True), strict=True)
        return np.array(corrections), np.array(solved)

    # With one variable the conditions leave an interval, and need no solver.
    slope = slopes[..., 0]
    rising = slope >= 0
    roots = slack / (-1e-100 - slope)  # the offset makes a flat condition a bound that is either void or out of reach
    least = np.maximum(low, np.maximum.reduce(roots, 1, keepdims=True, where=rising, initial=-np.inf))
    most = np.minimum(high, np.minimum.reduce(roots, 1, keepdims=True, where=~rising, initial=np.inf))
    z = np.minimum(np.maximum(least, 0), most)
    feasible = (least <= most)[:, 0]
    for row in (~feasible).nonzero()[0]:
        z[row] = _solve_relaxed(slack[row], slopes[row], low[row], high[row], np.eye(1))
    return z, feasible


def solve_exactly(slack: Array, slopes: Array, low: Array, high: Array, metric: Array) -> Array | None:
    """The solution by DAQP's dual active-set method, once checked; None if there is none. Arguments as in `project`."""
    if not np.isfinite(slack.sum() + slopes.sum()):
        return None
    # DAQP's tolerances are absolute, so each condition is brought to size 1. Powers of two lose no digits.
    sizes = np.maximum.reduce(np.abs(slopes), 1)
    _, exponents = np.frexp(np.where(sizes > 0, sizes, slack))
    slack = np.ldexp(slack, -exponents)
    slopes = np.ldexp(slopes, -exponents[:, None], order="C")

    z = solve_unchecked(slack, slopes, low, high, metric)
    if z is None:
        return None
    room = np.concatenate([slack + slopes @ z, z - low, high - z])
    return np.asarray(z) if room.min() >= -TOLERANCE else None


def solve_unchecked(slack: Array, slopes: Array, low: Array, high: Array, metric: Array) -> Array | None:
    """DAQP's own answer, for a caller that checks it, and whose slopes are C-contiguous and of ordinary size."""
    lower = np.concatenate([low, -slack])
    upper = np.empty(len(lower))
    upper.fill(UNBOUNDED)
    upper[: len(high)] = high
    z, _, flag, _ = daqp.solve(metric, np.zeros(len(low)), slopes, upper, lower, primal_tol=1e-9)
    return z if flag == 1 else None


def solve_lazily(slack: Array, slopes: Array, low: Array, high: Array, metric: Array) -> Array | None:
    """`solve_exactly` for many conditions of which few matter: it adds those that its answer violates."""
    left_out = slack >= 0
    while True:
        (rows,) = (~left_out).nonzero()
        z = solve_exactly(slack[rows], slopes[rows], low, high, metric)
        if z is None:
            return None
        left_out &= slack + slopes @ z >= 0
        if np.count_nonzero(left_out) == len(slack) - len(rows):
            return z


def solve_softly(slack: Array, slopes: Array, low: Array, high: Array, metric: Array) -> Array:
    """The correction with the least squared shortfalls. A condition that it cannot meet does not excuse the others.

    Arguments as in `project`.
    """
    conditions, variables = slopes.shape
    wider_metric = np.eye(variables + conditions)
    wider_metric[:variables, :variables] = metric
    wider_low = np.append(low, np.zeros(conditions))
    wider_high = np.append(high, np.full(conditions, UNBOUNDED))
    steepest = np.abs(slopes).max()
    for weight in SHORTFALL_WEIGHTS:
        wider_slopes = np.hstack([slopes, steepest / weight * np.eye(conditions)])
        z = solve_exactly(slack, wider_slopes, wider_low, wider_high, wider_metric)
        if z is not None:
            return z[:variables]
    return np.zeros(variables)


def natural_unit(slack: Array, slopes: Array) -> Array:
    """The unit in which a constant such as a weight or an overshoot suits each of n problems: 1 for ordinary ones.

    Args:
        slack: (n, ...)
        slopes: (n, ..., variables)
    """
    steepest = np.abs(slopes).reshape(len(slopes), -1).max(axis=1)
    largest = np.maximum(steepest, np.abs(slack).reshape(len(slack), -1).max(axis=1))
    smallest_ordinary, largest_ordinary = ORDINARY_SIZES
    tiny = (largest > 0) & (largest < smallest_ordinary)
    huge = np.isfinite(steepest) & (steepest > largest_ordinary)
    return np.asarray(np.where(tiny, largest, np.where(huge, steepest, 1.0)))


def _solve_relaxed(slack: Array, slopes: Array, low: Array, high: Array, metric: Array) -> Array:
    """Relax all conditions by one heavily weighted variable. If even that fails, there is no correction."""
    unit = natural_unit(slack[None], slopes[None])[0]
    wider_metric = np.eye(len(low) + 1)
    wider_metric[:-1, :-1] = metric
    for weight in SHORTFALL_WEIGHTS:
        wider_slopes = np.column_stack([slopes, np.full(len(slack), unit / weight)])
        z = solve_exactly(slack, wider_slopes, np.append(low, 0), np.append(high, UNBOUNDED), wider_metric)
        if z is not None:
            return z[:-1]
    return np.zeros(len(low))
