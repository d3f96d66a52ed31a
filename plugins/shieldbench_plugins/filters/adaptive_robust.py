"""The adaptive filter under a bounded disturbance, for one step (Remark 10) or for all time (Proposition 3)."""

import math
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from shieldbench import Model, Sample, Task, Unsupported, Value
from shieldbench_plugins.certificates.bounds import log_covering
from shieldbench_plugins.certificates.covering import pair_lipschitz, pair_widths
from shieldbench_plugins.filters.adaptive import Adaptive, RiskConstraint
from shieldbench_plugins.filters.value import RobustClaim, Tightened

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

    def constraint(self, task: Task, belief: Model, value: Value, sample: Sample) -> RiskConstraint:
        tail, room = self._covering(task, belief, value) if self.forever else (self.delta, 0.0)
        return RiskConstraint(
            risk=self.tail_risk(task, belief, value, sample, tail),
            limit=self.ceiling(belief, value) - room,
            claim=RobustClaim(**vars(self.own_claim(belief, value)), beta=None, tail=tail),
        )

    def _covering(self, task: Task, belief: Model, value: Value) -> tuple[float, float]:
        """The tail for each ball and the room kept for its radius, at the radius that costs least of the level set."""
        _, deviation = self.concentration(task, belief, value)
        widths = pair_widths(task)
        radii = RADII * widths.max()
        rooms = pair_lipschitz(value.lipschitz or 0.0, belief.lipschitz or 0.0) * radii
        log_tails = math.log(self.delta) - log_covering(widths, radii)
        best = (rooms + deviation * np.sqrt(-2 * log_tails)).argmin()
        return math.exp(log_tails[best]), float(rooms[best])
