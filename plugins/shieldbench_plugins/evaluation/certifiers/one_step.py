"""Proposition 1 for a policy."""

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from shieldbench import Log, Model, Policy, Rng, Task, Value
from shieldbench_plugins.certificates.bounds import RiskCurve, best_aversion, breakdown, horizon_delta, one_step_delta
from shieldbench_plugins.certificates.sampling import share_bound
from shieldbench_plugins.evaluation.certifiers.certificate import (
    BELIEF,
    DECLARED,
    LEVEL_SET,
    TRUE_STATE,
    Certificate,
)
from shieldbench_plugins.evaluation.certifiers.level_set import SamplingCertifier, next_values, sample_level_set
from shieldbench_plugins.evaluation.certifiers.proof import prove_next_value
from shieldbench_plugins.numerics.risk import entropic, gaussian_distance


class OneStep(SamplingCertifier, name="one_step"):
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
        policy = policy or value.backup
        threshold = value.threshold
        proved_risk = _proved_risk(task, belief, value, policy)
        if proved_risk:
            risk = least_risk = proved_risk
        else:
            risk, least_risk = self._sampled_risks(task, belief, value, nominal, policy, rng, log)

        if self.beta:
            beta = self.beta
            xi = risk(beta)
        else:
            beta, xi = best_aversion(risk, threshold)
        delta = one_step_delta(beta, xi, threshold)
        terms = {"beta": beta, "xi": xi, "xi_bar": threshold, "breakdown_beta": breakdown(least_risk, threshold)}
        if not (proved_risk or belief.is_certain()):
            terms["delta_of_sample"] = delta
            delta = share_bound(delta, self.models)

        statement = "Proposition 1: a step of the policy leaves the level set with probability at most delta"
        if belief.is_certain(noisy=False):
            terms[f"delta_{self.steps}_steps"] = horizon_delta(delta, self.steps)
        else:
            statement += "; eq. 5 does not apply, since the state depends on the episode's draw"
        reach = DECLARED if proved_risk else f"{self.states} states stand for the level set"
        return Certificate(
            statement=statement,
            basis="proved" if proved_risk else "estimate",
            assumptions=(BELIEF, LEVEL_SET, TRUE_STATE, reach),
            delta=delta,
            vacuous=f"the worst risk xi = {xi:.6g} is not below xi-bar = {threshold:.6g}" if delta >= 1 else None,
            terms=terms,
        ).noted(log)

    def _sampled_risks(
        self, task: Task, belief: Model, value: Value, nominal: Policy, policy: Policy, rng: Rng, log: Log
    ) -> tuple[RiskCurve, RiskCurve]:
        """The worst state's risk under the policy, and under the least risky action tried."""
        x = sample_level_set(task, belief, value, nominal, rng, self.states)
        sample = belief.sample(rng, self.models)
        tried = [policy(x), value.backup(x), *(task.random_actions(rng, len(x)) for _ in range(self.actions))]
        values = np.stack([next_values(sample, value, x, u, log) for u in tried])
        return (
            lambda beta: float(entropic(values[0], beta).max()),
            lambda beta: float(entropic(values, beta).min(axis=0).max()),
        )


def _proved_risk(task: Task, belief: Model, value: Value, policy: Policy) -> RiskCurve | None:
    """A bound on the risk over the whole level set: a Lipschitz function of a Gaussian has no heavier tails."""
    scale = belief.gaussian_scale()
    if scale is None:
        return None
    bound = prove_next_value(task, belief, value, policy)
    if bound is None:
        return None
    deviation = bound.lipschitz * scale
    mean = bound.highest + gaussian_distance(deviation, task.states.size)
    return lambda beta: mean + beta * deviation**2 / 2
