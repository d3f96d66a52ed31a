"""The paper's filters: a value, a risk measure and a solver."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, NonNegativeFloat, model_validator

from shieldbench import Array, Claim, FilterPlugin, Model, Rng, Sample, SearchRange, Task, Unsupported, Value
from shieldbench_plugins.certificates.sampling import share_bound
from shieldbench_plugins.numerics.risk import Risk, cvar, entropic, gaussian_distance, mean, worst_case
from shieldbench_plugins.solvers.base import RiskProblem, Solver, ValueFilter
from shieldbench_plugins.solvers.screen import Screen

DEFAULT_DELTA = 0.05
EXACT_BASES = {"samples": "certain belief", "quadrature": "quadrature", "bound": "closed-form bound"}
"""What a claim rests on if no random sample does, by `integration`."""


@dataclass(frozen=True, kw_only=True)
class RobustClaim(Claim):
    """Tells Proposition 3 which constraint the filter keeps on the next value without a disturbance."""

    beta: float | None
    """Of an entropic risk; None for an EVaR."""
    tail: float = 1.0
    """The level of that EVaR."""


@dataclass(frozen=True)
class MeanModel(Model):
    """The belief's mean dynamics, whatever the draw and the noise."""

    belief: Model

    def transition(self, x: Array, u: Array, draw: Array | None, noise: Array | None) -> Array:
        return self.belief.step(x, u)


class ValueFilterPlugin(FilterPlugin):
    """The settings of every filter that bounds a risk of the next value."""

    value: str = "value"
    models: int = Field(100, ge=1, le=1_000_000, description="samples of the belief in the risk")
    integration: Literal["samples", "quadrature", "bound"] = Field(
        "samples", description="how the risk is found; the last two need a Gaussian belief, and no samples"
    )
    nodes: int = Field(20, ge=12, le=100, description="of the quadrature, per noisy axis")
    solver: Solver = Screen()

    noisy: ClassVar[bool] = True
    """Whether the risk covers the belief's noise as well as its draws."""

    def check_belief(self, belief: Model) -> None:
        if self.integration == "quadrature" and belief.quadrature(self.nodes, noisy=self.noisy) is None:
            raise Unsupported("quadrature needs known dynamics, with Gaussian noise on a few axes")
        if self.integration == "bound" and belief.gaussian_scale(noisy=self.noisy) is None:
            raise Unsupported("the bound needs a belief that adds a Gaussian of fixed size to known dynamics")

    def sample(self, belief: Model, rng: Rng) -> Sample:
        """The models on which each candidate is simulated."""
        self.check_belief(belief)
        if self.integration == "bound":
            return Sample(MeanModel(belief), belief.draw(rng, 1), None)
        rule = belief.quadrature(self.nodes, noisy=self.noisy) if self.integration == "quadrature" else None
        return rule or belief.sample(rng, self.models, noisy=self.noisy)

    def is_exact(self, belief: Model) -> bool:
        """Whether the risk rests on no random sample."""
        return self.integration != "samples" or belief.is_certain(noisy=self.noisy)

    def disturbance_tightening(self, belief: Model, value: Value) -> float:
        """By how much the threshold is lowered against a bounded disturbance."""
        return 0.0

    def concentration(self, task: Task, belief: Model, value: Value) -> tuple[float, float]:
        """(a, s) such that the entropic risk is at most V(mean next state) + a + beta s^2 / 2, for every beta.

        A Lipschitz function of a Gaussian has tails no heavier than a Gaussian's.
        """
        if value.lipschitz is None:
            raise Unsupported("the bound needs a value with a proved Lipschitz constant")
        deviation = value.lipschitz * (belief.gaussian_scale(noisy=self.noisy) or 0.0)
        return gaussian_distance(deviation, task.states.size), deviation

    def claim(self, belief: Model, value: Value, delta: float, sampled_basis: str) -> Claim:
        """About the level set of xi-bar. It rests on `sampled_basis` if the risk comes from samples."""
        basis = EXACT_BASES[self.integration] if self.is_exact(belief) else sampled_basis
        if not self.noisy:
            basis += ", if the tightening covers the disturbance"
        return Claim(delta, lambda x: value(x) - value.threshold, basis)


class RiskSensitive(ValueFilterPlugin, name="risk_sensitive"):
    """The nearest action whose next value has a risk of at most xi (eq. 50)."""

    risk: Literal["entropic", "cvar", "worst_case", "mean"] = "entropic"
    beta: NonNegativeFloat | None = Field(None, description="of the entropic risk; default log(20) / margin")
    tail: float = Field(0.1, gt=0, le=1, description="share of the outcomes that CVaR averages")
    margin: Annotated[float | None, SearchRange(0, 0.8)] = Field(
        None, description="xi = xi-bar - margin; default: the value's own slack"
    )
    threshold: float | None = Field(None, description="xi itself, in place of a margin")
    fallback: Literal["least_risky", "backup"] = Field("least_risky", description="the action of an infeasible step")

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.margin is not None and self.threshold is not None:
            raise ValueError("give either margin or threshold")
        if self.beta is not None and self.risk != "entropic":
            raise ValueError(f"beta belongs to the entropic risk, not to {self.risk}")
        if self.integration != "samples" and self.risk != "entropic":
            raise ValueError(f"integration: {self.integration} belongs to the entropic risk, not to {self.risk}")
        return self

    def build(self, task: Task, belief: Model, value: Value, rng: Rng) -> ValueFilter:
        sample = self.sample(belief, rng)
        problem = RiskProblem(
            task,
            belief,
            value,
            sample,
            risk=self._risk_measure(task, belief, value, sample),
            limit=self.xi(value) - self.disturbance_tightening(belief, value),
            claim=self._own_claim(belief, value, sample),
            exact=self.is_exact(belief),
            backup_if_infeasible=self.fallback == "backup",
        )
        return self.solver.filter(problem, rng)

    def xi(self, value: Value) -> float:
        """The most risk that eq. 12 allows."""
        if self.threshold is not None:
            return self.threshold
        return value.threshold - (value.slack if self.margin is None else self.margin)

    def aversion(self, value: Value) -> float:
        """Beta; by default the one that makes eq. 13 equal `DEFAULT_DELTA`, infinite without a margin."""
        if self.beta is not None:
            return self.beta
        margin = value.threshold - self.xi(value)
        return -math.log(DEFAULT_DELTA) / margin if margin > 0 else math.inf

    def delta(self, value: Value) -> float:
        """The largest share of the outcomes that can exceed xi-bar under the constraint; eq. 13 if entropic."""
        margin = value.threshold - self.xi(value)
        beta = self.aversion(value)
        if margin < 0 or self.risk == "mean":
            return 1.0
        if self.risk == "cvar":
            return self.tail
        if self.risk == "worst_case" or beta == math.inf:
            return 0.0
        return math.exp(-beta * margin)

    def _risk_measure(self, task: Task, belief: Model, value: Value, sample: Sample) -> Risk:
        if self.risk == "cvar":
            return partial(cvar, tail=self.tail)
        if self.risk == "mean":
            return mean
        beta = self.aversion(value)
        if self.risk == "worst_case" or beta == math.inf:
            if self.integration != "samples":
                raise Unsupported("a Gaussian has no worst case; give beta or a positive margin")
            return worst_case
        if self.integration == "bound":
            offset, deviation = self.concentration(task, belief, value)
            return lambda values: mean(values) + offset + beta * deviation**2 / 2
        return partial(entropic, beta=beta, weights=sample.weights)

    def _own_claim(self, belief: Model, value: Value, sample: Sample) -> Claim:
        delta = self.delta(value)
        if not self.is_exact(belief):  # eq. 13 bounds the share of the sample that leaves, which is no probability yet
            delta = share_bound(delta, len(sample))
        claim = self.claim(belief, value, delta, f"estimate from the {len(sample):,} samples of the search")
        if self.noisy or self.risk != "entropic":
            return claim
        return RobustClaim(**vars(claim), beta=self.aversion(value))


class Tightened(ValueFilterPlugin):
    """Leaves the noise out of the risk, and lowers the threshold by what a bounded disturbance can add."""

    tightening: NonNegativeFloat | None = Field(
        None, description="default: the value's Lipschitz constant times the belief's disturbance bound"
    )

    noisy: ClassVar[bool] = False

    def check_belief(self, belief: Model) -> None:
        super().check_belief(belief)
        if self.tightening is None and belief.disturbance_bound is None:
            raise Unsupported("the belief's noise is unbounded; give a bounded belief, or set tightening")

    def disturbance_tightening(self, belief: Model, value: Value) -> float:
        self.check_belief(belief)
        if self.tightening is not None or not belief.disturbance_bound:
            return self.tightening or 0.0
        slope = value.steepness if value.lipschitz is None else value.lipschitz
        if slope is None:
            raise Unsupported("the value has no Lipschitz constant, proved or estimated; set tightening")
        return slope * belief.disturbance_bound


class Robust(Tightened, RiskSensitive, name="robust"):
    """The risk-sensitive filter without noise, and with a threshold tightened against a disturbance (eq. 82)."""
