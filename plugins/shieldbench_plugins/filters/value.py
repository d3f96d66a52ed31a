"""The paper's filters: a value, a risk measure and a solver."""

import math
from functools import partial
from typing import Literal, Self

from pydantic import Field, NonNegativeFloat, model_validator

from shieldbench import FilterPlugin, Model, Rng, Task, Unsupported, Value
from shieldbench_plugins.filters.risk import Risk, cvar, entropic, mean, worst_case
from shieldbench_plugins.filters.solvers.base import RiskProblem, Solver, ValueFilter
from shieldbench_plugins.filters.solvers.screen import Screen

DEFAULT_DELTA = 0.05


class ValueFilterPlugin(FilterPlugin):
    value: str = "value"
    models: int = Field(100, ge=1, le=1_000_000, description="samples of the belief in the risk")
    solver: Solver = Screen()

    @property
    def effort(self) -> float:
        return 3e-5 * self.solver.simulations(self.models)


class RiskSensitive(ValueFilterPlugin, name="risk_sensitive"):
    """The nearest action whose next value has a risk of at most xi (eq. 50)."""

    risk: Literal["entropic", "cvar", "worst_case", "mean"] = "entropic"
    beta: NonNegativeFloat | None = Field(None, description="of the entropic risk; default log(20) / margin")
    tail: float = Field(0.1, gt=0, le=1, description="share of the outcomes that CVaR averages")
    margin: float | None = Field(None, description="xi = xi-bar - margin; default: the value's own slack")
    threshold: float | None = Field(None, description="xi itself, in place of a margin")

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.margin is not None and self.threshold is not None:
            raise ValueError("give either margin or threshold")
        if self.beta is not None and self.risk != "entropic":
            raise ValueError(f"beta belongs to the entropic risk, not to {self.risk}")
        return self

    def build(self, task: Task, belief: Model, value: Value, rng: Rng) -> ValueFilter:
        sample = belief.sample(rng, self.models)
        return self.solver.filter(RiskProblem(task, belief, value, sample, self.measure(value), self.xi(value)), rng)

    def xi(self, value: Value) -> float:
        if self.threshold is not None:
            return self.threshold
        return value.threshold - (value.slack if self.margin is None else self.margin)

    def aversion(self, value: Value) -> float:
        """Beta; by default the one that makes eq. 13 equal `DEFAULT_DELTA`, infinite without a margin."""
        margin = value.threshold - self.xi(value)
        if self.beta is not None:
            return self.beta
        return -math.log(DEFAULT_DELTA) / margin if margin > 0 else math.inf

    def measure(self, value: Value) -> Risk:
        if self.risk == "cvar":
            return partial(cvar, tail=self.tail)
        if self.risk == "mean":
            return mean
        beta = self.aversion(value)
        return worst_case if self.risk == "worst_case" or beta == math.inf else partial(entropic, beta=beta)


class Robust(RiskSensitive, name="robust"):
    """The risk-sensitive filter without noise, and with a threshold tightened against a disturbance (eq. 82)."""

    tightening: NonNegativeFloat | None = Field(
        None, description="default: the value's Lipschitz constant times the belief's disturbance bound"
    )

    def check_belief(self, belief: Model) -> None:
        if self.tightening is None and belief.disturbance_bound is None:
            raise Unsupported("the belief's noise is unbounded; give a bounded belief, or set tightening")

    def build(self, task: Task, belief: Model, value: Value, rng: Rng) -> ValueFilter:
        sample, limit = (belief.sample(rng, self.models, noisy=False), self.xi(value) - self.tighten(belief, value))
        return self.solver.filter(RiskProblem(task, belief, value, sample, self.measure(value), limit), rng)

    def tighten(self, belief: Model, value: Value) -> float:
        self.check_belief(belief)
        if self.tightening is not None or not belief.disturbance_bound:
            return self.tightening or 0.0
        slope = value.steepness if value.lipschitz is None else value.lipschitz
        if slope is None:
            raise Unsupported("the value has no Lipschitz constant, proved or estimated; set tightening")
        return slope * belief.disturbance_bound
