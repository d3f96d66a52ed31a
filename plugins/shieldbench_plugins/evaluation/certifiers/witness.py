"""Proposition 2: a state that shows a policy to be unsafe."""

from dataclasses import dataclass

import numpy as np
from pydantic import Field, NonNegativeInt

from shieldbench import Array, Log, Model, Policy, Rng, Task, Unsupported, Value, statistics, stored_as
from shieldbench_plugins.certificates.bounds import best_aversion, necessary_delta
from shieldbench_plugins.certificates.sampling import ALPHA
from shieldbench_plugins.evaluation.certifiers.certificate import BELIEF, DISTURBANCE, Certificate
from shieldbench_plugins.evaluation.certifiers.lipschitz import Constant, value_constant
from shieldbench_plugins.evaluation.certifiers.survey import Surveyor, next_values, sample_level_set
from shieldbench_plugins.numerics.risk import entropic, evar

ELITES = 10


@stored_as("certificate.witness")
@dataclass(frozen=True, kw_only=True)
class Witness(Certificate):
    """From `state`, which lies in the level set, `action` leaves it with probability at least delta."""

    state: Array
    action: Array
    seed: int
    samples: int
    noisy: bool

    def replay(self, model: Model, value: Value) -> Array:
        """The next values: on the belief, the very ones that gave delta."""
        return _outcomes(model, value, self.state, self.action, self.seed, self.samples, self.noisy)


def _outcomes(model: Model, value: Value, state: Array, action: Array, seed: int, samples: int, noisy: bool) -> Array:
    sample = model.sample(np.random.default_rng(seed), samples, noisy=noisy)
    return np.asarray(next_values(sample, value, state[None], action[None], Log())[0])


class WitnessSearch(Surveyor, name="witness"):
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
        states, noisy = sample_level_set(task, belief, value, nominal, rng, self.states), not self.robust
        slope = value_constant(value, states) if self.robust else Constant(0.0, True)
        tightening = slope.number * (belief.disturbance_bound or 0.0)
        state, seed = self._search(belief, value, policy, states, rng, log), int(rng.integers(2**63))
        action = policy(state[None])[0]
        values = _outcomes(belief, value, state, action, seed, self.samples, noisy)
        beta, xi = best_aversion(lambda beta: float(entropic(values, beta)), value.threshold + tightening, sign=-1)
        exits, certain = int((values > value.threshold + tightening).sum()), belief.is_certain(noisy=noisy)
        delta = float(exits) if certain else statistics.binomial_interval(exits, len(values), ALPHA).lower
        eq_22 = necessary_delta(beta, xi, value.threshold, tightening)
        return Witness(
            statement="Proposition 2: from the witness, the policy leaves with probability at least delta",
            basis="estimate" if not slope.proved else "proved" if certain else "95% confidence",
            assumptions=(BELIEF, *([DISTURBANCE] if self.robust else [])),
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
        """Evolves the states whose risk-seeking next value is highest."""
        sample, spread = belief.sample(rng, self.models, noisy=not self.robust), 0.2 * states.std(axis=0)

        def elites(candidates: Array) -> Array:
            optimism = -evar(-next_values(sample, value, candidates, policy(candidates), log), 0.5)
            return np.asarray(candidates[(-optimism).argsort()[:ELITES]])

        best = elites(states)
        for done in range(self.rounds):
            moved = rng.choice(best, len(states)) + spread / 2**done * rng.standard_normal(states.shape)
            best = elites(np.vstack([best, moved[value(moved) <= value.threshold]]))
        return np.asarray(best[0])
