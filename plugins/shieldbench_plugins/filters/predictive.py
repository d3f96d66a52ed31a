"""The predictive baseline of section V-B: a sampled search over open-loop plans."""

from typing import Self

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from shieldbench import Array, Filter, FilterPlugin, Model, Policy, Rng, Task
from shieldbench_plugins.filters.lookahead import Lookahead
from shieldbench_plugins.solvers.base import Search
from shieldbench_plugins.solvers.cem import cross_entropy

FEWEST_PARTICLES = 8


class Predictive(FilterPlugin, name="predictive"):
    """Minimises the correction plus a multiple of the worst violations over a short open-loop plan."""

    lookahead: PositiveInt = 10
    multiplier: PositiveFloat = 1e4
    simulations: PositiveInt = Field(5000, description="per decision, over all plans, models and steps")
    models: PositiveInt = Field(4, description="every plan meets all of them, and the worst counts")
    iterations: PositiveInt = 5
    margin: float = Field(0.0, description="that every constraint must keep in the simulations")
    backup: str | None = Field(None, description="a policy whose rollouts seed the search")

    @model_validator(mode="after")
    def _enough_simulations(self) -> Self:
        if self.simulations < (needed := FEWEST_PARTICLES * self.iterations * self.models * self.lookahead):
            raise ValueError(f"simulations must be at least {needed} for this lookahead, models and iterations")
        return self

    def build(self, task: Task, belief: Model, backup: Policy | None, rng: Rng) -> Filter:
        return PlanSearch(self, Lookahead(task, belief, rng, self.models, self.lookahead), backup, rng)


class PlanSearch(Search):
    """Starts from the last plan, shifted by a step. Without a safe plan, it follows the last safe one."""

    def __init__(self, settings: Predictive, lookahead: Lookahead, backup: Policy | None, rng: Rng) -> None:
        self.settings, self.lookahead, self.backup = settings, lookahead, backup
        plans = settings.simulations // (settings.lookahead * len(lookahead.draws))
        self.particles = plans // settings.iterations
        super().__init__(lookahead.task, rng)

    def reset(self) -> None:
        super().reset()
        self.plans = np.empty(0)

    def violation(self, x: Array, plans: Array) -> Array:
        """Summed over the steps, for plans (n, k, steps, action)."""
        flat = plans.reshape(-1, *plans.shape[2:])
        margins = self.lookahead.margins(x.repeat(plans.shape[1], 0), lambda step, _: flat[:, step, None])
        return np.asarray(np.maximum(0, self.settings.margin - margins).sum(axis=1).reshape(plans.shape[:2]))

    def solve(self, x: Array, u: Array) -> tuple[Array, Array]:
        settings, task = self.settings, self.task
        if len(self.plans) != len(x):
            self.plans = task.project(np.zeros((len(x), settings.lookahead, len(self.reach))))
            self.safe_steps = np.zeros(len(x), int)
        noise = self.rng.standard_normal((settings.iterations, self.particles, settings.lookahead, len(self.reach)))
        shifted = np.concatenate([self.plans[:, 1:], self.plans[:, -1:]], axis=1)
        self.plans = np.concatenate([u[:, None], shifted[:, 1:]], axis=1)
        violation = self.violation(x, self.plans[:, None])[:, 0]
        if (rows := violation > 0).any():
            self.plans[rows], violation[rows] = self._search(x[rows], u[rows], shifted[rows], violation[rows], noise)
        self.safe_steps = np.where(violation > 0, self.safe_steps - 1, settings.lookahead)
        if (fallback := (violation > 0) & (self.safe_steps > 0)).any():
            # The state has drifted since that plan was checked, so its next step must still look safe.
            first = self.lookahead.margins(x[fallback], lambda _, __: shifted[fallback, :1], steps=1)[:, 0]
            fallback[fallback] = first >= settings.margin
            self.plans[fallback] = shifted[fallback]
        self.safe_steps[(violation > 0) & ~fallback] = 0
        return self.plans[:, 0].copy(), violation

    def _search(
        self, x: Array, u: Array, shifted: Array, proposed_violation: Array, noise: Array
    ) -> tuple[Array, Array]:
        task, multiplier = self.task, self.settings.multiplier
        violations, scores = [proposed_violation[:, None]], [multiplier * proposed_violation[:, None]]

        def score(plans: Array) -> Array:
            violations.append(self.violation(x, plans))
            scores.append(task.distance(plans[:, :, 0], u[:, None]) + multiplier * violations[-1])
            return scores[-1]

        seeds = self._seeds(x, u, shifted, noise[0])
        score(seeds[:, 1:])
        plans, _ = cross_entropy(task, score, seeds, np.hstack(scores), 0.4 * self.reach, noise[1:])
        return plans, np.hstack(violations)[np.arange(len(x)), np.hstack(scores).argmin(axis=1)]

    def _seeds(self, x: Array, u: Array, shifted: Array, noise: Array) -> Array:
        """Plans whose first action lies between the proposed one and the old plan's, and then the backup's.

        The first has been scored already. Room is left for the simulations of the backup and of the fallback.
        """
        task, count = self.task, (self.particles - 1) // (3 if self.backup else 2)
        shares, origin = np.linspace(0, 1, count)[:, None], task.embed(u)[:, None]
        warm = shifted[:, None].repeat(count, axis=1)
        warm[:, :, 0] = task.project(origin + shares * (task.embed(shifted[:, :1]) - origin))
        if self.backup is None:
            return np.concatenate([warm, task.project(task.embed(warm) + 0.7 * self.reach * noise[:count])], axis=1)
        actions = [
            task.project(origin + shares * (task.embed(self.backup(x))[:, None] - origin)).reshape(-1, u.shape[1])
        ]
        states = x.repeat(count, 0)
        for _ in range(self.settings.lookahead - 1):
            states = self.lookahead.belief.step(states, actions[-1])
            actions.append(self.backup(states))
        return np.concatenate([warm, np.stack(actions, axis=1).reshape(warm.shape)], axis=1)
