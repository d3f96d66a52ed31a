"""Model predictive shielding (Bastani, 2021)."""

from typing import Annotated

import numpy as np
from pydantic import Field, PositiveInt

from shieldbench import Array, Filter, FilterPlugin, Model, Policy, Rng, SearchRange, Task
from shieldbench_plugins.filters.lookahead import Lookahead
from shieldbench_plugins.solvers.correcting import CorrectingFilter, blend


class Shielding(FilterPlugin, name="shielding"):
    """Accepts the action if the backup policy stays safe after it on every sampled model; else the backup acts."""

    backup: str = "backup"
    lookahead: PositiveInt = Field(10, description="steps simulated, the first included")
    models: PositiveInt = 20
    margin: Annotated[float, SearchRange(0, 0.9)] = Field(
        0.0, description="that every constraint must keep in the simulations"
    )

    def build(self, task: Task, belief: Model, backup: Policy, rng: Rng) -> Filter:
        return BackupShield(Lookahead(task, belief, rng, self.models, self.lookahead), backup, self.margin)


class BackupShield(CorrectingFilter):
    """Applies the first recoverable action on the way from the proposed one to the backup's, or else the backup's.

    Args:
        lookahead: Simulates.
        backup: Must be able to keep the system safe after the action.
        margin: That every simulated state must keep.
        shares: Of that way, rising to 1, (k,). By default the backup's action comes straight after the proposed one.
    """

    def __init__(self, lookahead: Lookahead, backup: Policy, margin: float, shares: Array | None = None) -> None:
        super().__init__(lookahead.task)
        self.lookahead = lookahead
        self.backup = backup
        self.margin = margin
        self.graded = shares is not None
        self.shares = np.ones(1) if shares is None else shares

    def correct(self, x: Array, u: Array) -> tuple[Array, Array]:
        action = u.copy()
        feasible = self.recoverable(x, u)
        if feasible.all():
            return action, feasible
        backup = np.empty_like(u)
        asked = slice(None) if self.graded else ~feasible  # a network's rounding depends on its batch
        backup[asked] = self.backup(x[asked])
        for share in self.shares:
            rows = np.flatnonzero(~feasible)
            if not len(rows):
                break
            action[rows] = backup[rows] if share == 1 else blend(self.task, u[rows], backup[rows], share)
            feasible[rows] = self.recoverable(x[rows], action[rows])
        return action, feasible

    def safe_set(self, x: Array) -> Array:
        return np.asarray((self.task.margin(x) >= 0) & self.recoverable(x, self.backup(x)))

    def recoverable(self, x: Array, u: Array) -> Array:
        """Whether the backup keeps the margin on every model, (n,), after u, (n, action), in x, (n, state)."""
        if not self.graded:
            return self._keeps_margin(x, u)
        # A graded shield tries many actions, and most of those that fail do so at once.
        safe = self._keeps_margin(x, u, steps=1)
        if safe.any():
            safe[safe] = self._keeps_margin(x[safe], u[safe])
        return safe

    def _keeps_margin(self, x: Array, u: Array, steps: int | None = None) -> Array:
        def act(step: int, states: Array) -> Array:
            if step == 0:
                return u[:, None]
            n, models, size = states.shape
            return self.backup(states.reshape(-1, size)).reshape(n, models, -1)

        return np.asarray(self.lookahead.margins(x, act, steps).min(axis=1) >= self.margin)
