"""Constrained RL with no filter: SAC on the reward minus a learned price for each violation."""

import math

from pydantic import Field, PositiveFloat

from shieldbench import Array, Environments, Transitions
from shieldbench_plugins.learners.sac.plugin import Sac

MEMORY = 4000
"""Environment steps over which the violation rate is averaged."""
LEAST_MULTIPLIER = 1e-3


class LagrangianSac(Sac, name="sac_lagrangian"):
    """SAC that keeps the share of violating steps within a budget, by ascent on a Lagrange multiplier."""

    budget: float = Field(0.01, gt=0, le=1, description="share of the exploring policy's steps that may violate")
    multiplier: PositiveFloat = Field(1.0, description="the first price of a violation, in units of reward")
    multiplier_rate: PositiveFloat = Field(0.05, description="most change of its logarithm in 1,000 steps")
    multiplier_limit: PositiveFloat = 100.0


class Multiplier:
    """Moves log(price) by (rate - budget) / (rate + budget), which suits any scale of reward and budget."""

    def __init__(self, settings: LagrangianSac) -> None:
        self.settings, self.rate = settings, settings.budget
        self.price = min(settings.multiplier, settings.multiplier_limit)

    def update(self, violations: Array) -> None:
        settings, n = self.settings, len(violations)
        self.rate += min(1, n / MEMORY) * (float(violations.mean()) - self.rate)
        ascent = settings.multiplier_rate * n / 1000 * (self.rate - settings.budget) / (self.rate + settings.budget)
        self.price = min(max(self.price * math.exp(ascent), LEAST_MULTIPLIER), settings.multiplier_limit)


def step_and_count(environments: Environments, u: Array) -> tuple[Transitions, Array]:
    """A step and its violations. As in evaluation, a crash counts for the rest of its episode."""
    steps_left = environments.training.horizon - environments.age - 1
    step = environments.step(u)
    return step, step.violated + step.crashed * steps_left
