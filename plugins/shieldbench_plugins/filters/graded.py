"""Model predictive shielding that gives way to the backup policy no further than it must."""

from dataclasses import dataclass

import numpy as np
from pydantic import Field, PositiveInt

from shieldbench import Array, Decision, Filter, Model, Policy, Rng, Task
from shieldbench_plugins.filters.lookahead import Lookahead
from shieldbench_plugins.filters.shielding import Shield, Shielding


@dataclass
class GradedShield(Shield):
    shares: Array
    """Of the way from the proposed action to the backup's, rising to 1."""

    def decide(self, x: Array, u: Array) -> Decision:
        task, action, feasible = self.lookahead.task, u.copy(), self.recoverable(x, u)
        if feasible.all():
            return Decision.of(u, u)
        backup = self.backup(x)
        for share in self.shares:
            if not len(rows := np.flatnonzero(~feasible)):
                break
            blend = (1 - share) * task.embed(u[rows]) + share * task.embed(backup[rows])
            action[rows] = backup[rows] if share == 1 else task.project(blend)
            feasible[rows] = self.recoverable(x[rows], action[rows])
        return Decision.of(u, action, feasible)

    def recoverable(self, x: Array, first: Array) -> Array:
        """Most actions that fail do so at once, which one step shows."""
        safe = self.lookahead.margins(x, lambda *_: first[:, None], 1)[:, 0] >= self.margin
        if safe.any():
            safe[safe] = super().recoverable(x[safe], first[safe])
        return np.asarray(safe)


class GradedShielding(Shielding, name="graded_shielding"):
    """The first action on the way from the proposed one to the backup's after which the backup stays safe."""

    grades: PositiveInt = Field(6, le=50, description="actions tried on that way, closer together at its start")

    def build(self, task: Task, belief: Model, backup: Policy, rng: Rng) -> Filter:
        shares = (np.arange(1, self.grades + 1) / self.grades) ** 2
        return GradedShield(Lookahead(task, belief, rng, self.models, self.lookahead), backup, self.margin, shares)
