"""Plants that push back: heavy tails, and an adversary."""

import math
from dataclasses import dataclass

import numpy as np
from pydantic import Field, PositiveInt

from shieldbench import Array, Model, Rng, Task, Uncertainty, Value
from shieldbench_plugins.uncertainty.additive import AdditiveModel, Bounded, BoundedModel, PerAxis, check_axes, on_axes
from shieldbench_plugins.uncertainty.parameters import Exact


@dataclass(frozen=True)
class StudentModel(AdditiveModel):
    std: Array
    freedom: float

    def raw(self, rng: Rng, n: int) -> Array:
        return self.std * math.sqrt(1 - 2 / self.freedom) * rng.standard_t(self.freedom, (n, self.size))


class HeavyTails(Uncertainty, name="heavy_tails"):
    """Student's t noise on each state axis. It has no exponential moments, so no entropic risk bounds it."""

    std: PerAxis = Field(0.01, description="one number, or one per state axis")
    freedom: float = Field(3.0, gt=2, description="degrees of freedom; fewer make the tails heavier")
    base: Uncertainty = Exact()

    def check(self, task: Task) -> None:
        check_axes(task, std=self.std)

    def build(self, task: Task, base: Model) -> StudentModel:
        return StudentModel(base, task.states.size, on_axes(task, self.std), self.freedom)


@dataclass(frozen=True)
class AdversaryModel(BoundedModel):
    task: Task
    value: Value | None
    ascents: int

    def transition(self, x: Array, u: Array, draw: Array | None, noise: Array | None) -> Array:
        if noise is None:
            return self.base.transition(x, u, draw, None)
        return self.worst(self.base.transition(x, u, draw, noise[:, : -self.size]), noise[:, -self.size :])

    def danger(self, points: Array) -> Array:
        flat = points.reshape(-1, self.size)
        return (self.value(flat) if self.value else -self.task.margin(flat)).reshape(points.shape[:-1])

    def worst(self, centre: Array, guess: Array) -> Array:
        """The most dangerous state found in the ball: the best of its poles and a guess, then steepest ascent."""
        poles, rows = self.bound * np.eye(self.size)[list(self.axes)], np.arange(len(centre))
        tried = centre[:, None] + np.vstack([np.zeros(self.size), poles, -poles])
        tried = np.concatenate([tried, (centre + guess)[:, None]], axis=1)
        dangers = self.danger(tried)
        best, highest = tried[rows, dangers.argmax(axis=1)], dangers.max(axis=1)
        point = best.copy()
        for _ in range(self.ascents):
            slopes = self.danger(point[:, None] + 0.01 * poles) - self.danger(point[:, None] - 0.01 * poles)
            point = centre + slopes / (np.linalg.norm(slopes, axis=1, keepdims=True) + 1e-100) @ poles
            danger = self.danger(point)
            best, highest = np.where((danger > highest)[:, None], point, best), np.maximum(danger, highest)
        return np.asarray(best)


class Adversary(Bounded, name="adversary"):
    """Sees the filter's action, and adds the bounded disturbance that makes the next state most dangerous."""

    value: str | None = Field("value", description="what it maximises; with null it minimises the task's margin")
    ascents: PositiveInt = Field(3, description="steps of its search along the gradient")

    def build(self, task: Task, base: Model, value: Value | None = None) -> AdversaryModel:
        ball = super().build(task, base)
        return AdversaryModel(base, ball.size, ball.bound, ball.axes, task, value, self.ascents)
