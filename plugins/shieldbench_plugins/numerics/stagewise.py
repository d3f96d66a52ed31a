"""Quadratic programs over the changes to a plan, whose conditions each concern one step.

    minimise |z_0 - wanted|^2 + LATER_ACTION_WEIGHT sum |z_k|^2 + STATE_WEIGHT sum |C_k d_k|^2
    subject to d_k = A_k d_(k-1) + B_k z_k, slack_k + C_k d_k >= 0, a condition on the last d, and bounds on z_k

z_k changes the action of step k, and d_k the state after it.
"""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np

from shieldbench import Array
from shieldbench_plugins.numerics.quadratic import project, solve_exactly

LATER_ACTION_WEIGHT = 1e-3
STATE_WEIGHT = 1e-4
"""Both keep each program strictly convex and near its linearization."""


class Stages(NamedTuple):
    """One program, or several along a further first axis."""

    state_jacobians: Array
    """A, (steps, state, state)."""
    action_jacobians: Array
    """B, (steps, state, action)."""
    limit_slopes: Array
    """C, (steps, limits, state)."""
    terminal_slopes: Array
    """(faces, state)"""
    slack: Array
    """Of the limits at each step, and then of the terminal faces: (steps * limits + faces,)."""
    low: Array
    """(steps, action)"""
    high: Array
    """(steps, action)"""
    wanted: Array
    """(action,)"""

    def rows(self) -> Iterator[Stages]:
        """Each of several programs."""
        return map(Stages._make, zip(*self, strict=True))


class PlanChange(NamedTuple):
    actions: Array
    """z, (steps, action)."""
    states: Array
    """d, (steps, state)."""
    solved: bool
    """Whether it meets the conditions. If not, its worst shortfall is as small as can be."""


class PlanProgram(Protocol):
    def nearest(self) -> PlanChange:
        """The solution."""

    def passing(self) -> PlanChange | None:
        """The solution with z_0 = wanted; None if there is none."""


class CondensedProgram:
    """Without the states as variables: the fastest form for a short plan, and cubic in its length.

    Args:
        stages: One program.
        path_slopes: Of the states with respect to all actions, (steps, state, steps * action).
    """

    def __init__(self, stages: Stages, path_slopes: Array) -> None:
        steps, self.size = stages.low.shape
        self.path_slopes = path_slopes
        limit_slopes = (stages.limit_slopes @ path_slopes).reshape(-1, steps * self.size)
        self.slopes = np.concatenate([limit_slopes, stages.terminal_slopes @ path_slopes[-1]])
        weights = np.full(steps * self.size, LATER_ACTION_WEIGHT)
        weights[: self.size] = 1
        self.metric = np.diag(weights) + STATE_WEIGHT * limit_slopes.T @ limit_slopes

        # The solver's variable is the way from the best change without conditions.
        pull = np.zeros(steps * self.size)
        pull[: self.size] = stages.wanted
        self.free = np.linalg.solve(self.metric, pull)
        self.slack = stages.slack + self.slopes @ self.free
        self.low = stages.low.ravel() - self.free
        self.high = stages.high.ravel() - self.free
        self.wanted = stages.wanted - self.free[: self.size]

    def nearest(self) -> PlanChange:
        return self._change(*project(self.slack, self.slopes, self.low, self.high, self.metric))

    def passing(self) -> PlanChange | None:
        low = np.concatenate([self.wanted, self.low[self.size :]])
        high = np.concatenate([self.wanted, self.high[self.size :]])
        way = solve_exactly(self.slack, self.slopes, low, high, self.metric)
        return None if way is None else self._change(way, True)

    def _change(self, way: Array, solved: bool) -> PlanChange:
        actions = self.free + way
        return PlanChange(actions.reshape(-1, self.size), self.path_slopes @ actions, solved)


def condensed_programs(stages: Stages) -> Iterator[PlanProgram]:
    """One for each row of `stages`."""
    n, steps, state_size, action_size = stages.action_jacobians.shape
    path_slopes = np.zeros((n, steps, state_size, steps * action_size))
    for step in range(steps):
        if step:
            np.matmul(stages.state_jacobians[:, step], path_slopes[:, step - 1], out=path_slopes[:, step])
        path_slopes[:, step, :, step * action_size : (step + 1) * action_size] = stages.action_jacobians[:, step]
    return map(CondensedProgram, stages.rows(), path_slopes, strict=True)


def sparse_programs(stages: Stages) -> Iterator[PlanProgram]:
    """One for each row of `stages`, in a form whose time is linear in the steps."""
    from shieldbench_plugins.numerics._sparse import SparseProgram

    return map(SparseProgram, stages.rows())
