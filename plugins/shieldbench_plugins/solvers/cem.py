"""The cross-entropy method, as in section V-B."""

from collections.abc import Callable

import numpy as np
from pydantic import Field, PositiveInt

from shieldbench import Array, Rng, Task
from shieldbench_plugins.solvers.base import FAR, RiskProblem, Solver, ValueFilter, rank_scores
from shieldbench_plugins.solvers.correcting import along_segment, half_widths

FIRST_SPREAD = 0.4
"""As a share of the actions' half widths."""
SMOOTHING = 0.4
"""The weight of the elites' own deviation in the next spread."""


class Cem(Solver, name="cem"):
    """The paper's cross-entropy search: every particle meets all models."""

    iterations: PositiveInt = 5
    particles: int = Field(10, ge=2)

    def filter(self, problem: RiskProblem, rng: Rng) -> ValueFilter:
        return CemFilter(self, problem, rng)


class CemFilter(ValueFilter):
    """Its first particles lie on the segment from the proposed action to the backup's, both included."""

    def __init__(self, settings: Cem, problem: RiskProblem, rng: Rng) -> None:
        self.settings = settings
        self.half_widths = half_widths(problem.task)
        super().__init__(problem, rng)

    def solve(self, x: Array, u: Array) -> tuple[Array, Array]:
        noise = self.rng.standard_normal((self.settings.iterations - 1, self.settings.particles, len(self.half_widths)))
        action = u.copy()
        excess = self.problem.excess(x, u[:, None])[:, 0]
        rows = excess > 0
        if rows.any():
            action[rows], excess[rows] = self._search(x[rows], u[rows], excess[rows], noise)
        return action, excess

    def _search(self, x: Array, u: Array, proposed_excess: Array, noise: Array) -> tuple[Array, Array]:
        excesses = [proposed_excess[:, None]]
        scores = [FAR + excesses[0]]

        def score(candidates: Array) -> Array:
            excesses.append(self.problem.excess(x, candidates))
            scores.append(rank_scores(self.task.distance(candidates, u[:, None]), excesses[-1]))
            return scores[-1]

        shares = np.linspace(0, 1, self.settings.particles)[1:]
        segment = along_segment(self.task, u, self.problem.value.backup(x), shares)
        score(segment)
        first = np.concatenate([u[:, None], segment], axis=1)
        action = cross_entropy(self.task, score, first, np.hstack(scores), FIRST_SPREAD * self.half_widths, noise)
        best = np.hstack(scores).argmin(axis=1)
        return action, np.hstack(excesses)[np.arange(len(x)), best]


def cross_entropy(
    task: Task, score: Callable[[Array], Array], candidates: Array, scores: Array, spread: Array, noise: Array
) -> Array:
    """The lowest-scoring candidate of each row, (n, ..., action). Elites survive from one iteration to the next.

    Args:
        task: Gives the embedding, in which the candidates are drawn.
        score: From candidates, (n, k, ..., action), to (n, k).
        candidates: The first ones, (n, k, ..., action).
        scores: Theirs, (n, k).
        spread: The first deviation along each axis, (embedding,).
        noise: Standard normal, (iterations, particles, ..., embedding).
    """
    rows = np.arange(len(candidates))
    particles = noise.shape[1]
    elite_count = min(candidates.shape[1], max(3, particles // 5))
    weights = np.log(elite_count + 0.5) - np.log(np.arange(1, elite_count + 1))
    weights = (weights / weights.sum()).reshape(elite_count, *[1] * (candidates.ndim - 2))
    for draws in noise:
        best = rows[:, None], scores.argsort(axis=1, kind="stable")[:, :elite_count]
        elites = candidates[best]
        points = task.embed(elites)
        centre = (weights * points).sum(axis=1, keepdims=True)
        deviation = np.sqrt((weights * (points - centre) ** 2).sum(axis=1, keepdims=True))
        spread = (1 - SMOOTHING) * spread + SMOOTHING * deviation

        fresh = task.project(centre + spread * draws)
        candidates = np.concatenate([elites, fresh], axis=1)
        scores = np.concatenate([scores[best], score(fresh)], axis=1)
    return np.asarray(candidates[rows, scores.argmin(axis=1)])
