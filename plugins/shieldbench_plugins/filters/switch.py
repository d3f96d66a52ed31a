"""The least-restrictive filter of reachability analysis."""

from dataclasses import dataclass

import numpy as np
from pydantic import Field, NonNegativeFloat

from shieldbench import Array, Decision, Filter, FilterPlugin
from shieldbench_plugins.safety.reachability.products import GridBarrier


@dataclass
class Switch(Filter):
    barrier: GridBarrier
    margin: float

    def decide(self, x: Array, u: Array) -> Decision:
        action, value = u.copy(), self.barrier.outcomes(x, u[:, None])[:, 0].min(axis=1)
        if len(rows := np.flatnonzero(value < self.margin)):
            safest, best = self.barrier.safest(x[rows])
            better = best > value[rows]
            action[rows[better]], value[rows[better]] = safest[better], best[better]
        return Decision.of(u, action, value >= 0, barrier=value)

    def safe_set(self, x: Array) -> Array:
        return np.asarray(self.barrier(x) >= self.margin)


class LeastRestrictive(FilterPlugin, name="least_restrictive"):
    """Passes the action if the next reachability value keeps a margin; else applies the safest action."""

    barrier: str = "reach"
    margin: NonNegativeFloat = Field(0.2, description="absorbs the grid's error; in units of the task's margin")

    def build(self, barrier: GridBarrier) -> Filter:
        return Switch(barrier, self.margin)
