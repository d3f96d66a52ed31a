"""The smallest correction that meets linear conditions: min |z| with slack + slopes z >= 0 and low <= z <= high.

Where there is none, the correction that comes closest is returned, and reported as infeasible.
"""

import daqp
import numpy as np

from shieldbench import Array

UNBOUNDED = 1e30
SHORTFALL_WEIGHTS = (1e3, 30.0, 1.0)
"""A unit of unmet slack costs this many units of correction; the later ones serve badly conditioned problems."""


def project(slack: Array, slopes: Array, low: Array, high: Array, metric: Array | None = None) -> tuple[Array, bool]:
    """One problem: `slack` is (conditions,) and `slopes` (conditions, variables). With a metric, minimise z'Mz."""
    metric = np.eye(len(low)) if metric is None else metric
    if (z := exactly(slack, slopes, low, high, metric)) is not None:
        return z, True
    return closest(slack, slopes, low, high, metric), False


def exactly(slack: Array, slopes: Array, low: Array, high: Array, metric: Array) -> Array | None:
    """The solution by DAQP's dual active-set method, or None if it finds none."""
    if not np.isfinite(slack.sum() + slopes.sum()):
        return None
    upper, lower = np.concatenate([high, np.full(len(slack), UNBOUNDED)]), np.concatenate([low, -slack])
    z, _, flag, _ = daqp.solve(metric, np.zeros(len(low)), np.ascontiguousarray(slopes), upper, lower, primal_tol=1e-9)
    return np.asarray(z) if flag == 1 and (slack + slopes @ z).min() >= -1e-7 else None


def closest(slack: Array, slopes: Array, low: Array, high: Array, metric: Array) -> Array:
    """Relax all conditions by one heavily weighted variable. If even that fails, there is no correction."""
    wider = np.eye(len(low) + 1)
    wider[:-1, :-1] = metric
    for weight in SHORTFALL_WEIGHTS:
        relaxed = np.column_stack([slopes, np.full(len(slack), 1 / weight)])
        if (z := exactly(slack, relaxed, np.append(low, 0), np.append(high, UNBOUNDED), wider)) is not None:
            return z[:-1]
    return np.zeros(len(low))


def project_all(slack: Array, slopes: Array, low: Array, high: Array) -> tuple[Array, Array]:
    """`project` along a leading axis. With one variable the conditions leave an interval, and need no solver."""
    if slopes.shape[2] > 1:
        corrections, feasible = zip(*map(project, slack, slopes, low, high), strict=True)
        return np.array(corrections), np.array(feasible)
    slope = slopes[..., 0]
    # The offset turns a flat condition into a bound that is either void or out of reach.
    roots, rising = slack / (-1e-100 - slope), slope >= 0
    least = np.maximum(low, np.maximum.reduce(roots, 1, keepdims=True, where=rising, initial=-np.inf))
    most = np.minimum(high, np.minimum.reduce(roots, 1, keepdims=True, where=~rising, initial=np.inf))
    z, solved = np.minimum(np.maximum(least, 0), most), (least <= most)[:, 0]
    for row in (~solved).nonzero()[0]:
        z[row] = closest(slack[row], slopes[row], low[row], high[row], np.eye(1))
    return z, solved
