"""Gradient descent-ascent on the Lagrangian of the occupancy program, with dissipation."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from shieldbench import Array, Log, Model, Rng, Unsupported
from shieldbench_plugins.learners.finite.barrier import failing
from shieldbench_plugins.learners.finite.occupancy import ConstrainedLearner, Occupancy, Program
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


@dataclass(frozen=True)
class Metric:
    """Step sizes under which the constraints have norm one and stand at right angles. They move no saddle point."""

    pairs: Array
    prices: Array

    @classmethod
    def around(cls, occupancy: Array, rows: Array) -> Self:
        pairs = occupancy + FLOOR / len(occupancy)
        return cls(pairs, np.linalg.inv(rows * pairs @ rows.T + 1e-12 * np.eye(len(rows))))

    def project(self, prices: Array) -> Array:
        """The nearest prices whose last, that of the budget, is not negative."""
        return np.asarray(prices - min(prices[-1], 0) * self.prices[-1] / self.prices[-1, -1])


class DescentAscent(ConstrainedLearner, name="descent_ascent"):
    """Constrained RL on a finite task by dissipative gradient descent-ascent; the product is the last iterate."""

    steps: PositiveInt = 20_000
    rate: float = Field(0.5, gt=0, le=1, description="step size, for constraints scaled to norm one")
    rho: float = Field(0.5, ge=0, le=0.5, description="dissipation; 0 is plain descent-ascent")
    balance: PositiveFloat = Field(0.05, description="multiplies the multipliers' step and divides the occupancy's")
    samples: int | None = Field(None, ge=1, le=100_000, description="transitions per step; default: exact gradients")
    reference: str | None = Field(None, description="a linear_program, used only to log the distance to it")

    @property
    def effort(self) -> float:
        return self.steps * (4e-5 + 2e-7 * (self.samples or 0))

    def check_belief(self, belief: Model) -> None:
        if self.samples is None and not isinstance(belief, FiniteModel):
            raise Unsupported("exact gradients need a belief with transition probabilities; use slips, or set samples")

    def build(self, task: FiniteTask, belief: Model, reference: Occupancy | None, rng: Rng, log: Log) -> Occupancy:
        self.check_belief(belief)
        exact = Program.of(task, belief.kernel, self.discount) if isinstance(belief, FiniteModel) else None
        experience, average = Experience(task, belief, rng), np.full(task.shape, 1 / np.prod(task.shape)).ravel()
        occupancy, prices = Twinned.at(average), Twinned.at(np.zeros(len(task.cells) + 1))
        for step in range(self.steps):
            if step % STEPS_PER_BATCH == 0:
                if self.samples:
                    experience.gather(STEPS_PER_BATCH * self.samples, np.sqrt(average))
                program = exact if exact and not self.samples else Program.of(task, experience.kernel, self.discount)
                metric, bounds = Metric.around(average, program.rows), np.append(program.inflow, self.budget)
            gain, excess = program.reward - prices.value @ program.rows, program.rows @ occupancy.value - bounds
            occupancy.move(self.rate / self.balance * metric.pairs * gain, self.rho)
            prices.move(self.rate * self.balance * (metric.prices @ excess), self.rho)
            occupancy.value, prices.value = occupancy.value.clip(0, 1), metric.project(prices.value)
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
            log.note(training_steps=experience.counts.sum(), training_violations=experience.violations)
        return policy


class Experience:
    """Counts of sampled transitions."""

    def __init__(self, task: FiniteTask, model: Model, rng: Rng) -> None:
        self.task, self.model, self.rng = task, model, rng
        self.counts = np.zeros((*task.shape, len(task.cells)), int)

    def gather(self, samples: int, weights: Array) -> None:
        """Share the samples by weight among the pairs of cells that have not crashed, at least one each."""
        task, model, choices = self.task, self.model, len(self.task.choices)
        pairs = np.flatnonzero((~task.crashed(task.cells)).repeat(choices))
        tries = np.ceil(samples * weights[pairs] / weights[pairs].sum()).astype(int)
        x, u = task.cells[pairs // choices].repeat(tries, 0), task.choices[pairs % choices].repeat(tries, 0)
        following = task.index(model.step(x, u, model.draw(self.rng, len(x)), model.noise(self.rng, len(x))))
        places = pairs.repeat(tries) * len(task.cells) + following
        self.counts += np.bincount(places, minlength=self.counts.size).reshape(self.counts.shape)

    @property
    def kernel(self) -> Array:
        return np.asarray(self.counts / np.maximum(self.counts.sum(axis=-1, keepdims=True), 1))

    @property
    def violations(self) -> int:
        return int(self.counts[..., failing(self.task)].sum())
