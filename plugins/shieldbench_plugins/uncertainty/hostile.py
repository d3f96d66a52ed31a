"""Plants that push back: heavy tails, and an adversary."""

import math
from dataclasses import dataclass, field

import numpy as np
from pydantic import Field, PositiveInt

from shieldbench import Array, Model, Rng, Task, Uncertainty, Value, stored_as
from shieldbench_plugins.uncertainty.additive import AdditiveModel, Bounded, BoundedModel, PerAxis, check_axes, on_axes
from shieldbench_plugins.uncertainty.parameters import Exact


@stored_as("model.student")
@dataclass(frozen=True)
class StudentModel(AdditiveModel):
    """Student's t with `freedom` degrees of freedom, scaled to the deviation `std`, (state,)."""

    std: Array
    freedom: float

    def raw(self, rng: Rng, n: int) -> Array:
        return np.asarray(self.std * math.sqrt(1 - 2 / self.freedom) * rng.standard_t(self.freedom, (n, self.size)))


class HeavyTails(Uncertainty, name="heavy_tails"):
    """Student's t noise on each state axis. It has no exponential moments, so no entropic risk bounds it."""

    std: PerAxis = Field(0.01, description="one number, or one per state axis")
    freedom: float = Field(3.0, gt=2, description="degrees of freedom; fewer make the tails heavier")
    base: Uncertainty = Exact()

    def check(self, task: Task) -> None:
        check_axes(task, std=self.std)

    def build(self, task: Task, base: Model) -> StudentModel:
        return StudentModel(base, task.states.size, on_axes(task, self.std), self.freedom, task=task)


@stored_as("model.adversary")
@dataclass(frozen=True)
class WorstDisturbanceModel(BoundedModel):
    """Moves the next state to where `value` is highest in the ball, or without one, to where the margin is lowest."""

    task: Task = field(kw_only=True)
    value: Value | None
    ascents: int

    def transition(self, x: Array, u: Array, draw: Array | None, noise: Array | None) -> Array:
        if noise is None:
            return self.base.transition(x, u, draw, None)
        centre = self.base.transition(x, u, draw, noise[:, : -self.size])
        return self.task.nearest_state(self.worst(centre, noise[:, -self.size :]))

    def objective(self, points: Array) -> Array:
        """What the adversary maximises: from (..., state) to (...)."""
        flat = points.reshape(-1, self.size)
        return (self.value(flat) if self.value else -self.task.margin(flat)).reshape(points.shape[:-1])

    def worst(self, centre: Array, guess: Array) -> Array:
        """The worst state found in each ball, (n, state): the best of its poles and a guess, then steepest ascent.

        Args:
            centre: (n, state)
            guess: A disturbance to try, (n, state).
        """
        poles = self.bound * np.eye(self.size)[list(self.axes)]
        tried = centre[:, None] + np.vstack([np.zeros(self.size), poles, -poles])
        tried = np.concatenate([tried, (centre + guess)[:, None]], axis=1)
        scores = self.objective(tried)
        best = tried[np.arange(len(centre)), scores.argmax(axis=1)]
        best_score = scores.max(axis=1)
        point = best.copy()
        for _ in range(self.ascents):
            slopes = self.objective(point[:, None] + 0.01 * poles) - self.objective(point[:, None] - 0.01 * poles)
            direction = slopes / (np.linalg.norm(slopes, axis=1, keepdims=True) + 1e-100)
            point = centre + direction @ poles
            score = self.objective(point)
            best = np.where((score > best_score)[:, None], point, best)
            best_score = np.maximum(score, best_score)
        return np.asarray(best)


class Adversary(Bounded, name="adversary"):
    """Sees the filter's action, and adds the bounded disturbance that makes the next state most dangerous."""

    value: str | None = Field("value", description="what it maximises; with null it minimises the task's margin")
    ascents: PositiveInt = Field(3, description="steps of its search along the gradient")

    def build(self, task: Task, base: Model, value: Value | None = None) -> WorstDisturbanceModel:
        ball = super().build(task, base)
        return WorstDisturbanceModel(base, ball.size, ball.bound, ball.axes, value, self.ascents, task=task)
