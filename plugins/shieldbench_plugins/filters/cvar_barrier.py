"""The barrier condition on the worst outcomes under the belief."""

import numpy as np
from pydantic import Field

from shieldbench import Array, Barrier, Filter, Model, Rng, Task, Unsupported
from shieldbench_plugins.filters.barrier import BarrierFilter, BarrierPlugin, Outcomes
from shieldbench_plugins.numerics.quadratic import project_all
from shieldbench_plugins.numerics.risk import cvar, tail_weights
from shieldbench_plugins.tasks.affine import ControlAffine

MOST_CUTS, CUT_OVERSHOOT = 30, 1e-6


class CvarFilter(BarrierFilter):
    """The CVaR of the barrier is concave in the action, so cutting planes reduce it to a series of CBF-QPs."""

    def __init__(self, settings: "CvarBarrier", task: ControlAffine, barrier: Barrier, outcomes: Outcomes) -> None:
        super().__init__(settings, task, barrier, outcomes)
        self.tail = settings.tail

    def excess(self, slack: Array) -> Array:
        return -cvar(-slack.min(axis=2), self.tail)

    def correct(self, slack: Array, slopes: Array, low: Array, high: Array) -> tuple[Array, Array]:
        n, outcomes = slack.shape[:2]
        weights = tail_weights(outcomes, self.tail) / (self.tail * outcomes)
        cuts, cut_slopes = np.empty((n, MOST_CUTS)), np.empty((n, MOST_CUTS, low.shape[1]))
        z, feasible, rows = np.zeros_like(low), np.zeros(n, bool), np.arange(n)
        for cut in range(MOST_CUTS):
            moved = slack[rows] + np.einsum("nofa,na->nof", slopes[rows], z[rows])
            order = moved.min(axis=2).argsort(axis=1)
            active = rows[:, None], order, np.take_along_axis(moved.argmin(axis=2), order, axis=1)
            cuts[rows, cut], cut_slopes[rows, cut] = slack[active] @ weights, weights @ slopes[active]
            feasible[rows] = self.excess(moved) >= 0
            # Without a feasible action, cuts go on until they describe the least risky one.
            known = cuts[rows, : cut + 1] + np.einsum("nca,na->nc", cut_slopes[rows, : cut + 1], z[rows])
            news = known[:, -1] < known[:, :-1].min(axis=1, initial=np.inf) - CUT_OVERSHOOT / 2
            if not len(rows := rows[~feasible[rows] & news]):
                break
            conditions = cuts[rows, : cut + 1] - CUT_OVERSHOOT, cut_slopes[rows, : cut + 1]
            z[rows], _ = project_all(*conditions, low[rows], high[rows])
        return z, feasible


class CvarBarrier(BarrierPlugin, name="cvar_barrier"):
    """The barrier condition on the mean of the worst outcomes under the belief (Ahmadi, Xiong and Ames, 2022)."""

    tail: float = Field(0.1, gt=0, le=1, description="share of the outcomes that CVaR averages")
    models: int = Field(50, ge=1, le=10_000, description="samples of the belief")

    def check(self, task: Task) -> None:
        if isinstance(task, ControlAffine) and task.disturbances.size:
            raise Unsupported("an adversary has no distribution to take the CVaR of; use cbf_qp")

    def build(self, task: ControlAffine, belief: Model, barrier: Barrier, rng: Rng) -> Filter:
        return CvarFilter(self, task, barrier, belief.sample(rng, self.models).step)
