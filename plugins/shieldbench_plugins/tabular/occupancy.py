"""A constrained decision process as a linear program over discounted occupancies of pairs."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from pydantic import Field

from shieldbench import Array, Learner, Log, stored_as
from shieldbench_plugins.tabular.tables import TablePolicy, failing
from shieldbench_plugins.tasks.finite import FiniteModel, FiniteTask

type Sparse = Any
"""A sparse array of SciPy, which is too slow to import for a type."""


@stored_as("tabular.occupancy")
@dataclass(frozen=True)
class Occupancy(TablePolicy):
    """A policy whose weights are (1 - discount) times the discounted visits of each pair."""


@dataclass(frozen=True)
class OccupancyProgram:
    """Maximise reward . z over z >= 0, with cost . z <= budget and flow z = inflow. z has an entry per pair."""

    reward: Array
    """Expected after each pair, (pairs,)."""
    cost: Array
    """The chance that the next cell violates a constraint, (pairs,)."""
    flow: Sparse
    """What leaves each cell, less the discounted arrivals, (cells, pairs)."""
    inflow: Array
    """(1 - discount) times the chance of starting in each cell, (cells,)."""

    @classmethod
    def of(cls, task: FiniteTask, kernel: Array | Sparse, discount: float) -> Self:
        """`kernel` has each pair's chances of the next cells, (cells, actions, cells) or (pairs, cells).

        A crashed cell keeps its visitor, who violates and earns the crash reward for ever, as in evaluation.
        """
        from scipy.sparse import coo_array, csr_array

        cells, choices = task.shape
        all_pairs = np.arange(cells * choices)
        crashed = task.crashed(task.cells).repeat(choices)
        crashed_pairs = all_pairs[crashed]
        entries: Sparse = coo_array(kernel.reshape((len(all_pairs), cells)))
        live = ~crashed[entries.row]

        # One item for each transition that can happen.
        pairs = np.append(entries.row[live], crashed_pairs)
        next_cells = np.append(entries.col[live], crashed_pairs // choices)
        chances = np.append(entries.data[live], np.ones(len(crashed_pairs)))
        rewards = task.reward(task.cells[pairs // choices], task.choices[pairs % choices], task.cells[next_cells])

        reward = np.bincount(pairs, chances * rewards, len(all_pairs))
        cost = np.bincount(pairs, chances * failing(task)[next_cells], len(all_pairs))
        if len(crashed_pairs):
            reward[crashed_pairs] = task.crash_reward
        flow_rows = np.append(all_pairs // choices, next_cells)
        flow_columns = np.append(all_pairs, pairs)
        flow_values = np.append(np.ones(len(all_pairs)), -discount * chances)
        flow = csr_array((flow_values, (flow_rows, flow_columns)))
        return cls(reward, cost, flow, (1 - discount) * task.start_chances)

    @cached_property
    def rows(self) -> Sparse:
        """Of all constraints, with the budget's last, (cells + 1, pairs)."""
        from scipy.sparse import csr_array, vstack

        return vstack([self.flow, csr_array(self.cost[None])], format="csr")

    @cached_property
    def columns(self) -> Sparse:
        """The transpose of `rows`."""
        return self.rows.T

    def evaluate(self, policy: TablePolicy) -> dict[str, float]:
        """What the policy truly earns and spends, from the occupancy that it induces."""
        from scipy.sparse import csc_array
        from scipy.sparse.linalg import spsolve

        chances = policy.chances
        column_starts = np.arange(0, chances.size + 1, chances.shape[1])
        cells_to_pairs = csc_array((chances.ravel(), np.arange(chances.size), column_starts))
        occupancy = cells_to_pairs @ spsolve(self.flow @ cells_to_pairs, self.inflow)
        return {"reward": float(self.reward @ occupancy), "cost": float(self.cost @ occupancy)}


class ConstrainedLearner(Learner):
    """Solves an `OccupancyProgram`."""

    budget: float = Field(0.05, ge=0, le=1, description="on the discounted share of steps that violate")
    discount: float = Field(0.9, gt=0, lt=1)


class LinearProgram(ConstrainedLearner, name="linear_program"):
    """The best policy of a finite task within a budget of expected violations, solved exactly."""

    def build(self, task: FiniteTask, belief: FiniteModel, log: Log) -> Occupancy:
        from scipy.optimize import linprog

        program = OccupancyProgram.of(task, belief.kernel, self.discount)
        solution = linprog(-program.reward, program.cost[None], [self.budget], program.flow, program.inflow)
        if solution.x is None or not solution.success:
            raise ValueError(f"no policy was found within the budget of {self.budget}: {solution.message}")
        # Actions with the same effect share their occupancy evenly, which makes solutions comparable.
        cell_of_pair = np.arange(len(task.cells)).repeat(len(task.choices))
        effects = np.column_stack([cell_of_pair, program.reward, program.flow.T.toarray()]).round(12)
        _, group, group_sizes = np.unique(effects, axis=0, return_inverse=True, return_counts=True)
        group_means = np.bincount(group, solution.x.clip(0)) / group_sizes
        policy = Occupancy(task, group_means[group].reshape(task.shape))
        log.note(**program.evaluate(policy), multiplier=abs(solution["ineqlin"].marginals[0]))
        return policy
