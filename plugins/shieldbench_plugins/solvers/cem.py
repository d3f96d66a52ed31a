"""The cross-entropy method, as in section V-B."""

from collections.abc import Callable

import numpy as np
from pydantic import Field, PositiveInt

from shieldbench import Array, Rng, Task
from shieldbench_plugins.solvers.base import FAR, RiskProblem, Solver, ValueFilter, ranks


def cross_entropy(
    task: Task, score: Callable[[Array], Array], seeds: Array, scores: Array, spread: Array, noise: Array
) -> tuple[Array, Array]:
    """The lowest-scoring candidate of each row, and its score. Elites survive from one iteration to the next.

    `seeds` is (n, k, ..., action), already scored; `noise` is (iterations, particles, ..., embedding).
    """
    rows, kept = np.arange(len(seeds))[:, None], min(seeds.shape[1], max(3, noise.shape[1] // 5))
    weights = np.log(kept + 0.5) - np.log(np.arange(1, kept + 1))
    weights = (weights / weights.sum()).reshape(kept, *[1] * (seeds.ndim - 2))
    for draws in noise:
        order = scores.argsort(axis=1, kind="stable")[:, :kept]
        seeds, scores = seeds[rows, order], scores[rows, order]
        elites = task.embed(seeds)
        centre = (weights * elites).sum(axis=1, keepdims=True)
        spread = 0.6 * spread + 0.4 * np.sqrt((weights * (elites - centre) ** 2).sum(axis=1, keepdims=True))
        fresh = task.project(centre + spread * draws)
        seeds, scores = np.concatenate([seeds, fresh], axis=1), np.concatenate([scores, score(fresh)], axis=1)
    best = rows[:, 0], scores.argmin(axis=1)
    return seeds[best], scores[best]


class Cem(Solver, name="cem"):
    """The paper's cross-entropy search: every particle meets all models."""

    iterations: PositiveInt = 5
    particles: int = Field(10, ge=2)

    def filter(self, problem: RiskProblem, rng: Rng) -> ValueFilter:
        return CemFilter(self, problem, rng)

    def simulations(self, models: int) -> int:
        return self.iterations * self.particles * models


class CemFilter(ValueFilter):
    """Its first particles lie on the segment from the proposed action to the backup's, both included."""

    def __init__(self, settings: Cem, problem: RiskProblem, rng: Rng) -> None:
        self.settings = settings
        super().__init__(problem, rng)

    def solve(self, x: Array, u: Array) -> tuple[Array, Array]:
        noise = self.rng.standard_normal((self.settings.iterations - 1, self.settings.particles, len(self.reach)))
        action, excess = u.copy(), self.problem.excess(x, u[:, None])[:, 0]
        if (rows := excess > 0).any():
            action[rows], excess[rows] = self._search(x[rows], u[rows], excess[rows], noise)
        return action, excess

    def _search(self, x: Array, u: Array, proposed_excess: Array, noise: Array) -> tuple[Array, Array]:
        task, excesses = self.task, [proposed_excess[:, None]]
        scores = [FAR + excesses[0]]

        def score(candidates: Array) -> Array:
            excesses.append(self.problem.excess(x, candidates))
            scores.append(ranks(task.distance(candidates, u[:, None]), excesses[-1]))
            return scores[-1]

        origin, backup = task.embed(u)[:, None], task.embed(self.problem.value.backup(x))[:, None]
        segment = task.project(origin + np.linspace(0, 1, self.settings.particles)[1:, None] * (backup - origin))
        score(segment)
        seeds = np.concatenate([u[:, None], segment], axis=1)
        action, _ = cross_entropy(task, score, seeds, np.hstack(scores), 0.4 * self.reach, noise)
        return action, np.hstack(excesses)[np.arange(len(x)), np.hstack(scores).argmin(axis=1)]
