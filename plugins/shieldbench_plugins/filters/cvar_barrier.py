"""The barrier condition on the worst outcomes under the belief."""

from typing import Annotated

import numpy as np
from pydantic import Field

from shieldbench import Array, Barrier, Filter, Model, Rng, SearchRange, Task, Unsupported
from shieldbench_plugins.filters.barrier import BarrierPlugin
from shieldbench_plugins.filters.cbf.discrete import BarrierFilter, Outcomes
from shieldbench_plugins.numerics.quadratic import natural_unit, project_all
from shieldbench_plugins.numerics.risk import cvar, tail_weights
from shieldbench_plugins.safety.barriers.limits import StoppingBarrier
from shieldbench_plugins.solvers.correcting import nan_as_worst
from shieldbench_plugins.tasks.affine import ControlAffine
from shieldbench_plugins.tasks.mujoco.task import RobotTask

MOST_CUTS = 30
CUT_OVERSHOOT = 1e-6


class CvarBarrier(BarrierPlugin, name="cvar_barrier"):
    """The barrier condition on the mean of the worst outcomes under the belief (Ahmadi, Xiong and Ames, 2022)."""

    tail: Annotated[float, SearchRange(0.02, 1, log=True)] = Field(
        0.1, gt=0, le=1, description="share of the outcomes that CVaR averages"
    )
    models: int = Field(50, ge=1, le=10_000, description="samples of the belief")

    def check(self, task: Task) -> None:
        if isinstance(task, ControlAffine) and task.disturbances.size:
            raise Unsupported("an adversary has no distribution to take the CVaR of; use cbf_qp")

    def build(self, task: ControlAffine | RobotTask, belief: Model, barrier: Barrier, rng: Rng) -> Filter:
        sample = belief.sample(rng, self.models)
        if isinstance(barrier, StoppingBarrier):
            from shieldbench_plugins.filters.cbf._robot import RobotCvarFilter

            return RobotCvarFilter(barrier, belief, self.rate, self.margin, sample, self.tail)
        return CvarFilter(self, task, barrier, sample.step)


class CvarFilter(BarrierFilter):
    """The CVaR of the barrier is concave in the action, so cutting planes reduce it to a series of CBF-QPs."""

    def __init__(self, settings: CvarBarrier, task: Task, barrier: Barrier, outcomes: Outcomes) -> None:
        super().__init__(task, barrier, outcomes, settings.rate, settings.margin)
        self.tail = settings.tail

    def worst_slack(self, slack: Array) -> Array:
        return nan_as_worst(-cvar(-slack.min(axis=2), self.tail))

    def solve_linear(self, slack: Array, slopes: Array, low: Array, high: Array) -> tuple[Array, Array]:
        n, size = low.shape
        outcomes = slack.shape[1]
        weights = tail_weights(outcomes, self.tail) / (self.tail * outcomes)
        overshoot = CUT_OVERSHOOT * natural_unit(slack, slopes)
        cut_offsets = np.empty((n, MOST_CUTS))
        cut_slopes = np.empty((n, MOST_CUTS, size))
        z = np.zeros_like(low)
        feasible = np.zeros(n, bool)
        rows = np.arange(n)
        for cut in range(MOST_CUTS):
            moved = slack[rows] + np.einsum("nofa,na->nof", slopes[rows], z[rows])
            feasible[rows] = self.worst_slack(moved) >= 0

            # The plane that touches the CVaR at z: the lowest face of each outcome, weighted by the outcome's rank.
            worst_first = moved.min(axis=2).argsort(axis=1)
            lowest_faces = np.take_along_axis(moved.argmin(axis=2), worst_first, axis=1)
            touching = rows[:, None], worst_first, lowest_faces
            cut_offsets[rows, cut] = slack[touching] @ weights
            cut_slopes[rows, cut] = weights @ slopes[touching]

            # Without a feasible action, cuts go on until they describe the least risky one.
            cuts = slice(cut + 1)
            heights = cut_offsets[rows, cuts] + np.einsum("nca,na->nc", cut_slopes[rows, cuts], z[rows])
            cuts_deeper = heights[:, -1] < heights[:, :-1].min(axis=1, initial=np.inf) - overshoot[rows] / 2
            rows = rows[~feasible[rows] & cuts_deeper]
            if not len(rows):
                break
            offsets = cut_offsets[rows, cuts] - overshoot[rows, None]
            z[rows], _ = project_all(offsets, cut_slopes[rows, cuts], low[rows], high[rows])
        return z, feasible
