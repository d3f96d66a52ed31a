"""The adaptive filter under a bounded disturbance, for one step (Remark 10) or for all time (Proposition 3)."""

import math
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from shieldbench import Claim, Model, Sample, Task, Unsupported, Value
from shieldbench_plugins.certificates.bounds import log_covering
from shieldbench_plugins.certificates.covering import pair_lipschitz, pair_widths
from shieldbench_plugins.filters.adaptive import Adaptive
from shieldbench_plugins.filters.value import RobustClaim, Tightened
from shieldbench_plugins.numerics.risk import Risk

RADII = np.geomspace(1e-9, 1, 400)
"""Of the covering's balls, as shares of the widest axis."""


class AdaptiveRobust(Tightened, Adaptive, name="adaptive_robust"):
    """The robust filter (eq. 82) with a target delta in place of beta and a threshold."""

    forever: bool = Field(False, description="delta bounds the chance of ever leaving, not that of one step")

    @model_validator(mode="after")
    def _forever_needs_the_bound(self) -> Self:
        if self.forever and self.integration != "bound":
            raise ValueError("forever needs integration: bound, since no sample resolves the tails of a covering")
        return self

    def check_belief(self, belief: Model) -> None:
        super().check_belief(belief)
        if self.forever and belief.lipschitz is None:
            raise Unsupported("forever needs dynamics with a proved Lipschitz constant")

    def ceiling(self, belief: Model, value: Value) -> float:
        return value.threshold - self.tighten(belief, value)

    def constraint(self, task: Task, belief: Model, value: Value, sample: Sample) -> tuple[Risk, float, Claim]:
        tail, kept = self._covering(task, belief, value) if self.forever else (self.delta, 0.0)
        claim = RobustClaim(**vars(self.own_claim(belief, value)), beta=None, tail=tail)
        return self.tail_risk(task, belief, value, sample, tail), self.ceiling(belief, value) - kept, claim

    def _covering(self, task: Task, belief: Model, value: Value) -> tuple[float, float]:
        """The tail for each ball and the room kept for its radius, at the radius that costs least of the level set."""
        _, deviation = self.concentration(task, belief, value)
        widths, lipschitz = pair_widths(task), pair_lipschitz(value.lipschitz or 0.0, belief.lipschitz or 0.0)
        radii = RADII * widths.max()
        log_tails = math.log(self.delta) - log_covering(widths, radii)
        best = (lipschitz * radii + deviation * np.sqrt(-2 * log_tails)).argmin()
        return math.exp(log_tails[best]), float(lipschitz * radii[best])
