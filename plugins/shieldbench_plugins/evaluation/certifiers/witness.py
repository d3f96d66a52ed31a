"""Proposition 2: a state that shows a policy to be unsafe."""

from dataclasses import dataclass

import numpy as np
from pydantic import Field, NonNegativeInt

from shieldbench import Array, Log, Model, Policy, Rng, Task, Unsupported, Value, statistics, stored_as
from shieldbench_plugins.certificates.bounds import best_aversion, necessary_delta
from shieldbench_plugins.certificates.sampling import ALPHA
from shieldbench_plugins.evaluation.certifiers.certificate import (
    BELIEF,
    DECLARED,
    DISTURBANCE,
    TRUE_STATE,
    Basis,
    Certificate,
)
from shieldbench_plugins.evaluation.certifiers.level_set import (
    SamplingCertifier,
    next_values,
    sample_level_set,
    search_states,
)
from shieldbench_plugins.evaluation.certifiers.lipschitz import LipschitzConstant, value_constant
from shieldbench_plugins.numerics.risk import entropic, evar


@stored_as("certificate.witness")
@dataclass(frozen=True, kw_only=True)
class Witness(Certificate):
    """From `state`, which lies in the level set, `action` leaves it with probability at least delta."""

    state: Array
    """(state,)"""
    action: Array
    """(action,)"""
    seed: int
    """Of the samples that confirmed it."""
    samples: int
    noisy: bool
    """Whether they include the belief's noise."""

    def replay(self, model: Model, value: Value) -> Array:
        """The next values, (samples,): on the belief, the very ones that gave delta."""
        return _outcomes(model, value, self.state, self.action, self.seed, self.samples, self.noisy)


def _outcomes(model: Model, value: Value, state: Array, action: Array, seed: int, samples: int, noisy: bool) -> Array:
    sample = model.sample(np.random.default_rng(seed), samples, noisy=noisy)
    return np.asarray(next_values(sample, value, state[None], action[None], Log())[0])


class WitnessSearch(SamplingCertifier, name="witness"):
    """Searches the level set for a state from which a policy is sure to be unsafe (Proposition 2, Remark 12)."""

    value: str = "value"
    policy: str = "nominal"
    models: int = Field(50, ge=1, le=100_000, description="samples of the belief in the search")
    rounds: NonNegativeInt = Field(4, description="of search around the best states so far")
    samples: int = Field(10_000, ge=1, le=10_000_000, description="fresh ones, which confirm the witness")
    robust: bool = Field(False, description="leave out the noise, and hold for every bounded disturbance")

    def check_belief(self, belief: Model) -> None:
        if self.robust and belief.disturbance_bound is None:
            raise Unsupported("the belief's noise is unbounded, but robust needs a bound on it")

    def build(
        self, task: Task, belief: Model, value: Value, nominal: Policy, policy: Policy, rng: Rng, log: Log
    ) -> Witness:
        self.check_belief(belief)
        noisy = not self.robust
        states = sample_level_set(task, belief, value, nominal, rng, self.states)
        slope = value_constant(value, states) if self.robust else LipschitzConstant(0.0, proved=True)
        tightening = slope.number * (belief.disturbance_bound or 0.0)
        ceiling = value.threshold + tightening

        state = self._search(belief, value, policy, states, rng, log)
        action = policy(state[None])[0]
        seed = int(rng.integers(2**63))
        values = _outcomes(belief, value, state, action, seed, self.samples, noisy)
        exits = int((values > ceiling).sum())

        basis: Basis
        if belief.is_certain(noisy=noisy):
            basis = "proved"
            delta = float(exits)
        else:
            basis = "95% confidence"
            delta = statistics.binomial_interval(exits, len(values), ALPHA).lower
        beta, xi = best_aversion(lambda beta: float(entropic(values, beta)), ceiling, sign=-1)
        eq_22 = necessary_delta(beta, xi, value.threshold, tightening)
        return Witness(
            statement="Proposition 2: from the witness, the policy leaves with probability at least delta",
            basis=basis if slope.proved else "estimate",
            assumptions=(BELIEF, TRUE_STATE, DISTURBANCE, DECLARED) if self.robust else (BELIEF, TRUE_STATE),
            delta=delta,
            vacuous=None if exits else f"no witness found; the highest next value is {values.max():.6g}",
            terms={"beta": beta, "xi": xi, "tightening": tightening, "eq_22_on_sample": eq_22},
            state=state,
            action=action,
            seed=seed,
            samples=self.samples,
            noisy=noisy,
        ).noted(log)

    def _search(self, belief: Model, value: Value, policy: Policy, states: Array, rng: Rng, log: Log) -> Array:
        """The state of the level set, (state,), whose risk-seeking next value is the highest found."""
        sample = belief.sample(rng, self.models, noisy=not self.robust)

        def optimistic_value(x: Array) -> Array:
            return -evar(-next_values(sample, value, x, policy(x), log), 0.5)

        return search_states(optimistic_value, lambda x: value(x) <= value.threshold, states, self.rounds, rng)
