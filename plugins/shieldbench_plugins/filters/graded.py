"""Model predictive shielding that gives way to the backup policy no further than it must."""

import numpy as np
from pydantic import Field, PositiveInt

from shieldbench import Filter, Model, Policy, Rng, Task
from shieldbench_plugins.filters.lookahead import Lookahead
from shieldbench_plugins.filters.shielding import BackupShield, Shielding


class GradedShielding(Shielding, name="graded_shielding"):
    """The first action on the way from the proposed one to the backup's after which the backup stays safe."""

    grades: PositiveInt = Field(6, le=50, description="actions tried on that way, closer together at its start")

    def build(self, task: Task, belief: Model, backup: Policy, rng: Rng) -> Filter:
        shares = (np.arange(1, self.grades + 1) / self.grades) ** 2
        return BackupShield(Lookahead(task, belief, rng, self.models, self.lookahead), backup, self.margin, shares)
