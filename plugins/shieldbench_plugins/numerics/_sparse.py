"""A stagewise program with its states as variables, solved by PIQP's interior-point method.

The variables are z_0, d_0, z_1, d_1, ..., and last a shortfall that relaxes all conditions at a high price.
"""

import numpy as np
import piqp
from scipy import sparse

from shieldbench import Array
from shieldbench_plugins.numerics.stagewise import LATER_ACTION_WEIGHT, STATE_WEIGHT, PlanChange, Stages

SHORTFALL_PRICE = 1e3
TOLERANCE = 1e-5
"""By how much an answer may miss the dynamics, a bound or a condition."""
MOST_ITERATIONS = 50

Blocks = tuple[Array, Array, Array]
"""The rows, (k, r), columns, (k, c), and entries, (k, r, c), of k blocks of a matrix."""


def assemble(shape: tuple[int, int], *parts: Blocks) -> sparse.csc_matrix:
    """The sparse matrix that holds these blocks."""
    triplets = []
    for rows, columns, entries in parts:
        block, row, column = entries.nonzero()
        triplets.append((entries[block, row, column], rows[block, row], columns[block, column]))
    values, all_rows, all_columns = map(np.concatenate, zip(*triplets, strict=True))
    return sparse.csc_matrix((values, (all_rows, all_columns)), shape=shape)


class SparseProgram:
    """A `PlanProgram` of one `Stages`."""

    def __init__(self, stages: Stages) -> None:
        self.stages = stages
        steps, state_size, action_size = stages.action_jacobians.shape
        indices = np.arange(steps * (action_size + state_size)).reshape(steps, -1)
        self.actions = indices[:, :action_size]
        self.states = indices[:, action_size:]
        self.size = indices.size + 1

        self.low = np.full(self.size, -np.inf)
        self.low[self.actions] = stages.low
        self.low[-1] = 0
        self.high = np.full(self.size, np.inf)
        self.high[self.actions] = stages.high
        self.gradient = np.zeros(self.size)
        self.gradient[self.actions[0]] = -stages.wanted
        self.gradient[-1] = SHORTFALL_PRICE
        self.hessian = self._hessian()
        self.dynamics = self._dynamics()
        self.conditions = self._conditions()

    def nearest(self) -> PlanChange:
        return self._solve(self.low, self.high)

    def passing(self) -> PlanChange | None:
        low = self.low.copy()
        high = self.high.copy()
        low[self.actions[0]] = high[self.actions[0]] = self.stages.wanted
        change = self._solve(low, high)
        return change if change.solved else None

    def _hessian(self) -> sparse.csc_matrix:
        steps, action_size = self.actions.shape
        weights = np.full((steps, 1, 1), LATER_ACTION_WEIGHT)
        weights[0] = 1
        slopes = self.stages.limit_slopes
        return assemble(
            (self.size, self.size),
            (self.actions, self.actions, weights * np.eye(action_size)),
            (self.states, self.states, STATE_WEIGHT * slopes.mT @ slopes),
        )

    def _dynamics(self) -> sparse.csc_matrix:
        steps, state_size = self.states.shape
        rows = np.arange(self.states.size).reshape(steps, state_size)
        return assemble(
            (rows.size, self.size),
            (rows[1:], self.states[:-1], self.stages.state_jacobians[1:]),
            (rows, self.actions, self.stages.action_jacobians),
            (rows, self.states, np.tile(-np.eye(state_size), (steps, 1, 1))),
        )

    def _conditions(self) -> sparse.csc_matrix:
        steps, limits, _ = self.stages.limit_slopes.shape
        rows = np.arange(len(self.stages.slack))
        return assemble(
            (len(rows), self.size),
            (rows[: steps * limits].reshape(steps, limits), self.states, self.stages.limit_slopes),
            (rows[None, steps * limits :], self.states[-1:], self.stages.terminal_slopes[None]),
            (rows[None], np.array([[self.size - 1]]), np.ones((1, len(rows), 1))),
        )

    def _solve(self, low: Array, high: Array) -> PlanChange:
        """An answer is judged by its residuals, whatever the solver says. One that breaks the dynamics is dropped."""
        slack = self.stages.slack
        solver = piqp.SparseSolver()
        solver.settings.max_iter = MOST_ITERATIONS
        solver.settings.eps_primal_inf = 1e-12  # the shortfall makes every program feasible
        at_rest = np.zeros(self.states.size)
        solver.setup(self.hessian, self.gradient, self.dynamics, at_rest, self.conditions, -slack, None, low, high)
        solver.solve()
        answer = np.array(solver.result.x)
        answer[-1] = 0
        errors = np.concatenate([np.abs(self.dynamics @ answer), low - answer, answer - high])
        if not errors.max() <= TOLERANCE:
            return PlanChange(np.zeros(self.actions.shape), np.zeros(self.states.shape), False)
        room = slack + self.conditions @ answer
        return PlanChange(answer[self.actions], answer[self.states], bool(room.min() >= -TOLERANCE))
