"""Control barrier filters in discrete time: the next barrier value may fall only part of the way to the margin."""

import math
from collections.abc import Callable

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat

from shieldbench import Array, Barrier, Decision, Filter, FilterPlugin, Model, Status
from shieldbench_plugins.numerics.grid import lattice
from shieldbench_plugins.numerics.quadratic import project_all
from shieldbench_plugins.safety.barriers.faceted import Faceted
from shieldbench_plugins.safety.reachability.solver import Game
from shieldbench_plugins.tasks.affine import ControlAffine, physics_of

Outcomes = Callable[[Array, Array], Array]
"""From states and actions to possible next states, (n, outcomes, state)."""

SECANT = 0.1
"""Slopes are taken over this share of the action's half range."""
MOST_LINEARISATIONS, KINK_OVERSHOOT = 6, 1e-3


class BarrierPlugin(FilterPlugin):
    barrier: str = "barrier"
    rate: PositiveFloat = Field(10.0, description="alpha, per second: how fast the barrier may approach the margin")
    margin: NonNegativeFloat = Field(0.05, description="the barrier's lowest level; absorbs noise and model error")


class BarrierFilter(Filter):
    """The CBF-QP: one linear condition for each outcome and each face of the barrier."""

    def __init__(self, settings: BarrierPlugin, task: ControlAffine, barrier: Barrier, outcomes: Outcomes) -> None:
        self.task, self.barrier, self.outcomes, self.margin = task, barrier, outcomes, settings.margin
        self.kept = math.exp(-settings.rate * task.dt)
        self.unit = float(np.mean(task.actions.high - task.actions.low)) / 2
        self.nudges = SECANT * self.unit * np.eye(task.actions.size)
        continuous = self._smooth if isinstance(barrier, Faceted) else self._kinked
        self._solve = continuous if task.choices is None else self._discrete

    def safe_set(self, x: Array) -> Array:
        return np.asarray(self.barrier(x) >= self.margin)

    def faces(self, x: Array, u: Array) -> Array:
        """(n, outcomes, faces) after the step. A barrier that is not `Faceted` has one face."""
        following = self.outcomes(x, u)
        flat = following.reshape(-1, x.shape[1])
        values = self.barrier.faces(flat) if isinstance(self.barrier, Faceted) else self.barrier(flat)
        return values.reshape(len(x), following.shape[1], -1)

    def excess(self, slack: Array) -> Array:
        """Non-negative where the slacks (n, outcomes, faces) meet the condition."""
        return np.minimum.reduce(slack, axis=(1, 2))  # type: ignore[no-any-return]

    def correct(self, slack: Array, slopes: Array, low: Array, high: Array) -> tuple[Array, Array]:
        return project_all(slack.reshape(len(low), -1), slopes.reshape(len(low), -1, low.shape[1]), low, high)

    def decide(self, x: Array, u: Array) -> Decision:
        floor = (self.kept * self.barrier(x) + (1 - self.kept) * self.margin)[:, None, None]
        slack = self.faces(x, u) - floor
        action, status = u.copy(), np.zeros(len(x), np.int8)
        if count := len(unmet := (~(self.excess(slack) >= 0)).nonzero()[0]):
            rows = slice(None) if count == len(x) else unmet
            action[rows], feasible = self._solve(x[rows], u[rows], floor[rows], slack[rows])
            status[rows] = np.where(feasible, Status.MODIFIED.value, Status.INFEASIBLE.value)
        return Decision(action, status)

    def _slopes(self, x: Array, u: Array, floor: Array, slack: Array) -> Array:
        slopes = np.empty((*slack.shape, u.shape[1]))
        for axis, nudge in enumerate(self.nudges):
            slopes[..., axis] = (self.faces(x, u + nudge) - floor - slack) / SECANT
        return slopes

    def _nearest(self, u: Array, slack: Array, slopes: Array) -> tuple[Array, Array]:
        box = self.task.actions
        correction, feasible = self.correct(slack, slopes, (box.low - u) / self.unit, (box.high - u) / self.unit)
        return box.clip(u + self.unit * correction), feasible

    def _smooth(self, x: Array, u: Array, floor: Array, slack: Array) -> tuple[Array, Array]:
        """Over one step, a smooth face is affine in the action up to terms in dt squared."""
        return self._nearest(u, slack, self._slopes(x, u, floor, slack))

    def _kinked(self, x: Array, u: Array, floor: Array, slack: Array) -> tuple[Array, Array]:
        """Any other barrier may have kinks: check each answer on it, and add a linearisation there if that fails."""
        best, excess, tried = u.copy(), self.excess(slack), u
        rows: Array = np.arange(len(x))
        slacks, slopes = slack[..., :0], np.empty((*slack.shape[:2], 0, u.shape[1]))
        for _ in range(MOST_LINEARISATIONS):
            slope = self._slopes(x[rows], tried, floor[rows], slack)
            slack = slack + np.einsum("nofa,na->nof", slope, (u[rows] - tried) / self.unit) - KINK_OVERSHOOT
            slacks, slopes = np.concatenate([slacks, slack], axis=2), np.concatenate([slopes, slope], axis=2)
            tried = self._nearest(u[rows], slacks, slopes)[0]
            found = self.excess(slack := self.faces(x[rows], tried) - floor[rows])
            better, unmet = found > excess[rows], found < 0
            best[rows[better]], excess[rows[better]] = tried[better], found[better]
            if not unmet.any():
                return best, excess >= 0
            rows, tried, slack = rows[unmet], tried[unmet], slack[unmet]
            slacks, slopes = slacks[unmet], slopes[unmet]
        # The barrier need not be concave, so an extreme action may do better than any linearisation found.
        extreme, found = self._among(lattice(self.task.actions, 2), x[rows], u[rows], floor[rows])
        better = found > excess[rows]
        best[rows[better]], excess[rows[better]] = extreme[better], found[better]
        return best, excess >= 0

    def _discrete(self, x: Array, u: Array, floor: Array, slack: Array) -> tuple[Array, Array]:
        action, excess = self._among(np.asarray(self.task.choices), x, u, floor)
        return action, excess >= 0

    def _among(self, choices: Array, x: Array, u: Array, floor: Array) -> tuple[Array, Array]:
        """The nearest choice that meets the condition, or else the one that comes closest; and its excess."""
        excess = np.column_stack([self.excess(self.faces(x, np.tile(one, (len(x), 1))) - floor) for one in choices])
        nearest = np.where(excess >= 0, self.task.distance(choices, u[:, None]), np.inf).argmin(axis=1)
        picks = np.where((excess >= 0).any(axis=1), nearest, excess.argmax(axis=1))
        return choices[picks], excess[np.arange(len(x)), picks]


class CbfQp(BarrierPlugin, name="cbf_qp"):
    """The nearest action within the bounds that meets the barrier condition on the belief's mean."""

    def check_belief(self, belief: Model) -> None:
        physics_of(belief)

    def build(self, task: ControlAffine, belief: Model, barrier: Barrier) -> Filter:
        if not task.disturbances.size:
            return BarrierFilter(self, task, barrier, lambda x, u: belief.step(x, u)[:, None])
        game = Game(task, physics_of(belief), lattice(task.actions, 2), lattice(task.disturbances, 3))

        def against_the_adversary(x: Array, u: Array) -> Array:
            belief.count(len(x) * len(game.disturbances))
            return game.step(x, u)

        return BarrierFilter(self, task, barrier, against_the_adversary)
