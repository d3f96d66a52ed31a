"""Proposition 1 for a policy, and a bound from finitely many samples for a filter."""

import math
from typing import Self

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from shieldbench import Log, Model, Policy, Rng, Status, Task, Value
from shieldbench_plugins.certificates.bounds import RiskCurve, best_aversion, breakdown, horizon_delta, one_step_delta
from shieldbench_plugins.certificates.certificate import BELIEF, LEVEL_SET, Certificate
from shieldbench_plugins.certificates.sampling import exits_allowed, sample_bound
from shieldbench_plugins.certificates.survey import Surveyor, next_values, prove_next_value, sample_level_set
from shieldbench_plugins.filters.risk import entropic, gaussian_distance
from shieldbench_plugins.filters.solvers.base import ValueFilter


class OneStep(Surveyor, name="one_step"):
    """Proposition 1 at the best beta and xi (eq. 32), the K-step bound (eq. 5), and the breakdown (Remark 9)."""

    value: str = "value"
    policy: str | None = Field(None, description="default: the value's backup policy")
    beta: PositiveFloat | None = Field(None, description="default: the best one")
    steps: PositiveInt = Field(100, description="K of eq. 5")
    models: int = Field(200, ge=1, le=1_000_000, description="samples of the belief, where no proof is possible")
    actions: NonNegativeInt = Field(8, description="random ones per state that a filter could choose instead")

    def build(
        self, task: Task, belief: Model, value: Value, nominal: Policy, policy: Policy | None, rng: Rng, log: Log
    ) -> Certificate:
        policy, threshold = policy or value.backup, value.threshold
        proved = self._proved(task, belief, value, policy)
        risk, least_risk = (proved, proved) if proved else self._sampled(task, belief, value, nominal, policy, rng)
        beta, xi = (self.beta, risk(self.beta)) if self.beta else best_aversion(risk, threshold)
        delta = one_step_delta(beta, xi, threshold)
        terms = {"beta": beta, "xi": xi, "xi_bar": threshold, "breakdown_beta": breakdown(least_risk, threshold)}
        if not (proved or belief.is_certain()):
            terms["delta_of_sample"], delta = delta, sample_bound(int(delta * self.models), self.models)
        statement = "Proposition 1: a step of the policy leaves the level set with probability at most delta"
        if belief.is_certain(noisy=False):
            terms[f"delta_{self.steps}_steps"] = horizon_delta(delta, self.steps)
        else:
            statement += "; eq. 5 does not apply, since the state depends on the episode's draw"
        return Certificate(
            statement=statement,
            basis="proved" if proved else "estimate",
            assumptions=(BELIEF, LEVEL_SET, *(() if proved else (f"{self.states} states stand for the level set",))),
            delta=delta,
            vacuous=f"the worst risk xi = {xi:.6g} is not below xi-bar = {threshold:.6g}" if delta >= 1 else None,
            terms=terms,
        ).noted(log)

    def _proved(self, task: Task, belief: Model, value: Value, policy: Policy) -> RiskCurve | None:
        scale = belief.gaussian_scale()
        if scale is None or not (proof := prove_next_value(task, belief, value, policy)):
            return None
        deviation = proof.lipschitz * scale
        mean = proof.highest + gaussian_distance(deviation, task.states.size)
        return lambda beta: mean + beta * deviation**2 / 2

    def _sampled(
        self, task: Task, belief: Model, value: Value, nominal: Policy, policy: Policy, rng: Rng
    ) -> tuple[RiskCurve, RiskCurve]:
        """The worst state's risk under the policy, and under the least risky action tried."""
        x, sample = sample_level_set(task, belief, value, nominal, rng, self.states), belief.sample(rng, self.models)
        tried = [policy(x), value.backup(x), *(task.random_actions(rng, len(x)) for _ in range(self.actions))]
        values = np.stack([next_values(sample, value, x, u) for u in tried])
        return (
            lambda beta: float(entropic(values[0], beta).max()),
            lambda beta: float(entropic(values, beta).min(axis=0).max()),
        )


class FiniteSample(Surveyor, name="finite_sample"):
    """The risk of a filter's feasible decisions at sampled states, from fresh samples of the belief."""

    states: int = Field(100, ge=2, le=100_000, description="sampled from the level set, half of them on its edge")
    models: int = Field(1000, ge=1, le=10_000_000, description="fresh samples per state")
    delta: float | None = Field(None, gt=0, lt=1, description="to be shown; refused if the samples are too few")

    @model_validator(mode="after")
    def _enough_samples(self) -> Self:
        if self.delta:
            exits_allowed(self.delta, self.models, attempts=self.states)
        return self

    def build(self, task: Task, belief: Model, nominal: Policy, filter: ValueFilter, rng: Rng, log: Log) -> Certificate:
        value = filter.problem.value
        x = sample_level_set(task, belief, value, nominal, rng, self.states)
        filter.reset()
        decision = filter.decide(x, nominal(x))
        feasible, sample = decision.status != Status.INFEASIBLE, belief.sample(rng, self.models)
        exits = [
            int((next_values(sample, value, state[None], action[None]) > value.threshold).sum())
            for state, action in zip(x[feasible], decision.action[feasible], strict=True)
        ]
        most = max(exits, default=len(sample))
        delta = float(most) if belief.is_certain() else sample_bound(most, self.models, attempts=self.states)
        vacuous = None
        if delta >= 1 or delta > (self.delta or math.inf):
            vacuous = f"{most} of {len(sample)} samples leave from one state" if exits else "no decision is feasible"
        return Certificate(
            statement="Each feasible decision at the sampled states leaves with probability at most delta",
            basis="95% confidence",
            assumptions=(BELIEF, "nothing is said of other states"),
            delta=delta,
            vacuous=vacuous,
            terms={"feasible_states": len(exits), "states": len(x), "samples": len(sample), "most_exits": most},
        ).noted(log)
