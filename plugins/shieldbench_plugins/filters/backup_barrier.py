"""The backup control barrier function (Chen, Jankovic, Santillo and Ames, 2021), in discrete time.

An action's *values* are the limits' faces after each step, when the backup takes over after it, and then the terminal
barrier, if there is one. Each has a *floor*, under which it may fall on no sampled model.
"""

from typing import Annotated

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from shieldbench import Array, Barrier, Filter, FilterPlugin, Model, Policy, Rng, SearchRange, Task
from shieldbench_plugins.filters.lookahead import DIVERGED, Lookahead, without_nan
from shieldbench_plugins.filters.plan_conditions import along_paths, limits_of
from shieldbench_plugins.numerics.differences import forward_differences
from shieldbench_plugins.numerics.quadratic import project_all
from shieldbench_plugins.solvers.correcting import CorrectingFilter, blend

OVERSHOOT = 2e-4
"""Programs aim this far above the floors, so that their actions also pass on the nonlinear models."""
SHARES = (0.1, 0.3, 0.6)
"""Of the way to the backup's action, tried in turn where the programs found no action."""


class BackupCbf(FilterPlugin, name="backup_cbf"):
    """The nearest action that lets the least margin along the backup's trajectory decay no faster than a rate."""

    backup: str = "backup"
    lookahead: PositiveInt = Field(20, description="steps simulated, the first included")
    models: PositiveInt = Field(10, description="the condition must hold on each")
    rate: Annotated[PositiveFloat, SearchRange(0.5, 50, log=True)] = Field(
        10.0, description="per second, at which the barrier may approach the margin"
    )
    margin: Annotated[float, SearchRange(0, 0.9)] = Field(
        0.02, description="that every constraint must keep in the simulations"
    )
    terminal: str | None = Field(None, description="a barrier in whose set the backup's trajectory must end")
    iterations: PositiveInt = Field(3, description="linearisations per decision, at most")

    def build(self, task: Task, belief: Model, backup: Policy, rng: Rng, terminal: Barrier | None = None) -> Filter:
        return BackupBarrierFilter(self, Lookahead(task, belief, rng, self.models, self.lookahead), backup, terminal)


class BackupBarrierFilter(CorrectingFilter):
    """Calls an action feasible only after simulating it on every model.

    Args:
        settings: The plugin.
        lookahead: Simulates.
        backup: Acts after the first step.
        terminal: Must not be negative after the last step.
    """

    def __init__(self, settings: BackupCbf, lookahead: Lookahead, backup: Policy, terminal: Barrier | None) -> None:
        super().__init__(lookahead.task)
        self.settings = settings
        self.lookahead = lookahead
        self.backup = backup
        self.terminal = terminal
        self.limits = limits_of(self.task)
        self.decay = np.exp(-settings.rate * self.task.dt)

    def correct(self, x: Array, u: Array) -> tuple[Array, Array]:
        action = u.copy()
        values = self._values(x, u)
        present = self.limits.faces(x)
        # The barrier is at most the present margin, so far from the limits it need not be simulated.
        feasible = self._least_slack(values, self._floors(present)) >= 0
        rows = np.flatnonzero(~feasible)
        if len(rows):
            action[rows], feasible[rows] = self._correct_near_limits(x[rows], u[rows], values[rows], present[rows])
        return action, feasible

    def safe_set(self, x: Array) -> Array:
        at_margin = np.full_like(self.limits.faces(x), self.settings.margin)
        recovers = self._least_slack(self._values(x, self.backup(x)), self._floors(at_margin)) >= 0
        return np.asarray(recovers & (self.task.margin(x) >= 0))

    def _values(self, x: Array, u: Array, models: Array | None = None) -> Array:
        """Of the actions u, (n, action), in x, (n, state): (n, models, values). `models` is as in `Lookahead.paths`."""
        starts = self.lookahead.spread(x) if models is None else x[:, None].repeat(models.shape[1], axis=1)
        first = u.repeat(starts.shape[1], 0)
        paths = self.lookahead.paths(
            starts, lambda step, states: self.backup(states) if step else first, slice(None), models
        )
        faces = along_paths(self.limits.faces, paths)
        values = faces.transpose(1, 2, 0, 3).reshape(*starts.shape[:2], -1)
        if self.terminal is not None:
            values = np.concatenate([values, along_paths(self.terminal, paths[-1])], axis=2)
        return np.asarray(np.nan_to_num(values, nan=DIVERGED))

    def _floors(self, barrier: Array) -> Array:
        """From the barrier of each face, (n, faces), to the floors, (n, values)."""
        margin = self.settings.margin
        # A floor that followed a failing backup below zero would call a violation feasible.
        floor = np.maximum(margin + self.decay * (barrier - margin), min(0, margin))
        floors = np.tile(floor, self.settings.lookahead)
        return floors if self.terminal is None else np.column_stack([floors, np.zeros(len(floors))])

    @staticmethod
    def _least_slack(values: Array, floors: Array) -> Array:
        return np.asarray((values - floors[:, None]).min(axis=(1, 2)))

    def _barrier(self, present: Array, backup_values: Array) -> Array:
        """The least value of each face, (n, faces), from now until a step before the end, on the worst model."""
        n, faces = present.shape
        steps = self.settings.lookahead - 1
        later = backup_values[..., : steps * faces].min(axis=1).reshape(n, steps, faces)
        return np.asarray(np.minimum(present, later.min(axis=1, initial=np.inf)))

    def _correct_near_limits(self, x: Array, u: Array, values: Array, present: Array) -> tuple[Array, Array]:
        backup = without_nan(self.task, self.backup(x))
        backup_values = self._values(x, backup)
        floors = self._floors(self._barrier(present, backup_values))
        action = u.copy()
        slack = self._least_slack(values, floors)
        rows = np.flatnonzero(slack < 0)
        if len(rows) and self.task.choices is not None:
            action[rows], slack[rows] = self._best_choice(x[rows], u[rows], floors[rows], self.task.choices)
        elif len(rows):
            action[rows], slack[rows] = self._project(x[rows], u[rows], values[rows], floors[rows])

        backup_slack = self._least_slack(backup_values, floors)
        for share in SHARES:
            rows = np.flatnonzero((slack < 0) & (backup_slack >= 0))
            if len(rows):
                tried = blend(self.task, action[rows], backup[rows], share)
                tried_slack = self._least_slack(self._values(x[rows], tried), floors[rows])
                passes = tried_slack >= 0
                action[rows[passes]] = tried[passes]
                slack[rows[passes]] = tried_slack[passes]
        falls_back = ~(slack >= 0) & ~(slack > backup_slack)
        action[falls_back] = backup[falls_back]
        slack[falls_back] = backup_slack[falls_back]
        return action, slack >= 0

    def _best_choice(self, x: Array, u: Array, floors: Array, choices: Array) -> tuple[Array, Array]:
        """The nearest of finitely many actions that passes, or else the one that comes closest; and its slack."""
        n = len(x)
        k = len(choices)
        values = self._values(x.repeat(k, 0), np.tile(choices, (n, 1)))
        slack = self._least_slack(values, floors.repeat(k, 0)).reshape(n, k)
        distances = np.where(slack >= 0, self.task.distance(choices, u[:, None]), np.inf)
        best = np.where(slack.max(axis=1) >= 0, distances.argmin(axis=1), slack.argmax(axis=1))
        return choices[best], slack[np.arange(n), best]

    def _project(self, x: Array, u: Array, values: Array, floors: Array) -> tuple[Array, Array]:
        """The best action of a few quadratic programs, and its least slack.

        Each program keeps the conditions of those before it, since a margin that is the least of many distances shows
        only one of them at a time.
        """
        box = self.task.actions
        half_range = np.mean(box.high - box.low) / 2
        best = u.copy()
        best_slack = self._least_slack(values, floors)
        rows = np.arange(len(x))
        tried = u
        offsets = np.empty((len(x), 0))
        slopes = np.empty((len(x), 0, box.size))
        for _ in range(self.settings.iterations):
            slack = values - floors[rows, None]
            new_slopes = self._slopes(x[rows], tried, worst_model=slack.min(axis=2).argmin(axis=1))
            new_offsets = slack.min(axis=1) - OVERSHOOT + np.matvec(new_slopes, u[rows] - tried)
            offsets = np.concatenate([offsets, new_offsets], axis=1)
            slopes = np.concatenate([slopes, half_range * new_slopes], axis=1)
            low = (box.low - u[rows]) / half_range
            high = (box.high - u[rows]) / half_range
            change, solved = project_all(np.nan_to_num(offsets, nan=DIVERGED), slopes, low, high)

            tried = box.clip(u[rows] + half_range * change)
            values = self._values(x[rows], tried)
            tried_slack = self._least_slack(values, floors[rows])
            better = tried_slack > best_slack[rows]
            best[rows[better]] = tried[better]
            best_slack[rows[better]] = tried_slack[better]
            goes_on = solved & (tried_slack < 0)
            if not goes_on.any():
                break
            parts: list[Array] = [rows, tried, values, offsets, slopes]
            rows, tried, values, offsets, slopes = (part[goes_on] for part in parts)
        return best, best_slack

    def _slopes(self, x: Array, u: Array, worst_model: Array) -> Array:
        """Of the values with respect to the action, (n, values, action), on one model for each row."""
        size = u.shape[1]
        states = x.repeat(1 + size, 0)
        models = worst_model.repeat(1 + size)[:, None]
        _, slopes = forward_differences(
            lambda actions: self._values(states, actions, models)[:, 0], u, np.arange(size), self.task.actions.high
        )
        return slopes
