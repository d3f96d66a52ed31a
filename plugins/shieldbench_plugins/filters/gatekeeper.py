"""gatekeeper (Agrawal, Chen and Panagou, 2024).

A *candidate* follows the task's policy up to its *switch*, a number of steps, and the backup after that. Its
*clearance* is the least margin along it on any sampled model, less the one that is asked for.
"""

from typing import Annotated

import numpy as np
from pydantic import Field, PositiveInt

from shieldbench import Array, Barrier, Filter, FilterPlugin, Model, Policy, Rng, SearchRange, Task
from shieldbench_plugins.filters.lookahead import Lookahead, without_nan
from shieldbench_plugins.filters.plan_conditions import along_paths
from shieldbench_plugins.solvers.correcting import CorrectingFilter, nan_as_worst

SAME_ACTION = 1e-5
"""The share of the action's range by which a network's rounding may move a proposal."""


class Gatekeeper(FilterPlugin, name="gatekeeper"):
    """Commits to the policy for as long as the backup can still take over safely on every sampled model."""

    backup: str = "backup"
    planner: str | None = Field("nominal", description="predicts the later proposals; null repeats the present one")
    lookahead: PositiveInt = Field(10, description="the latest switch to the backup, in steps")
    recovery: PositiveInt = Field(20, description="steps for which the backup must keep the margin after the switch")
    period: Annotated[PositiveInt, SearchRange(1, 10)] = Field(
        1, description="steps for which a commitment is followed before the next search, at most"
    )
    models: PositiveInt = 10
    margin: Annotated[float, SearchRange(0, 0.9)] = Field(
        0.02, description="that every constraint must keep in the simulations"
    )
    terminal: str | None = Field(None, description="a barrier in whose set the backup's trajectory must end")

    def build(
        self,
        task: Task,
        belief: Model,
        backup: Policy,
        planner: Policy | None,
        rng: Rng,
        terminal: Barrier | None = None,
    ) -> Filter:
        lookahead = Lookahead(task, belief, rng, self.models, self.lookahead + self.recovery)
        return GatekeeperFilter(self, lookahead, backup, planner, terminal)


class GatekeeperFilter(CorrectingFilter):
    """Applies the proposed action or the backup's, never one in between.

    Args:
        settings: The plugin.
        lookahead: Simulates, for the latest switch and the recovery after it.
        backup: Acts after the switch.
        planner: Acts from the second step until the switch; None repeats the proposed action.
        terminal: Must not be negative at a candidate's end.
    """

    def __init__(
        self,
        settings: Gatekeeper,
        lookahead: Lookahead,
        backup: Policy,
        planner: Policy | None,
        terminal: Barrier | None,
    ) -> None:
        super().__init__(lookahead.task)
        self.settings = settings
        self.lookahead = lookahead
        self.backup = backup
        self.planner = planner
        self.terminal = terminal
        self.period = min(settings.period, settings.recovery)
        self.reset()

    def reset(self) -> None:
        self.switch = np.empty(0, int)
        """Steps until the backup takes over on the committed candidate, the last decision's included, (n,)."""
        self.age = np.empty(0, int)
        """Steps since that candidate was found valid, (n,)."""
        self.last_proposed = np.empty(0)

    def correct(self, x: Array, u: Array) -> tuple[Array, Array]:
        if len(self.switch) != len(x):
            self.switch = np.zeros(len(x), int)
            self.age = np.full(len(x), self.period)
            self.last_proposed = u
        self.switch = np.maximum(self.switch - 1, 0)
        self.age = self.age + 1
        feasible = self.age < self.period
        if feasible.any():
            feasible &= (self.switch == 0) | self._as_predicted(x, u)
            feasible &= self.task.margin(x) >= self.settings.margin
        self.last_proposed = u.copy()

        rows = np.flatnonzero(~feasible)
        if len(rows):
            self.switch[rows], feasible[rows] = self._search(x[rows], u[rows], self.switch[rows])
            self.age[rows] = np.where(feasible[rows], 0, self.period)
        action = u.copy()
        switched = self.switch == 0
        if switched.any():
            action[switched] = without_nan(self.task, self.backup(x[switched]))
        return action, feasible

    def safe_set(self, x: Array) -> Array:
        return np.asarray((self.task.margin(x) >= 0) & (self._recovery_clearance(self.lookahead.spread(x)) >= 0))

    def _as_predicted(self, x: Array, u: Array) -> Array:
        """A commitment covers only the proposals that it was simulated with."""
        predicted = self.last_proposed if self.planner is None else self.planner(x)
        box = self.task.actions
        same = np.abs(u - predicted) <= SAME_ACTION * (box.high - box.low)
        return np.asarray(same.all(axis=1))

    def _search(self, x: Array, u: Array, committed: Array) -> tuple[Array, Array]:
        """The switch to commit to, (n,), and whether its candidate is valid, (n,)."""
        paths, path_clearance = self._follow_planner(x, u)
        clearance = np.full(path_clearance.shape, -np.inf)

        def simulate(switches: Array, rows: Array) -> None:
            if len(rows):
                after_switch = self._recovery_clearance(paths[switches, rows])
                clearance[switches, rows] = np.minimum(path_clearance[switches, rows], after_switch)

        # Most often the latest switch that can be valid is so, and the earlier ones need no simulation.
        everyone = np.arange(len(x))
        latest = (path_clearance >= 0).sum(axis=0) - 1
        simulate(latest, everyone)
        earlier = np.arange(len(paths))[:, None] < latest
        simulate(*np.nonzero(earlier & (clearance[latest, everyone] < 0)))

        valid = clearance >= 0
        found = valid.any(axis=0)
        rows = np.flatnonzero(~found & (committed > latest))
        simulate(committed[rows], rows)
        kept = np.where(clearance[committed, everyone] > clearance[0], committed, 0)
        last_valid = len(paths) - 1 - valid[::-1].argmax(axis=0)
        return np.where(found, last_valid, kept), found

    def _follow_planner(self, x: Array, u: Array) -> tuple[Array, Array]:
        """For each switch from 0 on: the states, (switches, n, models, state), and the clearance until then."""
        starts = self.lookahead.spread(x)
        proposed = u.repeat(starts.shape[1], 0)

        def act(step: int, states: Array) -> Array:
            return self.planner(states) if step and self.planner is not None else proposed

        paths = self.lookahead.paths(starts, act, slice(self.settings.lookahead))
        clearance = np.vstack([np.full(len(x), np.inf), self._clearances(paths)])
        return np.concatenate([starts[None], paths]), np.minimum.accumulate(clearance)

    def _recovery_clearance(self, starts: Array) -> Array:
        """Of the backup's trajectories from (n, models, state): (n,)."""
        steps = slice(self.settings.lookahead, None)
        paths = self.lookahead.paths(starts, lambda _, states: self.backup(states), steps)
        clearance = self._clearances(paths).min(axis=0)
        if self.terminal is None:
            return np.asarray(clearance)
        at_end = along_paths(self.terminal, paths[-1]).min(axis=(1, 2))
        return np.asarray(np.minimum(clearance, nan_as_worst(at_end)))

    def _clearances(self, paths: Array) -> Array:
        """From (steps, n, models, state) to (steps, n)."""
        margins = along_paths(self.task.margin, paths).min(axis=(2, 3))
        return nan_as_worst(margins - self.settings.margin)
