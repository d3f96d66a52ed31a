"""Model predictive shielding (Bastani, 2021)."""

from dataclasses import dataclass

import numpy as np
from pydantic import Field, PositiveInt

from shieldbench import Array, Decision, Filter, FilterPlugin, Model, Policy, Rng, Task
from shieldbench_plugins.filters.lookahead import Lookahead


@dataclass
class Shield(Filter):
    lookahead: Lookahead
    backup: Policy
    margin: float

    def recoverable(self, x: Array, first: Array) -> Array:
        def act(step: int, states: Array) -> Array:
            if not step:
                return first[:, None]
            return self.backup(states.reshape(-1, x.shape[1])).reshape(*states.shape[:2], -1)

        return np.asarray(self.lookahead.margins(x, act).min(axis=1) >= self.margin)

    def decide(self, x: Array, u: Array) -> Decision:
        action, feasible = u.copy(), self.recoverable(x, u)
        if (rows := ~feasible).any():
            action[rows] = self.backup(x[rows])
            feasible[rows] = self.recoverable(x[rows], action[rows])
        return Decision.of(u, action, feasible)

    def safe_set(self, x: Array) -> Array:
        return np.asarray((self.lookahead.task.margin(x) >= 0) & self.recoverable(x, self.backup(x)))


class Shielding(FilterPlugin, name="shielding"):
    """Accepts the action if the backup policy stays safe after it on every sampled model; else the backup acts."""

    backup: str = "backup"
    lookahead: PositiveInt = Field(10, description="steps simulated, the first included")
    models: PositiveInt = 20
    margin: float = Field(0.0, description="that every constraint must keep in the simulations")

    def build(self, task: Task, belief: Model, backup: Policy, rng: Rng) -> Filter:
        return Shield(Lookahead(task, belief, rng, self.models, self.lookahead), backup, self.margin)
