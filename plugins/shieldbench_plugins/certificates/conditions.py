"""The conditions of Theorems 1 and 3, as functions of their constants."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from shieldbench import Array
from shieldbench_plugins.certificates.bounds import ETAS, log_covering


@dataclass(frozen=True)
class Growth:
    """theta3 c + theta4 <= V for every policy (eq. 30), and V <= theta1 c + theta2 for some policy (eq. 29)."""

    discount: float
    theta1: float
    theta2: float
    theta3: float = 1.0
    theta4: float = 0.0

    @classmethod
    def fit(cls, costs: Array, values: Array, discount: float, theta3: float = 1.0, theta4: float = 0.0) -> Self:
        """The line over the sampled costs and values, (n,) each, that asks least of eq. 31; of ties, the flattest."""
        slopes = np.geomspace(1, 1 / (1 - discount), 500, endpoint=False)
        offsets = np.array([max(0.0, (values - slope * costs).max()) for slope in slopes])
        best = (offsets / (1 - slopes * (1 - discount))).argmin()
        return cls(discount, float(slopes[best]), float(offsets[best]), theta3, theta4)

    def upper_line(self, costs: Array) -> Array:
        """The bound of eq. 29 on the values, (n,), of states with these costs, (n,)."""
        return np.asarray(self.theta1 * costs + self.theta2)

    def lower_line(self, costs: Array) -> Array:
        """Likewise that of eq. 30."""
        return np.asarray(self.theta3 * costs + self.theta4)

    @property
    def contraction(self) -> float:
        """Positive exactly if theta1 < 1 / (1 - gamma)."""
        return 1 - self.theta1 * (1 - self.discount)

    @property
    def kappa(self) -> float:
        """Eq. 66."""
        return self.theta3 * self.contraction / (self.discount * self.theta1)

    def cost_gap(self, unsafe_cost: float) -> float:
        """Delta-c of eq. 67, with theta4's sign as eq. 31 implies. Theorem 1 needs it to be positive."""
        if self.contraction <= 0:
            return -math.inf
        return unsafe_cost - (self.theta2 / self.contraction - self.theta4) / self.theta3

    def flaw(self, unsafe_cost: float) -> str | None:
        """Why eq. 31 fails, if it does."""
        if self.contraction <= 0:
            return f"theta1 = {self.theta1:.4g} is not below 1 / (1 - gamma) = {1 / (1 - self.discount):.4g}"
        gap = self.cost_gap(unsafe_cost)
        if gap <= 0:
            return f"theta2 = {self.theta2:.4g} makes eq. 31 ask for an unsafe cost above {unsafe_cost - gap:.4g}"
        return None


@dataclass(frozen=True)
class Robustness:
    """The constants of Theorem 3."""

    room: float
    """kappa delta-c / 2, the left side of eq. 65 and 68."""
    value_lipschitz: float
    loop_lipschitz: float
    spread: float
    """v of eq. 63."""
    disturbance: float
    """L_f omega-bar."""
    highest_value: float
    """The largest value in the level set."""

    def holds(self, beta: float) -> bool:
        """Eq. 68, which for `least_beta` is eq. 65."""
        return self.flaw(beta) is None

    def flaw(self, beta: float) -> str | None:
        """The term that breaks eq. 68, if one does."""
        disturbance_term = self.value_lipschitz * self.disturbance
        left_over = self.room - disturbance_term
        if not left_over > 0:
            return f"the disturbance's term, {disturbance_term:.4g}, exceeds kappa delta-c / 2 = {self.room:.4g}"
        log_spread_term = self.log_spread_term(beta)
        if not log_spread_term < math.log(left_over):
            return f"the spread's term, exp({log_spread_term:.4g}), exceeds the {left_over:.4g} left"
        return None

    def log_spread_term(self, beta: float) -> float:
        """The logarithm of eq. 68's term 2 L_V v exp(beta highest_value)."""
        factor = 2 * self.value_lipschitz * self.spread
        return math.log(factor) + beta * self.highest_value if factor else -math.inf

    def least_beta(self, widths: ArrayLike) -> float:
        """Eq. 79 at the best eta. It makes eq. 81 exactly 1, so only a larger beta gives a delta below that."""
        radii = ETAS * self.room / max(self.value_lipschitz * self.loop_lipschitz, 1e-100)
        return float((log_covering(widths, radii) / ((1 - ETAS) * self.room)).min())
