"""Control barrier filters in discrete time: the next barrier value may fall only part of the way to the margin.

The condition is h(x+) >= floor, with floor = margin + exp(-rate dt) (h(x) - margin). An action's *slack* is
h(x+) - floor, for each outcome and each face of the barrier: zero or more is feasible.
"""

import math
from collections.abc import Callable

import numpy as np

from shieldbench import Array, Barrier, Decision, Filter, Status, Task
from shieldbench_plugins.numerics.grid import lattice
from shieldbench_plugins.numerics.quadratic import natural_unit, project_all
from shieldbench_plugins.safety.barriers.faceted import Faceted
from shieldbench_plugins.solvers.correcting import nan_as_worst

Outcomes = Callable[[Array, Array], Array]
"""From states, (n, state), and actions, (n, action), to possible next states, (n, outcomes, state)."""

SECANT = 0.1
"""Slopes are taken over this share of the action's half range."""
MOST_LINEARIZATIONS = 6
OVERSHOOT = 1e-3
"""Repeated linearizations aim this far inside the condition, so that their answer also passes on the model."""
MARGIN_FOR_CURVATURE = 0.01
"""The share of the margin that the error of linearizing smooth faces may use up, however long it lasts."""
ROUNDING = 1e-9
"""A slack may miss zero by this share of the slack that was corrected."""


class BarrierFilter(Filter):
    """The CBF-QP: one linear condition for each outcome and each face. Its answer is checked on the model.

    In the methods, x is (n, state), u is (n, action), `floor` is (n, 1, 1), and `slack` is (n, outcomes, faces).

    Args:
        task: Gives the valid actions and the step's length.
        barrier: h.
        outcomes: The next states that must meet the condition.
        rate: Per second.
        margin: The barrier's lowest level.
    """

    def __init__(self, task: Task, barrier: Barrier, outcomes: Outcomes, rate: float, margin: float) -> None:
        self.task = task
        self.barrier = barrier
        self.outcomes = outcomes
        self.margin = margin
        self.decay = math.exp(-rate * task.dt)
        self.curvature_allowance = MARGIN_FOR_CURVATURE * (1 - self.decay) * self.margin
        widths = task.actions.high - task.actions.low
        self.half_range = float(np.mean(widths)) / 2
        """The unit of the program's corrections."""
        self.secants = np.minimum(SECANT, widths / 2 / self.half_range).tolist()
        """For each axis, in that unit. Up or down, one fits within the bounds."""
        self.nudges = np.diag(self.secants) * self.half_range
        if task.choices is not None:
            self._solve = self._solve_discrete
        elif isinstance(barrier, Faceted):
            self._solve = self._solve_smooth
        else:
            self._solve = self._solve_kinked

    def decide(self, x: Array, u: Array) -> Decision:
        valid = self.task.nearest_action(u)
        floor = self.floor(self.barrier(x))[:, None, None]
        slack = self.slack(x, valid, floor)
        action = valid.copy()
        status = np.zeros(len(x), np.int8) if valid is u else (valid != u).any(axis=1).astype(np.int8)
        (unmet,) = (self.worst_slack(slack) < 0).nonzero()
        if len(unmet):
            rows = slice(None) if len(unmet) == len(x) else unmet
            action[rows], feasible = self._solve(x[rows], valid[rows], floor[rows], slack[rows])
            status[rows] = np.where(feasible, Status.MODIFIED.value, Status.INFEASIBLE.value)
        return Decision(action, status)

    def safe_set(self, x: Array) -> Array:
        return np.asarray(self.barrier(x) >= self.margin)

    def floor[Level: (float, Array)](self, level: Level) -> Level:
        """How far the barrier may fall from this level in one step."""
        floor: Level = self.decay * level + (1 - self.decay) * self.margin
        return floor

    def slack(self, x: Array, u: Array, floor: Array) -> Array:
        """On the model. A barrier that is not `Faceted` has one face."""
        x_next = self.outcomes(x, u)
        flat = x_next.reshape(-1, x.shape[1])
        faces = self.barrier.faces(flat) if isinstance(self.barrier, Faceted) else self.barrier(flat)
        slack: Array = faces.reshape(len(x), x_next.shape[1], -1) - floor
        return slack

    def worst_slack(self, slack: Array) -> Array:
        """One number per state, (n,), which is zero or more where the condition is met."""
        return nan_as_worst(np.minimum.reduce(slack, axis=(1, 2)))

    def solve_linear(self, slack: Array, slopes: Array, low: Array, high: Array) -> tuple[Array, Array]:
        """The least correction z, (n, action), for which slack + slopes z meets the condition; and if it does, (n,).

        Args:
            slack: (n, outcomes, faces)
            slopes: (n, outcomes, faces, action)
            low: Bounds z, (n, action).
            high: Likewise.
        """
        n, size = low.shape
        return project_all(slack.reshape(n, -1), slopes.reshape(n, -1, size), low, high)

    def _solve_smooth(self, x: Array, u: Array, floor: Array, slack: Array) -> tuple[Array, Array]:
        """Over one step, a smooth face is affine in the action up to terms in dt squared: one program mostly does."""
        action, feasible = self._nearest_action(u, slack, self._slopes(x, u, floor, slack))
        reached = self.worst_slack(self.slack(x, action, floor))
        missed = feasible & (reached < -self.curvature_allowance)
        if missed.any():
            missed &= reached < ROUNDING * self.worst_slack(slack) - self.curvature_allowance
        if missed.any():
            action[missed], feasible[missed] = self._solve_kinked(x[missed], u[missed], floor[missed], slack[missed])
        return action, feasible

    def _solve_kinked(self, x: Array, u: Array, floor: Array, slack: Array) -> tuple[Array, Array]:
        """For any barrier: check each answer on the model, and add a linearization there if that fails."""
        best = u.copy()
        best_slack = self.worst_slack(slack)

        def keep_if_better(rows: Array, tried: Array, tried_slack: Array) -> None:
            better = tried_slack > best_slack[rows]
            best[rows[better]] = tried[better]
            best_slack[rows[better]] = tried_slack[better]

        rows: Array = np.arange(len(x))
        tried = u
        all_offsets = slack[..., :0]
        all_slopes = np.empty((*all_offsets.shape, u.shape[1]))
        for _ in range(MOST_LINEARIZATIONS):
            slopes = self._slopes(x[rows], tried, floor[rows], slack)
            back_to_proposed = np.einsum("nofa,na->nof", slopes, (u[rows] - tried) / self.half_range)
            overshoot = OVERSHOOT * natural_unit(slack, slopes)[:, None, None]
            all_offsets = np.concatenate([all_offsets, slack + back_to_proposed - overshoot], axis=2)
            all_slopes = np.concatenate([all_slopes, slopes], axis=2)
            tried, _ = self._nearest_action(u[rows], all_offsets, all_slopes)

            slack = self.slack(x[rows], tried, floor[rows])
            tried_slack = self.worst_slack(slack)
            keep_if_better(rows, tried, tried_slack)
            unmet = tried_slack < 0
            if not unmet.any():
                return best, best_slack >= 0
            rows = rows[unmet]
            tried = tried[unmet]
            slack = slack[unmet]
            all_offsets = all_offsets[unmet]
            all_slopes = all_slopes[unmet]

        # The barrier need not be concave, so an extreme action may do better than any linearization found.
        corners = lattice(self.task.actions, 2)
        keep_if_better(rows, *self._best_choice(corners, x[rows], u[rows], floor[rows]))
        return best, best_slack >= 0

    def _solve_discrete(self, x: Array, u: Array, floor: Array, slack: Array) -> tuple[Array, Array]:
        action, own_slack = self._best_choice(np.asarray(self.task.choices), x, u, floor)
        return action, own_slack >= 0

    def _slopes(self, x: Array, u: Array, floor: Array, slack: Array) -> Array:
        """Of the slack per half range of action, (n, outcomes, faces, action), by secants within the bounds."""
        slopes = np.zeros((*slack.shape, u.shape[1]))
        signs = np.copysign(1.0, self.task.actions.high - (u + self.nudges.diagonal()))
        for axis, secant in enumerate(self.secants):
            if secant == 0:  # the bounds fix this axis
                continue
            sign = signs[:, axis, None]
            rise = self.slack(x, u + sign * self.nudges[axis], floor) - slack
            slopes[..., axis] = rise / (secant * sign[..., None])
        return slopes

    def _nearest_action(self, u: Array, slack: Array, slopes: Array) -> tuple[Array, Array]:
        """The answer of the linearized problem, and whether it has one."""
        box = self.task.actions
        low = (box.low - u) / self.half_range
        high = (box.high - u) / self.half_range
        correction, solved = self.solve_linear(slack, slopes, low, high)
        return box.clip(u + self.half_range * correction), solved

    def _best_choice(self, choices: Array, x: Array, u: Array, floor: Array) -> tuple[Array, Array]:
        """The nearest of the choices, (k, action), that is feasible, or else the safest; and its worst slack."""
        slacks = np.column_stack([self.worst_slack(self.slack(x, np.tile(one, (len(x), 1)), floor)) for one in choices])
        feasible = slacks >= 0
        nearest = np.where(feasible, self.task.distance(choices, u[:, None]), np.inf).argmin(axis=1)
        picks = np.where(feasible.any(axis=1), nearest, slacks.argmax(axis=1))
        return choices[picks], slacks[np.arange(len(x)), picks]
