"""Gradient descent-ascent on the Lagrangian of the occupancy program, with dissipation."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from shieldbench import Array, Log, Model, Rng, Unsupported
from shieldbench_plugins.tabular.counts import Counts
from shieldbench_plugins.tabular.occupancy import ConstrainedLearner, Occupancy, Program
from shieldbench_plugins.tasks.finite import FiniteModel, FiniteTask

STEPS_PER_BATCH, CURVE_POINTS, TOLERANCE = 20, 400, 1e-3
FLOOR = 0.01
"""Keeps the step size of unvisited pairs above zero."""


@dataclass
class Twinned:
    """A variable z with its twin z'. The pull between them is the friction that stops the orbits."""

    value: Array
    twin: Array

    @classmethod
    def at(cls, value: Array) -> Self:
        return cls(value, value.copy())

    def move(self, step: Array, rho: float) -> None:
        pull = rho * (self.value - self.twin)
        self.value, self.twin = self.value + step - pull, self.twin + pull


class StepSizes:
    """Under these the constraints have norm one and stand at right angles. They move no saddle point."""

    def __init__(self, occupancy: Array, program: Program) -> None:
        from scipy.sparse import eye_array
        from scipy.sparse.linalg import splu

        self.pairs, size = occupancy + FLOOR / len(occupancy), program.rows.shape[0]
        weighted = program.rows.copy()
        weighted.data *= self.pairs[weighted.indices]
        self.prices = splu((weighted @ program.columns + 1e-12 * eye_array(size, format="csr")).T).solve
        self.of_budget: Array = self.prices(np.eye(1, size, size - 1)[0])

    def project(self, prices: Array) -> Array:
        """The nearest prices whose last, that of the budget, is not negative."""
        return np.asarray(prices - min(prices[-1], 0) * self.of_budget / self.of_budget[-1])


class DescentAscent(ConstrainedLearner, name="descent_ascent"):
    """Constrained RL on a finite task by dissipative gradient descent-ascent; the product is the last iterate."""

    steps: PositiveInt = 20_000
    rate: float = Field(0.5, gt=0, le=1, description="step size, for constraints scaled to norm one")
    rho: float = Field(0.5, ge=0, le=0.5, description="dissipation; 0 is plain descent-ascent")
    balance: PositiveFloat = Field(0.05, description="multiplies the multipliers' step and divides the occupancy's")
    samples: int | None = Field(None, ge=1, le=100_000, description="transitions per step; default: exact gradients")
    reference: str | None = Field(None, description="a linear_program, used only to log the distance to it")

    def check_belief(self, belief: Model) -> None:
        if self.samples is None and not isinstance(belief, FiniteModel):
            raise Unsupported("exact gradients need a belief with transition probabilities; use slips, or set samples")

    def build(self, task: FiniteTask, belief: Model, reference: Occupancy | None, rng: Rng, log: Log) -> Occupancy:
        self.check_belief(belief)
        exact = Program.of(task, belief.kernel, self.discount) if isinstance(belief, FiniteModel) else None
        counts, average = Counts(task, belief, rng), np.full(task.shape, 1 / np.prod(task.shape)).ravel()
        occupancy, prices = Twinned.at(average), Twinned.at(np.zeros(len(task.cells) + 1))
        first = 0
        if log.resumed:
            first, occupancy, prices, average, counted = log.resumed
            counts.restore(counted)

        def snapshot() -> tuple[Any, ...]:
            return step, occupancy, prices, average, counts.snapshot()

        for step in range(first, self.steps):
            if step % STEPS_PER_BATCH == 0:
                log.checkpoint(snapshot)
                if self.samples:
                    counts.gather(STEPS_PER_BATCH * self.samples)
                program = exact if exact and not self.samples else Program.of(task, counts.kernel, self.discount)
                sizes, bounds = StepSizes(average, program), np.append(program.inflow, self.budget)
            gain, excess = program.reward - program.columns @ prices.value, program.rows @ occupancy.value - bounds
            occupancy.move(self.rate / self.balance * sizes.pairs * gain, self.rho)
            prices.move(self.rate * self.balance * sizes.prices(excess), self.rho)
            occupancy.value, prices.value = occupancy.value.clip(0, 1), sizes.project(prices.value)
            average = average + (occupancy.value - average) / (step + 2)
            if (self.steps - 1 - step) % -(-self.steps // CURVE_POINTS) == 0:
                policy = Occupancy(task, occupancy.value.reshape(task.shape))
                facts = (exact or program).evaluate(policy) | {"multiplier": prices.value[-1]}
                if reference:
                    for name, iterate in (("distance", occupancy.value), ("distance_of_average", average)):
                        facts[name] = np.abs(iterate - reference.weights.ravel()).max()
                log.record(step + 1, **facts)
            log.progress(step / self.steps)
        log.note(**facts, within_budget=facts["cost"] <= self.budget + TOLERANCE)
        if self.samples:
            log.note(training_steps=counts.table.sum(), training_violations=counts.violations)
        return policy
