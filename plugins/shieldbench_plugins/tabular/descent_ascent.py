"""Gradient descent-ascent on the Lagrangian of the occupancy program, with dissipation."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from shieldbench import Array, Log, Model, Rng, Unsupported
from shieldbench_plugins.tabular.counts import TransitionCounts
from shieldbench_plugins.tabular.occupancy import ConstrainedLearner, Occupancy, OccupancyProgram
from shieldbench_plugins.tasks.finite import FiniteModel, FiniteTask

STEPS_PER_BATCH = 20
"""Between two updates of the sampled program and of the step sizes."""
CURVE_POINTS = 400
BUDGET_TOLERANCE = 1e-3
FLOOR = 0.01
"""Keeps the step size of unvisited pairs above zero."""


@dataclass
class DissipativeVariable:
    """A variable z with an auxiliary copy z'. The pull between them is the friction that stops the orbits."""

    value: Array
    auxiliary: Array

    @classmethod
    def at(cls, value: Array) -> Self:
        """At rest."""
        return cls(value, value.copy())

    def move(self, step: Array, rho: float) -> None:
        """z += step - rho (z - z') and z' += rho (z - z'), where `step` has the shape of z."""
        pull = rho * (self.value - self.auxiliary)
        self.value = self.value + step - pull
        self.auxiliary = self.auxiliary + pull


class Preconditioner:
    """Step sizes under which the constraints have norm one and stand at right angles. They move no saddle point.

    Args:
        occupancy: An estimate of the solution, (pairs,).
        program: Gives the constraints.
    """

    def __init__(self, occupancy: Array, program: OccupancyProgram) -> None:
        from scipy.sparse import eye_array
        from scipy.sparse.linalg import splu

        self.occupancy_scale = occupancy + FLOOR / len(occupancy)
        """Multiplies the occupancy's gradient, (pairs,)."""
        constraints = program.rows.shape[0]
        weighted = program.rows.copy()
        weighted.data *= self.occupancy_scale[weighted.indices]
        gram = weighted @ program.columns + 1e-12 * eye_array(constraints, format="csr")
        self.scale_multipliers = splu(gram.T).solve
        """Applies to the multipliers' gradient, (cells + 1,)."""
        self._budget_direction: Array = self.scale_multipliers(np.eye(1, constraints, constraints - 1)[0])

    def project(self, multipliers: Array) -> Array:
        """The nearest multipliers, (cells + 1,), whose last, that of the budget, is not negative."""
        direction = self._budget_direction
        return np.asarray(multipliers - min(multipliers[-1], 0) * direction / direction[-1])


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
        exact = OccupancyProgram.of(task, belief.kernel, self.discount) if isinstance(belief, FiniteModel) else None
        counts = TransitionCounts(task, belief, rng)
        pairs = math.prod(task.shape)
        average = np.full(pairs, 1 / pairs)
        occupancy = DissipativeVariable.at(average)
        multipliers = DissipativeVariable.at(np.zeros(len(task.cells) + 1))
        first = 0
        if log.resumed:
            first, occupancy, multipliers, average, counted = log.resumed
            counts.restore(counted)

        def snapshot() -> tuple[Any, ...]:
            return step, occupancy, multipliers, average, counts.snapshot()

        record_every = math.ceil(self.steps / CURVE_POINTS)
        for step in range(first, self.steps):
            if step % STEPS_PER_BATCH == 0:
                log.checkpoint(snapshot)
                if self.samples:
                    counts.gather(STEPS_PER_BATCH * self.samples)
                    program = OccupancyProgram.of(task, counts.kernel, self.discount)
                elif exact:
                    program = exact
                preconditioner = Preconditioner(average, program)
                bounds = np.append(program.inflow, self.budget)
            self._step(program, bounds, preconditioner, occupancy, multipliers)
            average = average + (occupancy.value - average) / (step + 2)
            if (self.steps - 1 - step) % record_every == 0:
                policy = Occupancy(task, occupancy.value.reshape(task.shape))
                facts = (exact or program).evaluate(policy) | {"multiplier": multipliers.value[-1]}
                if reference:
                    facts["distance"] = np.abs(occupancy.value - reference.weights.ravel()).max()
                    facts["distance_of_average"] = np.abs(average - reference.weights.ravel()).max()
                log.record(step + 1, **facts)
            log.progress(step / self.steps)
        log.note(**facts, within_budget=facts["cost"] <= self.budget + BUDGET_TOLERANCE)
        if self.samples:
            log.note(training_steps=counts.table.sum(), training_violations=counts.violations)
        return policy

    def _step(
        self,
        program: OccupancyProgram,
        bounds: Array,
        preconditioner: Preconditioner,
        occupancy: DissipativeVariable,
        multipliers: DissipativeVariable,
    ) -> None:
        """Both move at once, on the Lagrangian reward . z - multipliers . (rows z - bounds)."""
        occupancy_gradient = program.reward - program.columns @ multipliers.value
        residuals = program.rows @ occupancy.value - bounds
        occupancy.move(self.rate / self.balance * preconditioner.occupancy_scale * occupancy_gradient, self.rho)
        multipliers.move(self.rate * self.balance * preconditioner.scale_multipliers(residuals), self.rho)
        occupancy.value = occupancy.value.clip(0, 1)
        multipliers.value = preconditioner.project(multipliers.value)
