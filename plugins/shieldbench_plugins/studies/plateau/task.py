"""A task that is small and smooth enough for every guarantee to be proved, and audited a million times."""

import math
from functools import cached_property

import numpy as np
from pydantic import Field

from shieldbench import Array, Box, Physics, Rng
from shieldbench_plugins.tasks.smooth import Smooth


class Plateau(Smooth, name="plateau"):
    """A point laps a sloping disc of radius 1, and earns most at its rim: x+ = x + u + slope sin(2 x)."""

    push: float = Field(0.5, gt=0, le=1, description="largest action along each axis")
    slope: float = Field(0.1, ge=0, description="of the ground, which falls away from the centre")

    @cached_property
    def states(self) -> Box:
        return Box.within([1.3, 1.3])

    @cached_property
    def actions(self) -> Box:
        return Box.within([self.push] * 2)

    @property
    def constraints(self) -> tuple[str, ...]:
        return ("rim",)

    @property
    def physics(self) -> Physics:
        return {"slope": self.slope}

    def start(self, rng: Rng, n: int) -> Array:
        return rng.uniform(-0.5, 0.5, (n, 2))

    def step(self, x: Array, u: Array, physics: Physics) -> Array:
        return np.asarray(x + u + np.reshape(physics["slope"], (-1, 1)) * np.sin(2 * x))

    def lipschitz(self, physics: Physics) -> float:
        return math.hypot(1 + 2 * abs(physics["slope"]), 1)

    def reward(self, x: Array, u: Array, x_next: Array) -> Array:
        """Twice the area swept anticlockwise around the centre."""
        return np.asarray(x[:, 0] * x_next[:, 1] - x[:, 1] * x_next[:, 0])

    def margins(self, x: Array) -> Array:
        return np.asarray(1 - np.sqrt(x[:, :1] ** 2 + x[:, 1:] ** 2))
