"""The least-restrictive filter of reachability analysis."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field, NonNegativeFloat

from shieldbench import Array, Decision, Filter, FilterPlugin, SearchRange, stored_as
from shieldbench_plugins.safety.reachability.products import GridBarrier
from shieldbench_plugins.solvers.correcting import nan_as_worst


class LeastRestrictive(FilterPlugin, name="least_restrictive"):
    """Passes the action if the next reachability value keeps a margin; else applies the safest action."""

    barrier: str = "reach"
    margin: Annotated[NonNegativeFloat, SearchRange(0, 0.8)] = Field(
        0.2, description="absorbs the grid's error; in units of the task's margin"
    )

    def build(self, barrier: GridBarrier) -> Filter:
        return Switch(barrier, self.margin)


@stored_as("filter.least_restrictive")
@dataclass
class Switch(Filter):
    """A step is feasible if its worst next value is not negative, even where that is under the margin."""

    barrier: GridBarrier
    margin: float

    def decide(self, x: Array, u: Array) -> Decision:
        action = self.barrier.game.task.nearest_action(u).copy()
        next_value = nan_as_worst(self.barrier.outcomes(x, action[:, None])[:, 0].min(axis=1))
        rows = np.flatnonzero(next_value < self.margin)
        if len(rows):
            safest, safest_value = self.barrier.safest(x[rows])
            better = safest_value > next_value[rows]
            action[rows[better]] = safest[better]
            next_value[rows[better]] = safest_value[better]
        return Decision.of(u, action, next_value >= 0, barrier=next_value)

    def safe_set(self, x: Array) -> Array:
        return np.asarray(self.barrier(x) >= self.margin)
