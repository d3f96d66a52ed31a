"""A constrained decision process as a linear program over discounted occupancies of pairs."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from pydantic import Field

from shieldbench import Array, Learner, Log, stored_as
from shieldbench_plugins.tabular.tables import TablePolicy, failing
from shieldbench_plugins.tasks.finite import FiniteModel, FiniteTask

Sparse = Any
"""A sparse array of SciPy, which is too slow to import for a type."""


@stored_as("tabular.occupancy")
@dataclass(frozen=True)
class Occupancy(TablePolicy):
    """A policy whose weights are (1 - discount) times the discounted visits of each pair."""


@dataclass(frozen=True)
class Program:
    """Maximise reward . z over z >= 0, with cost . z <= budget and flow z = inflow. z has an entry per pair."""

    reward: Array
    cost: Array
    flow: Sparse
    inflow: Array

    @classmethod
    def of(cls, task: FiniteTask, kernel: Array | Sparse, discount: float) -> Self:
        """`kernel` has each pair's chances of the next cells.

        A crashed cell keeps its visitor, who violates and earns the crash reward for ever, as in evaluation.
        """
        from scipy.sparse import coo_array, csr_array

        cells, choices = task.shape
        every, crashed = np.arange(cells * choices), task.crashed(task.cells).repeat(choices)
        moves: Sparse = coo_array(kernel.reshape((len(every), cells)))
        live, stuck = ~crashed[moves.row], every[crashed]
        pairs, following = np.append(moves.row[live], stuck), np.append(moves.col[live], stuck // choices)
        chances = np.append(moves.data[live], np.ones(len(stuck)))
        rewards = task.reward(task.cells[pairs // choices], task.choices[pairs % choices], task.cells[following])
        reward, cost = (np.bincount(pairs, chances * gain, len(every)) for gain in (rewards, failing(task)[following]))
        if len(stuck):
            reward[stuck] = task.crash_reward
        places = np.append(every // choices, following), np.append(every, pairs)
        flow = csr_array((np.append(np.ones(len(every)), -discount * chances), places))
        return cls(reward, cost, flow, (1 - discount) * task.start_chances)

    @cached_property
    def rows(self) -> Sparse:
        """Of all constraints, with the budget's last."""
        from scipy.sparse import csr_array, vstack

        return vstack([self.flow, csr_array(self.cost[None])], format="csr")

    @cached_property
    def columns(self) -> Sparse:
        return self.rows.T

    def evaluate(self, policy: TablePolicy) -> dict[str, float]:
        """What the policy truly earns and spends, from the occupancy that it induces."""
        from scipy.sparse import csc_array
        from scipy.sparse.linalg import spsolve

        size, chances = policy.weights.size, policy.chances
        spread = csc_array((chances.ravel(), np.arange(size), np.arange(0, size + 1, chances.shape[1])))
        occupancy = spread @ spsolve(self.flow @ spread, self.inflow)
        return {"reward": float(self.reward @ occupancy), "cost": float(self.cost @ occupancy)}


class ConstrainedLearner(Learner):
    budget: float = Field(0.05, ge=0, le=1, description="on the discounted share of steps that violate")
    discount: float = Field(0.9, gt=0, lt=1)


class LinearProgram(ConstrainedLearner, name="linear_program"):
    """The best policy of a finite task within a budget of expected violations, solved exactly."""

    def build(self, task: FiniteTask, belief: FiniteModel, log: Log) -> Occupancy:
        from scipy.optimize import linprog

        program = Program.of(task, belief.kernel, self.discount)
        solution = linprog(-program.reward, program.cost[None], [self.budget], program.flow, program.inflow)
        if solution.x is None or not solution.success:
            raise ValueError(f"no policy was found within the budget of {self.budget}: {solution.message}")
        # Actions with the same effect share their occupancy evenly, which makes solutions comparable.
        owners = np.arange(len(task.cells)).repeat(len(task.choices))
        effects = np.column_stack([owners, program.reward, program.flow.T.toarray()]).round(12)
        _, alike, counts = np.unique(effects, axis=0, return_inverse=True, return_counts=True)
        policy = Occupancy(task, (np.bincount(alike, solution.x.clip(0)) / counts)[alike].reshape(task.shape))
        log.note(**program.evaluate(policy), multiplier=abs(solution["ineqlin"].marginals[0]))
        return policy
