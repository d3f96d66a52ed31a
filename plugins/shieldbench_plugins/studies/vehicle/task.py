"""The vehicle that must pass a round obstacle (section V-A)."""

from functools import cached_property
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from shieldbench import Array, Box, Physics, Rng, Task


class Vehicle(Task, name="vehicle"):
    """A point that picks its speed and heading (eq. 83), with an obstacle at the origin (eq. 85).

    The parameter `drift` is zeta of eq. 92: it shifts the vehicle vertically by (1 + speed) * drift.
    """

    max_speed: float = Field(0.01, gt=0, description="distance per step")
    radius: float = Field(1.0, gt=0, description="of the obstacle")
    cost_radius: float = Field(2.0, gt=0, description="the cost is zero beyond it (eq. 87)")
    goal: tuple[float, float] = (-2.5, 0.0)
    start_x: float = 2.5
    start_spread: float = Field(2.0, ge=0, description="starts are uniform in y within this distance of the axis")

    @model_validator(mode="after")
    def _cost_covers_obstacle(self) -> Self:
        if self.cost_radius <= self.radius:
            raise ValueError(f"cost_radius ({self.cost_radius}) must exceed radius ({self.radius})")
        return self

    @cached_property
    def states(self) -> Box:
        return Box.within([1.5 * self.cost_radius] * 2)

    @cached_property
    def actions(self) -> Box:
        return Box.between([0, -np.pi], [self.max_speed, np.pi])

    @property
    def constraints(self) -> tuple[str, ...]:
        return ("obstacle",)

    @property
    def physics(self) -> Physics:
        return {"drift": 0.0}

    def start(self, rng: Rng, n: int) -> Array:
        return np.column_stack([np.full(n, self.start_x), rng.uniform(-1, 1, n) * self.start_spread])

    def step(self, x: Array, u: Array, physics: Physics) -> Array:
        x_next: Array = x + self.embed(u)
        x_next[:, 1] += (1 + u[:, 0]) * physics["drift"]
        return x_next

    def reward(self, x: Array, u: Array, x_next: Array) -> Array:
        return np.asarray(-((x - self.goal) ** 2).sum(axis=1))

    def margins(self, x: Array) -> Array:
        return np.asarray(np.hypot(x[:, :1], x[:, 1:]) - self.radius)

    @property
    def unsafe_cost(self) -> float:
        return self.cost_radius - self.radius

    def embed(self, u: Array) -> Array:
        """The displacement. Under the norm of (speed, heading) a filter would only ever brake."""
        return np.asarray(u[..., :1] * np.stack([np.sin(u[..., 1]), np.cos(u[..., 1])], axis=-1))

    def project(self, points: Array) -> Array:
        across = points[..., 0]
        up = points[..., 1]
        speed = np.minimum(np.hypot(across, up), self.max_speed)
        return np.stack([speed, np.arctan2(across, up)], axis=-1)
