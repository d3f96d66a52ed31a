"""The paper's probabilities as functions of their constants. `threshold` is xi-bar throughout."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from shieldbench import Array

RiskCurve = Callable[[float], float]
"""From beta to an entropic risk."""
ETAS = 1 / (1 + np.exp(-np.linspace(-12, 7, 1000)))
"""Every eta in (0, 1) gives a valid bound, so a grid loses only a little tightness."""
BETAS = (1e-6, 1e9)
"""The range that is searched."""


def probability(log_probability: float) -> float:
    """At most 1."""
    return math.exp(min(log_probability, 0.0))


def one_step_delta(beta: float, xi: float, threshold: float, tightening: float = 0.0) -> float:
    """Eq. 13 of Proposition 1: the chance of leaving the level set in one step. A result of 1 is vacuous.

    Args:
        beta: The risk aversion.
        xi: Bounds the entropic risk of the next value (eq. 12).
        threshold: xi-bar.
        tightening: L_V L_f omega-bar, for Remark 10.
    """
    if beta < 0:
        raise ValueError(f"a sufficient condition needs beta >= 0, not {beta}")
    gap = threshold - xi - tightening
    return probability(-beta * gap) if gap > 0 else 1.0


def necessary_delta(beta: float, xi: float, threshold: float, tightening: float = 0.0) -> float:
    """Eq. 22 of Proposition 2: no smaller delta can hold. With the tightening, Remark 12. A result of 0 is vacuous.

    The arguments are those of `one_step_delta`, but xi bounds a risk-seeking next value from below.
    """
    if beta > 0:
        raise ValueError(f"a necessary condition needs beta <= 0, not {beta}")
    return 1 - one_step_delta(-beta, -xi, -threshold, tightening)


def horizon_delta(delta: float, steps: int) -> float:
    """Eq. 5: the chance of leaving within `steps`. It needs dynamics that are known or drawn anew at each step."""
    return -math.expm1(steps * math.log1p(-delta)) if delta < 1 else 1.0


def best_aversion(risk: RiskCurve, threshold: float, sign: float = 1.0) -> tuple[float, float]:
    """(beta, xi) that minimise beta (xi - xi-bar) with xi = risk(beta): eq. 32, or for `sign` -1 the best of eq. 22."""
    from scipy.optimize import minimize_scalar

    def exponent(log_beta: float) -> float:
        beta = sign * math.exp(log_beta)
        return beta * (risk(beta) - threshold)

    grid = np.log(np.geomspace(*BETAS, 36))
    start = grid[np.argmin([exponent(point) for point in grid])]  # convex in beta, so the optimum lies beside it
    beta = sign * math.exp(minimize_scalar(exponent, bounds=(start - 1, start + 1), method="bounded").x)
    return beta, risk(beta)


def breakdown(risk: RiskCurve, threshold: float) -> float:
    """Remark 9: the beta above which the least risk that is attainable exceeds xi-bar. Infinite if there is none."""
    from scipy.optimize import brentq

    if risk(BETAS[0]) >= threshold:
        return 0.0
    if risk(BETAS[1]) <= threshold:
        return math.inf
    return math.exp(brentq(lambda log_beta: risk(math.exp(log_beta)) - threshold, *np.log(BETAS)))


def log_covering(widths: ArrayLike, radius: ArrayLike) -> Array:
    """The logarithm of eq. 53, (...): whole balls along each axis of a box, and at least one.

    Args:
        widths: Of the box, (axes,).
        radius: Of the balls, (...).
    """
    widths = np.array(widths, float, ndmin=1)
    per_axis = np.ceil(math.sqrt(len(widths)) * widths / (2 * np.asarray(radius, float)[..., None]))
    return np.asarray(np.log(np.maximum(per_axis, 1)).sum(axis=-1))


class UnionBound(NamedTuple):
    """The two factors of eq. 55, at the best eta."""

    eta: float
    log_covering: float
    log_tail: float

    @property
    def delta(self) -> float:
        return probability(self.log_covering + self.log_tail)


def infinite_horizon_delta(beta: float, gap: float, lipschitz: float, widths: ArrayLike) -> UnionBound:
    """Eq. 55 of Proposition 3: the chance of ever leaving the level set.

    Args:
        beta: The risk aversion.
        gap: Delta-xi of eq. 54.
        lipschitz: L_V L_f.
        widths: Of the box that is covered, (axes,).
    """
    if gap <= 0:
        raise ValueError(f"Proposition 3 needs a positive delta-xi, not {gap}")
    coverings = log_covering(widths, ETAS * gap / max(lipschitz, 1e-100))
    tails = -beta * (1 - ETAS) * gap
    best = (coverings + tails).argmin()
    return UnionBound(float(ETAS[best]), float(coverings[best]), float(tails[best]))
