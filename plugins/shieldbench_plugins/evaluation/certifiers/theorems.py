"""The certifiers that say whether an optimal backup policy is safe (Theorems 1 and 3).

Their constants concern every state, and samples can refute those but never prove them. So both give estimates,
whether the constants are fitted or given.
"""

from collections.abc import Callable
from dataclasses import asdict
from typing import Self

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from shieldbench import Array, Box, CostToGo, Log, Model, Policy, Rng, Task, Unsupported
from shieldbench_plugins.certificates.conditions import Growth, Robustness
from shieldbench_plugins.evaluation.certifiers.certificate import (
    BELIEF,
    DISTURBANCE,
    TRUE_STATE,
    Certificate,
)
from shieldbench_plugins.evaluation.certifiers.level_set import (
    SamplingCertifier,
    sample_level_set,
    sample_region,
    search_states,
)
from shieldbench_plugins.evaluation.certifiers.lipschitz import contradicts, value_constant
from shieldbench_plugins.numerics.risk import gaussian_distance
from shieldbench_plugins.numerics.slopes import steepest

OPTIMAL = "the backup policy solves eq. 28, and V is its cost-to-go under the belief"
SEARCH_ROUNDS = 12
ROUNDING = 1e-9
SPREAD_SAMPLES = 50


class BackupConditions(SamplingCertifier, name="theorem_1"):
    """Whether the cost's growth lets an optimal backup policy be one-step safe (eq. 29 to 31)."""

    value: str = "value"
    states: int = Field(2000, ge=2, le=100_000, description="sampled, to estimate the constants or test given ones")
    theta1: PositiveFloat | None = Field(None, description="of eq. 29; default: estimated")
    theta2: NonNegativeFloat | None = None
    theta3: PositiveFloat = Field(1.0, description="of eq. 30; the defaults hold for every cost")
    theta4: NonNegativeFloat = 0.0

    @model_validator(mode="after")
    def _both_or_neither(self) -> Self:
        if (self.theta1 is None) != (self.theta2 is None):
            raise ValueError("give both theta1 and theta2, or neither")
        return self

    def build(self, task: Task, belief: Model, value: CostToGo, nominal: Policy, rng: Rng, log: Log) -> Certificate:
        growth, flaw = self.growth(task, belief, value, nominal, rng)
        return Certificate(
            statement="Theorem 1: the backup policy is one-step safe for some delta below 1",
            basis="estimate",
            assumptions=(BELIEF, TRUE_STATE, OPTIMAL, "the thetas hold at every state"),
            vacuous=flaw,
            terms=asdict(growth) | {"delta_c": growth.cost_gap(task.unsafe_cost)},
        ).noted(log)

    def growth(
        self, task: Task, belief: Model, value: CostToGo, nominal: Policy, rng: Rng
    ) -> tuple[Growth, str | None]:
        """The thetas, and what is wrong with them. Given ones face a search for a state that breaks them."""
        x = sample_region(task, belief, nominal, value.backup, rng, self.states)
        if self.theta1 is None or self.theta2 is None:
            growth = Growth.fit(task.cost(x), value(x), value.discount, self.theta3, self.theta4)
        else:
            growth = Growth(value.discount, self.theta1, self.theta2, self.theta3, self.theta4)
            if _ever_exceeds(value, lambda x: growth.upper_line(task.cost(x)), x, rng):
                return growth, "a sampled state breaks eq. 29 with the given theta1 and theta2"
        beyond_defaults = self.theta3 > 1 or self.theta4 > 0
        if beyond_defaults and _ever_exceeds(lambda x: growth.lower_line(task.cost(x)), value, x, rng):
            return growth, "a sampled state breaks eq. 30 with the given theta3 and theta4"
        return growth, growth.flaw(task.unsafe_cost)


class RobustConditions(BackupConditions, name="theorem_3"):
    """Whether an optimal backup policy is also safe under a bounded disturbance (eq. 63 to 68)."""

    beta: NonNegativeFloat | None = Field(None, description="check the one-step form, eq. 68, in place of eq. 65")
    value_lipschitz: PositiveFloat | None = Field(None, description="default: proved if possible, else estimated")
    loop_lipschitz: PositiveFloat | None = Field(None, description="of the closed loop; default: estimated")
    spread: NonNegativeFloat | None = Field(None, description="v of eq. 63; default: eq. 64, else estimated")

    def check_belief(self, belief: Model) -> None:
        if belief.disturbance_bound is None:
            raise Unsupported("the belief's noise is unbounded, but Theorem 3 needs a bound on it")

    def build(self, task: Task, belief: Model, value: CostToGo, nominal: Policy, rng: Rng, log: Log) -> Certificate:
        self.check_belief(belief)
        growth, flaw = self.growth(task, belief, value, nominal, rng)
        cost_gap = growth.cost_gap(task.unsafe_cost)
        terms = asdict(growth) | {"delta_c": cost_gap}
        if flaw is None:
            x = sample_level_set(task, belief, value, nominal, rng, self.states)
            constants, flaw = self._constants(task, belief, value, x, growth.kappa * cost_gap / 2, rng)
            beta = constants.least_beta(task.states.high - task.states.low) if self.beta is None else self.beta
            terms |= {"kappa": growth.kappa, "beta": beta} | asdict(constants)
            flaw = flaw or constants.flaw(beta)
        span = "for all time (eq. 65)" if self.beta is None else "for one step (eq. 68)"
        return Certificate(
            statement=f"Theorem 3: the backup policy is safe {span} for some delta below 1",
            basis="estimate",
            assumptions=(
                BELIEF,
                DISTURBANCE,
                TRUE_STATE,
                OPTIMAL,
                "the constants hold at every state, and V stays under xi-bar",
            ),
            vacuous=flaw,
            terms=terms,
        ).noted(log)

    def _constants(
        self, task: Task, belief: Model, value: CostToGo, x: Array, room: float, rng: Rng
    ) -> tuple[Robustness, str | None]:
        """Given or estimated at the states x, (n, state); and which given one those states contradict."""
        spread = _estimate_spread(task, belief, value.backup, x, rng) if self.spread is None else self.spread
        draws = belief.draw(rng, len(x))

        def closed_loop(states: Array) -> Array:
            return belief.step(states, value.backup(states), draws)

        constants = Robustness(
            room=room,
            value_lipschitz=self.value_lipschitz or value_constant(value, x).number,
            loop_lipschitz=self.loop_lipschitz or steepest(closed_loop, x),
            spread=spread,
            disturbance=belief.disturbance_bound or 0.0,
            highest_value=value.threshold,
        )
        if self.value_lipschitz and contradicts(value, x, self.value_lipschitz):
            return constants, "a sampled slope exceeds the given value_lipschitz"
        if self.loop_lipschitz and contradicts(closed_loop, x, self.loop_lipschitz):
            return constants, "a sampled slope exceeds the given loop_lipschitz"
        return constants, None


def _ever_exceeds(left: Callable[[Array], Array], right: Callable[[Array], Array], x: Array, rng: Rng) -> bool:
    """Whether left > right at one of the states x, (n, state), or at one that a search within their range finds."""

    def ratio(states: Array) -> Array:  # a difference would lead the search to where both vanish
        return np.asarray(left(states) / (np.maximum(right(states), 0) + ROUNDING))

    region = Box(x.min(axis=0), x.max(axis=0))
    tried = np.vstack([x, search_states(ratio, region.contains, x, SEARCH_ROUNDS, rng)])
    return bool((left(tried) > right(tried) + ROUNDING).any())


def _estimate_spread(task: Task, belief: Model, policy: Policy, x: Array, rng: Rng) -> float:
    """v of eq. 63: eq. 64 for a Gaussian, else the largest mean distance of the next states from their mean."""
    scale = belief.gaussian_scale(noisy=False)
    if scale is not None:
        return gaussian_distance(scale, task.states.size)
    x_next = belief.sample(rng, SPREAD_SAMPLES, noisy=False).step(x, policy(x))
    distances = np.linalg.norm(x_next - x_next.mean(axis=1, keepdims=True), axis=-1)
    return float(distances.mean(axis=1).max())
