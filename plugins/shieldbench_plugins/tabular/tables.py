"""Products that are tables over a finite task's states and actions."""

from dataclasses import dataclass

import numpy as np

from shieldbench import Array, Barrier, Policy, SafetyCritic, stored_as
from shieldbench_plugins.policies.visits import fails
from shieldbench_plugins.tasks.finite import FiniteTask


def failing(task: FiniteTask) -> Array:
    """Which of the task's cells violate a constraint or have crashed, (cells,)."""
    return fails(task, task.cells)


@stored_as("tabular.policy")
@dataclass(frozen=True)
class TablePolicy(Policy):
    """Picks actions in proportion to `weights`, (cells, actions); uniformly where a cell has none."""

    task: FiniteTask
    weights: Array

    @property
    def chances(self) -> Array:
        """Of each action in each cell, (cells, actions)."""
        weights = np.where(self.weights.any(axis=1, keepdims=True), self.weights, 1.0)
        return np.asarray(weights / weights.sum(axis=1, keepdims=True))

    def __call__(self, x: Array) -> Array:
        """The likeliest action."""
        weights = self.weights[self.task.index(x)]
        return np.asarray(self.task.choices[weights.argmax(axis=1)])

    def act(self, x: Array, chance: Array) -> Array:
        cumulative = self.chances[self.task.index(x)].cumsum(axis=1)
        indices = (cumulative <= chance[:, None] * cumulative[:, -1:]).sum(axis=1)
        return np.asarray(self.task.choices[indices])


@stored_as("tabular.safe_pairs")
@dataclass(frozen=True)
class SafePairs(SafetyCritic):
    """The hard barrier B, given as 1 where it is 0 and as -1 where it is minus infinity."""

    task: FiniteTask
    safe: Array
    """Booleans, (cells, actions)."""

    def __call__(self, x: Array, u: Array) -> Array:
        return np.where(self.safe[self.task.index(x), self.task.action_index(u)], 1.0, -1.0)


@stored_as("tabular.safe_states")
@dataclass(frozen=True)
class SafeStates(Barrier):
    """The states that have a safe action."""

    pairs: SafePairs

    def __call__(self, x: Array) -> Array:
        return np.where(self.pairs.safe[self.pairs.task.index(x)].any(axis=1), 1.0, -1.0)
