"""The certifiers that say whether an optimal backup policy is safe (Theorems 1 and 3)."""

from dataclasses import asdict
from typing import Self

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from shieldbench import Array, CostToGo, Log, Model, Policy, Rng, Task, Unsupported
from shieldbench_plugins.certificates.conditions import Growth, Robustness
from shieldbench_plugins.evaluation.certifiers.certificate import BELIEF, DISTURBANCE, Certificate
from shieldbench_plugins.evaluation.certifiers.lipschitz import value_constant
from shieldbench_plugins.evaluation.certifiers.survey import Surveyor, sample_level_set, sample_region
from shieldbench_plugins.numerics.risk import gaussian_distance
from shieldbench_plugins.numerics.slopes import steepest

OPTIMAL = "the backup policy solves eq. 28, and V is its cost-to-go under the belief"


class BackupConditions(Surveyor, name="theorem_1"):
    """Whether the cost's growth lets an optimal backup policy be one-step safe (eq. 29 to 31)."""

    value: str = "value"
    states: int = Field(2000, ge=2, le=100_000, description="sampled, to estimate the constants that are not given")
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
            basis="estimate" if self.theta1 is None else "proved",
            assumptions=(BELIEF, OPTIMAL, "the thetas hold at every state"),
            vacuous=flaw,
            terms=asdict(growth) | {"delta_c": growth.cost_gap(task.unsafe_cost)},
        ).noted(log)

    def growth(
        self, task: Task, belief: Model, value: CostToGo, nominal: Policy, rng: Rng
    ) -> tuple[Growth, str | None]:
        """The constants, and what is wrong with them."""
        x = sample_region(task, belief, nominal, value.backup, rng, self.states)
        costs, values = task.cost(x), value(x)
        if self.theta1 is None or self.theta2 is None:
            growth = Growth.fit(costs, values, value.discount, self.theta3, self.theta4)
        else:
            growth = Growth(value.discount, self.theta1, self.theta2, self.theta3, self.theta4)
        if (values > growth.theta1 * costs + growth.theta2 + 1e-9).any():
            return growth, "a sampled state breaks eq. 29 with the given theta1 and theta2"
        if (self.theta3 > 1 or self.theta4) and (values < self.theta3 * costs + self.theta4 - 1e-9).any():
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
        terms, proved = asdict(growth) | {"delta_c": growth.cost_gap(task.unsafe_cost)}, self.theta1 is not None
        if flaw is None:
            x = sample_level_set(task, belief, value, nominal, rng, self.states)
            constants, known = self._constants(task, belief, value, x, growth.kappa * terms["delta_c"] / 2, rng)
            beta = constants.least_beta(task.states.high - task.states.low) if self.beta is None else self.beta
            pushed, log_spread = constants.value_lipschitz * constants.disturbance, constants.log_spread_term(beta)
            terms |= {"kappa": growth.kappa, "beta": beta} | asdict(constants)
            proved &= known
            if pushed >= constants.room:
                flaw = f"the disturbance's term, {pushed:.4g}, exceeds kappa delta-c / 2 = {constants.room:.4g}"
            elif not constants.holds(beta):
                flaw = f"the spread's term, exp({log_spread:.4g}), exceeds the {constants.room - pushed:.4g} left"
        span = "for all time (eq. 65)" if self.beta is None else "for one step (eq. 68)"
        return Certificate(
            statement=f"Theorem 3: the backup policy is safe {span} for some delta below 1",
            basis="proved" if proved else "estimate",
            assumptions=(BELIEF, DISTURBANCE, OPTIMAL, "the constants hold at every state, and V stays under xi-bar"),
            vacuous=flaw,
            terms=terms,
        ).noted(log)

    def _constants(
        self, task: Task, belief: Model, value: CostToGo, x: Array, room: float, rng: Rng
    ) -> tuple[Robustness, bool]:
        """And whether all that the condition uses were given or proved."""
        slope, scale, spread = value_constant(value, x), belief.gaussian_scale(noisy=False), self.spread
        if spread is None and scale is not None:
            spread = gaussian_distance(scale, task.states.size)
        known = spread is not None and (slope.proved or self.value_lipschitz is not None)
        if spread is None:
            following = belief.sample(rng, 50, noisy=False).step(x, value.backup(x))
            spread = float(np.linalg.norm(following - following.mean(axis=1, keepdims=True), axis=-1).mean(1).max())
        draws = belief.draw(rng, len(x))
        loop = self.loop_lipschitz or steepest(lambda moved: belief.step(moved, value.backup(moved), draws), x)
        bound = belief.disturbance_bound or 0.0
        constants = Robustness(room, self.value_lipschitz or slope.number, loop, spread, bound, value.threshold)
        return constants, known and (self.loop_lipschitz is not None or self.beta is not None)
