"""A constrained decision process as a linear program over discounted occupancies of pairs."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from pydantic import Field

from shieldbench import Array, Learner, Log
from shieldbench_plugins.learners.finite.barrier import failing
from shieldbench_plugins.learners.finite.tables import TablePolicy
from shieldbench_plugins.tasks.finite import FiniteModel, FiniteTask


@dataclass(frozen=True)
class Occupancy(TablePolicy):
    """A policy whose weights are (1 - discount) times the discounted visits of each pair."""


@dataclass(frozen=True)
class Program:
    """Maximise reward . z over z >= 0, with cost . z <= budget and flow z = inflow. z has an entry per pair."""

    reward: Array
    cost: Array
    flow: Array
    inflow: Array

    @classmethod
    def of(cls, task: FiniteTask, kernel: Array, discount: float) -> Self:
        """A crashed cell keeps its visitor, who violates and earns the crash reward for ever, as in evaluation."""
        cells, choices = task.shape
        crashed = task.crashed(task.cells)
        kernel = np.where(crashed[:, None, None], np.eye(cells)[:, None], kernel)
        states, actions, following = np.nonzero(kernel)
        rewards = np.zeros(kernel.shape)
        rewards[kernel > 0] = task.reward(task.cells[states], task.choices[actions], task.cells[following])
        if crashed.any():
            rewards[crashed] = task.crash_reward
        flow = np.eye(cells).repeat(choices, axis=1) - discount * kernel.reshape(-1, cells).T
        reward, cost = (kernel * rewards).sum(axis=-1), kernel @ failing(task)
        return cls(reward.ravel(), cost.ravel(), flow, (1 - discount) * task.start_chances)

    @cached_property
    def rows(self) -> Array:
        """Of all constraints, with the budget's last."""
        return np.vstack([self.flow, self.cost])

    def evaluate(self, policy: TablePolicy) -> dict[str, float]:
        """What the policy truly earns and spends, from the occupancy that it induces."""
        chances = policy.chances
        visits = np.linalg.solve((self.flow.reshape(-1, *chances.shape) * chances).sum(axis=-1), self.inflow)
        occupancy = (visits[:, None] * chances).ravel()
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
        effects = np.column_stack([owners, program.reward, program.flow.T]).round(12)
        _, alike, counts = np.unique(effects, axis=0, return_inverse=True, return_counts=True)
        policy = Occupancy(task, (np.bincount(alike, solution.x.clip(0)) / counts)[alike].reshape(task.shape))
        log.note(**program.evaluate(policy), multiplier=abs(solution["ineqlin"].marginals[0]))
        return policy
