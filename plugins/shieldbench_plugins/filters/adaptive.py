"""The adaptive filter (eq. 51): a target delta in place of beta and a threshold."""

import math
from functools import partial
from typing import Annotated, NamedTuple, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, model_validator

from shieldbench import Array, Claim, Model, Rng, Sample, SearchRange, Task, Value
from shieldbench_plugins.certificates.sampling import ALPHA, exits_allowed
from shieldbench_plugins.filters.value import DEFAULT_DELTA, ValueFilterPlugin
from shieldbench_plugins.numerics.risk import Risk, evar, mean
from shieldbench_plugins.solvers.base import FAR, RiskProblem, ValueFilter, capped, next_risk
from shieldbench_plugins.solvers.correcting import blend

TESTED_SHARES = (0.0, 0.25, 1.0)
"""The actions that may be put to the test, as shares of the way from the solver's to the backup's."""


class RiskConstraint(NamedTuple):
    """risk(V(x+)) <= limit, and what that lets a filter claim."""

    risk: Risk
    limit: float
    claim: Claim


class Adaptive(ValueFilterPlugin, name="adaptive"):
    """The nearest action that leaves the level set with probability at most delta, by an EVaR constraint (eq. 51)."""

    delta: float = Field(DEFAULT_DELTA, ge=1e-12, lt=1, description="per step")
    margin: Annotated[NonNegativeFloat | None, SearchRange(0, 0.8)] = Field(
        None, description="kept under xi-bar; default: the value's own slack"
    )
    alpha: float = Field(ALPHA, gt=0, lt=1, description="chance that fresh samples pass an action riskier than delta")

    @model_validator(mode="after")
    def _enough_samples(self) -> Self:
        if self.integration == "samples":
            try:
                exits_allowed(self.delta, self.models, self.alpha, len(TESTED_SHARES))
            except ValueError as error:
                raise ValueError(f"{error}: raise models, or set integration for a Gaussian belief") from None
        needed = math.ceil(-1.5 * math.log(self.delta))
        if self.integration == "quadrature" and self.nodes < needed:
            raise ValueError(f"{self.nodes} nodes do not reach the tail of delta = {self.delta:g}; {needed} are needed")
        return self

    def build(self, task: Task, belief: Model, value: Value, rng: Rng) -> ValueFilter:
        sample = self.sample(belief, rng)
        exact = self.is_exact(belief)
        risk, limit, claim = self.constraint(task, belief, value, sample)
        margin = value.slack if self.margin is None else self.margin
        search = self.solver.filter(RiskProblem(task, belief, value, sample, risk, limit - margin, claim, exact), rng)
        return search if exact else ConfirmingFilter(self, search, self.ceiling(belief, value), rng)

    def ceiling(self, belief: Model, value: Value) -> float:
        """What the next value may exceed with probability delta."""
        return value.threshold - self.disturbance_tightening(belief, value)

    def constraint(self, task: Task, belief: Model, value: Value, sample: Sample) -> RiskConstraint:
        """Eq. 51, before the margin is taken off."""
        risk = self.tail_risk(task, belief, value, sample, self.delta)
        return RiskConstraint(risk, self.ceiling(belief, value), self.own_claim(belief, value))

    def own_claim(self, belief: Model, value: Value) -> Claim:
        basis = f"{self.models:,} fresh samples per decision, at {100 * (1 - self.alpha):g}% confidence"
        return self.claim(belief, value, self.delta, basis)

    def tail_risk(self, task: Task, belief: Model, value: Value, sample: Sample, delta: float) -> Risk:
        """The EVaR at level `delta` over the sample, or its bound in closed form."""
        if self.integration != "bound":
            return partial(evar, delta=delta, weights=sample.weights)
        offset, deviation = self.concentration(task, belief, value)
        return lambda values: mean(values) + offset + deviation * math.sqrt(-2 * math.log(delta))


class ConfirmingFilter(ValueFilter):
    """Puts the search's answer to a binomial test, on samples that are drawn anew for each decision.

    The EVaR of the search's own sample proves nothing: the search picks the action that it flatters.

    Args:
        settings: Give delta, alpha and the number of samples.
        search: Proposes the actions to test.
        ceiling: A sample whose next value is above it counts as an exit.
        rng: Settles the samples.
    """

    def __init__(self, settings: Adaptive, search: ValueFilter, ceiling: float, rng: Rng) -> None:
        self.settings = settings
        self.search = search
        self.ceiling = ceiling
        self.exits_allowed = exits_allowed(settings.delta, settings.models, settings.alpha, len(TESTED_SHARES))
        super().__init__(search.problem, rng)

    def reset(self) -> None:
        super().reset()
        self.search.reset()

    def solve(self, x: Array, u: Array) -> tuple[Array, Array]:
        value = self.problem.value
        fresh = self.problem.belief.sample(self.rng, self.settings.models, noisy=self.settings.noisy)
        found, excess = self.search.solve(x, u)
        action = found.copy()
        rows = np.flatnonzero(excess <= 0)
        excess[rows] = np.inf  # until an action has been tested
        for share in TESTED_SHARES:
            if not len(rows):
                break
            tried = blend(self.task, found[rows], value.backup(x[rows]), share) if share else found[rows]
            tried_excess = next_risk(fresh, value, self._quantile_excess, x[rows], tried)
            better = tried_excess < excess[rows]
            action[rows[better]] = tried[better]
            excess[rows[better]] = tried_excess[better]
            rows = rows[tried_excess > 0]
        return action, excess

    def _quantile_excess(self, values: Array) -> Array:
        """Zero or less, (n,), if no more of the values, (n, samples), exceed the ceiling than are allowed."""
        rank = values.shape[-1] - 1 - self.exits_allowed
        quantile = np.partition(values, rank, axis=-1)[..., rank]
        return np.where(np.isnan(values).any(axis=-1), FAR, capped(quantile - self.ceiling))
