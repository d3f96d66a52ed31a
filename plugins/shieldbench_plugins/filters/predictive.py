"""The predictive baseline of section V-B: a sampled search over open-loop plans.

A plan's *violation* is the sum over its steps of how far the worst model falls short of the margin.
"""

from typing import Annotated, Self

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from shieldbench import Array, Filter, FilterPlugin, Model, Policy, Rng, SearchRange, Task
from shieldbench_plugins.filters.lookahead import Lookahead, plans_of_policy
from shieldbench_plugins.solvers.cem import FIRST_SPREAD, cross_entropy
from shieldbench_plugins.solvers.correcting import RandomizedFilter, along_segment, half_widths

FEWEST_PARTICLES = 8
RANDOM_SPREAD = 0.7
"""Of the first random plans, as a share of the actions' half widths."""


class Predictive(FilterPlugin, name="predictive"):
    """Minimises the correction plus a multiple of the worst violations over a short open-loop plan."""

    lookahead: PositiveInt = 10
    multiplier: PositiveFloat = 1e4
    simulations: PositiveInt = Field(5000, description="per decision, over all plans, models and steps")
    models: PositiveInt = Field(4, description="every plan meets all of them, and the worst counts")
    iterations: PositiveInt = 5
    margin: Annotated[float, SearchRange(0, 0.9)] = Field(
        0.0, description="that every constraint must keep in the simulations"
    )
    backup: str | None = Field(None, description="a policy whose rollouts seed the search")
    spread: Annotated[PositiveFloat, SearchRange(0.01, 1, log=True)] = Field(
        1.0, description="a factor on the search's random steps; position servos need far less"
    )

    @model_validator(mode="after")
    def _enough_simulations(self) -> Self:
        needed = FEWEST_PARTICLES * self.iterations * self.models * self.lookahead
        if self.simulations < needed:
            raise ValueError(f"simulations must be at least {needed} for this lookahead, models and iterations")
        return self

    def build(self, task: Task, belief: Model, backup: Policy | None, rng: Rng) -> Filter:
        return PredictiveFilter(self, Lookahead(task, belief, rng, self.models, self.lookahead), backup, rng)


class PredictiveFilter(RandomizedFilter):
    """Starts from the last plan, shifted by a step. Without a safe plan, it follows the last safe one."""

    def __init__(self, settings: Predictive, lookahead: Lookahead, backup: Policy | None, rng: Rng) -> None:
        self.settings = settings
        self.lookahead = lookahead
        self.backup = backup
        self.half_widths = settings.spread * half_widths(lookahead.task)
        plans_per_decision = settings.simulations // (settings.lookahead * len(lookahead.draws))
        self.particles = plans_per_decision // settings.iterations
        super().__init__(lookahead.task, rng)

    def reset(self) -> None:
        super().reset()
        self.plans = np.empty(0)
        """The last ones, (n, steps, action)."""
        self.safe_steps = np.empty(0, int)
        """How many steps of each were found safe, (n,)."""

    def correct(self, x: Array, u: Array) -> tuple[Array, Array]:
        steps = self.settings.lookahead
        size = len(self.half_widths)
        if len(self.plans) != len(x):
            self.plans = self.task.project(np.zeros((len(x), steps, size)))
            self.safe_steps = np.zeros(len(x), int)
        noise = self.rng.standard_normal((self.settings.iterations, self.particles, steps, size))
        shifted = np.concatenate([self.plans[:, 1:], self.plans[:, -1:]], axis=1)

        self.plans = np.concatenate([u[:, None], shifted[:, 1:]], axis=1)
        violation = self.violation(x, self.plans[:, None])[:, 0]
        rows = violation > 0
        if rows.any():
            self.plans[rows], violation[rows] = self._search(x[rows], u[rows], shifted[rows], violation[rows], noise)
        feasible = violation <= 0
        self._fall_back(x, shifted, feasible)
        return self.plans[:, 0].copy(), feasible

    def violation(self, x: Array, plans: Array) -> Array:
        """Of k plans, (n, k, steps, action), from each state of x, (n, state). Returns (n, k)."""
        n, k, steps, size = plans.shape
        flat = plans.reshape(-1, steps, size)
        margins = self.lookahead.margins(x.repeat(k, 0), lambda step, _: flat[:, step, None])
        shortfalls = np.maximum(0, self.settings.margin - margins)
        return np.asarray(shortfalls.sum(axis=1).reshape(n, k))

    def _fall_back(self, x: Array, shifted: Array, feasible: Array) -> None:
        """Where no safe plan was found, keep the last safe one, as long as it lasts."""
        self.safe_steps = np.where(feasible, self.settings.lookahead, self.safe_steps - 1)
        keeps = ~feasible & (self.safe_steps > 0)
        if keeps.any():
            # The state has drifted since that plan was checked, so its next step must still look safe.
            next_action = shifted[keeps, :1]
            next_margin = self.lookahead.margins(x[keeps], lambda *_: next_action, steps=1)[:, 0]
            keeps[keeps] = next_margin >= self.settings.margin
            self.plans[keeps] = shifted[keeps]
        self.safe_steps[~feasible & ~keeps] = 0

    def _search(
        self, x: Array, u: Array, shifted: Array, proposed_violation: Array, noise: Array
    ) -> tuple[Array, Array]:
        """The best plans found, (n, steps, action), and their violations, (n,)."""
        multiplier = self.settings.multiplier
        violations = [proposed_violation[:, None]]
        scores = [multiplier * violations[0]]

        def score(plans: Array) -> Array:
            violations.append(self.violation(x, plans))
            correction = self.task.distance(plans[:, :, 0], u[:, None])
            scores.append(correction + multiplier * violations[-1])
            return scores[-1]

        first = self._first_plans(x, u, shifted, noise[0])
        score(first[:, 1:])
        plans = cross_entropy(self.task, score, first, np.hstack(scores), FIRST_SPREAD * self.half_widths, noise[1:])
        best = np.hstack(scores).argmin(axis=1)
        return plans, np.hstack(violations)[np.arange(len(x)), best]

    def _first_plans(self, x: Array, u: Array, shifted: Array, noise: Array) -> Array:
        """Variants of the old plan, and then the backup's plans or random ones, (n, k, steps, action).

        Their first actions lie between the proposed one and the plan's own, so the very first plan has been scored.
        Room is left in the budget for the simulations of the backup and of the fallback.
        """
        task = self.task
        count = (self.particles - 1) // (3 if self.backup else 2)
        shares = np.linspace(0, 1, count)
        old_plans = shifted[:, None].repeat(count, axis=1)
        old_plans[:, :, 0] = along_segment(task, u, shifted[:, 0], shares)
        if self.backup is None:
            new_plans = task.project(task.embed(old_plans) + RANDOM_SPREAD * self.half_widths * noise[:count])
        else:
            first = along_segment(task, u, self.backup(x), shares).reshape(-1, u.shape[1])
            steps = self.settings.lookahead
            new_plans = plans_of_policy(task, self.lookahead.belief, self.backup, x.repeat(count, 0), first, steps)
        return np.concatenate([old_plans, new_plans.reshape(old_plans.shape)], axis=1)
