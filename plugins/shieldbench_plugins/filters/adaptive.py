"""The adaptive filter (eq. 51): a target delta in place of beta and a threshold."""

import math
from functools import partial
from typing import Self

import numpy as np
from pydantic import Field, NonNegativeFloat, model_validator

from shieldbench import Array, Claim, Model, Rng, Sample, Task, Value
from shieldbench_plugins.certificates.sampling import ALPHA, exits_allowed
from shieldbench_plugins.filters.value import DEFAULT_DELTA, ValueFilterPlugin
from shieldbench_plugins.numerics.risk import Risk, evar, mean
from shieldbench_plugins.solvers.base import FAR, RiskProblem, ValueFilter, next_risk

RETREATS = (0.0, 0.25, 1.0)
"""The actions that may be put to the test, as shares of the way from the solver's to the backup's."""


class Adaptive(ValueFilterPlugin, name="adaptive"):
    """The nearest action that leaves the level set with probability at most delta, by an EVaR constraint (eq. 51)."""

    delta: float = Field(DEFAULT_DELTA, ge=1e-12, lt=1, description="per step")
    margin: NonNegativeFloat | None = Field(None, description="kept under xi-bar; default: the value's own slack")
    alpha: float = Field(ALPHA, gt=0, lt=1, description="chance that fresh samples pass an action riskier than delta")

    @model_validator(mode="after")
    def _enough_samples(self) -> Self:
        if self.integration == "samples":
            try:
                exits_allowed(self.delta, self.models, self.alpha, len(RETREATS))
            except ValueError as error:
                raise ValueError(f"{error}: raise models, or set integration for a Gaussian belief") from None
        elif self.integration == "quadrature" and self.nodes < (needed := math.ceil(-1.5 * math.log(self.delta))):
            raise ValueError(f"{self.nodes} nodes do not reach the tail of delta = {self.delta:g}; {needed} are needed")
        return self

    def build(self, task: Task, belief: Model, value: Value, rng: Rng) -> ValueFilter:
        sample, exact = self.outcomes(belief, rng), self.is_exact(belief)
        risk, limit, claim = self.constraint(task, belief, value, sample)
        limit -= value.slack if self.margin is None else self.margin
        search = self.solver.filter(RiskProblem(task, belief, value, sample, risk, limit, claim, exact), rng)
        return search if exact else Confirmed(self, search, self.ceiling(belief, value), rng)

    def ceiling(self, belief: Model, value: Value) -> float:
        """What the next value may exceed with probability delta."""
        return value.threshold

    def constraint(self, task: Task, belief: Model, value: Value, sample: Sample) -> tuple[Risk, float, Claim]:
        risk = self.tail_risk(task, belief, value, sample, self.delta)
        return risk, self.ceiling(belief, value), self.own_claim(belief, value)

    def own_claim(self, belief: Model, value: Value) -> Claim:
        basis = f"{self.models:,} fresh samples per decision, at {100 * (1 - self.alpha):g}% confidence"
        return self.claim(belief, value, self.delta, basis)

    def tail_risk(self, task: Task, belief: Model, value: Value, sample: Sample, delta: float) -> Risk:
        if self.integration != "bound":
            return partial(evar, delta=delta, weights=sample.weights)
        offset, deviation = self.concentration(task, belief, value)
        return lambda values: mean(values) + offset + deviation * math.sqrt(-2 * math.log(delta))


class Confirmed(ValueFilter):
    """Puts the search's answer to a binomial test, on samples that are drawn anew for each decision.

    The EVaR of the search's own sample proves nothing: the search picks the action that it flatters.
    """

    def __init__(self, settings: Adaptive, search: ValueFilter, ceiling: float, rng: Rng) -> None:
        self.settings, self.search, self.ceiling = settings, search, ceiling
        self.allowed = exits_allowed(settings.delta, settings.models, settings.alpha, len(RETREATS))
        super().__init__(search.problem, rng)

    def reset(self) -> None:
        super().reset()
        self.search.reset()

    def _overshoot(self, values: Array) -> Array:
        """Zero or less if no more values than are allowed exceed the ceiling. NaN sorts last."""
        rank = values.shape[-1] - 1 - self.allowed
        return np.asarray(np.fmin(np.partition(values, rank, axis=-1)[..., rank] - self.ceiling, FAR))

    def solve(self, x: Array, u: Array) -> tuple[Array, Array]:
        task, value = self.task, self.problem.value
        fresh = self.problem.belief.sample(self.rng, self.settings.models, noisy=self.settings.noisy)
        found, excess = self.search.solve(x, u)
        action, rows = found.copy(), np.flatnonzero(excess <= 0)
        excess[rows] = np.inf
        for share in RETREATS:
            if not len(rows):
                break
            tried = found[rows]
            if share:
                tried = task.project((1 - share) * task.embed(tried) + share * task.embed(value.backup(x[rows])))
            overshoot = next_risk(fresh, value, self._overshoot, x[rows], tried)
            better = overshoot < excess[rows]
            action[rows[better]], excess[rows[better]] = tried[better], overshoot[better]
            rows = rows[overshoot > 0]
        return action, excess
