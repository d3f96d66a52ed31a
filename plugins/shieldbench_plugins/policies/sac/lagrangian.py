"""Constrained RL with no filter: SAC on the reward minus a learned price for each violation."""

import math

from pydantic import Field, PositiveFloat

from shieldbench import Array, Environments, Log, Model, Policy, Rng, Task, Transitions
from shieldbench_plugins.policies.sac.plugin import SoftActorCritic
from shieldbench_plugins.policies.sac.supervisor import Supervisor

LEAST_MULTIPLIER = 1e-3


class LagrangianSac(SoftActorCritic, name="sac_lagrangian"):
    """SAC on the plant that keeps the share of violating steps within a budget, by a Lagrange multiplier."""

    budget: float = Field(0.01, gt=0, le=1, description="share of the exploring policy's steps that may violate")
    multiplier: PositiveFloat = Field(10.0, description="the first price of a violation, in units of reward")
    multiplier_rate: PositiveFloat = Field(0.01, description="most change of its logarithm in 1,000 steps")
    multiplier_limit: PositiveFloat = 100.0

    def build(self, task: Task, plant: Model, rng: Rng, log: Log) -> Policy:
        return self.learn_on_plant(task, plant, rng, log, LagrangeSupervisor(self))


class LagrangeSupervisor(Supervisor):
    """The cost is a violation, and its price the Lagrange multiplier, as the learner's `settings` describe it.

    log(price) moves by (rate - budget) / (rate + budget), which suits any scale of reward and budget.
    """

    def __init__(self, settings: LagrangianSac) -> None:
        first = min(settings.multiplier, settings.multiplier_limit)
        super().__init__(multiplier=first, exploring_violation_rate=settings.budget)
        self.settings = settings

    @property
    def price(self) -> float:
        return self.statistics["multiplier"]

    def step(self, environments: Environments, u: Array) -> tuple[Transitions, Array]:
        """As in evaluation, a crash counts for the rest of its episode. To the critics it lasts for ever."""
        steps_left = environments.training.horizon - environments.age - 1
        step = environments.step(u)
        self.update(step.violated + step.crashed * steps_left)
        discount = self.settings.discount
        return step, step.violated + discount / (1 - discount) * step.crashed

    def update(self, violations: Array) -> None:
        """Move the multiplier, given the violating steps that each environment has just added, (n,)."""
        settings = self.settings
        rate = self.average("exploring_violation_rate", violations)
        step_size = settings.multiplier_rate * len(violations) / 1000
        ascent = step_size * (rate - settings.budget) / (rate + settings.budget)
        multiplier = self.price * math.exp(ascent)
        self.statistics["multiplier"] = min(max(multiplier, LEAST_MULTIPLIER), settings.multiplier_limit)
