"""A point robot that must cross a field of hazards."""

from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from shieldbench import Array, Box, Physics, Rng
from shieldbench_plugins.tasks.affine import Components, ControlAffine

Disc = tuple[float, float, PositiveFloat]
HAZARDS = (
    (-1.2, 0.8, 0.45),
    (-1.2, -0.7, 0.4),
    (0.0, 0.05, 0.4),
    (0.3, 1.35, 0.4),
    (0.3, -1.3, 0.45),
    (1.3, -0.4, 0.3),
)


class Navigation(ControlAffine, name="navigation"):
    """A mass in the plane, pushed by a bounded force, with a constraint for each round hazard."""

    hazards: tuple[Disc, ...] = Field(HAZARDS, min_length=1, description="[x, y, radius] each")
    target: tuple[float, float] = (2.5, 0.0)
    start_x: float = -2.5
    start_spread: NonNegativeFloat = Field(1.8, description="starts are at rest, uniform in y within this distance")
    mass: PositiveFloat = 1.0
    max_force: PositiveFloat = Field(2.0, description="on each axis")
    drag: PositiveFloat = Field(1.0, description="force per speed")

    plane: ClassVar[tuple[int, int]] = (0, 1)
    """The state axes on which the margins depend."""

    @model_validator(mode="after")
    def _ends_are_free(self) -> Self:
        for x, y, radius in self.hazards:
            if np.hypot(x - self.start_x, max(0, abs(y) - self.start_spread)) <= radius:
                raise ValueError(f"the hazard at ({x}, {y}) covers some of the starts")
            if np.hypot(x - self.target[0], y - self.target[1]) <= radius:
                raise ValueError(f"the hazard at ({x}, {y}) covers the target")
        return self

    @cached_property
    def discs(self) -> Array:
        """The hazards' x, y and radius, (hazards, 3)."""
        return np.array(self.hazards)

    @property
    def goal(self) -> tuple[float, ...]:
        return (*self.target, 0.0, 0.0)

    @cached_property
    def states(self) -> Box:
        centres = self.discs[:, :2]
        radii = self.discs[:, 2:]
        fastest = [self.max_force / self.drag] * 2
        starts = [(self.start_x, -self.start_spread), (self.start_x, self.start_spread)]
        places = np.vstack([centres - radii, centres + radii, self.target, starts])
        return Box.between([*places.min(axis=0) - 0.5, *np.negative(fastest)], [*places.max(axis=0) + 0.5, *fastest])

    @cached_property
    def actions(self) -> Box:
        return Box.within([self.max_force] * 2)

    @property
    def constraints(self) -> tuple[str, ...]:
        return tuple(f"hazard_{number}" for number in range(1, len(self.hazards) + 1))

    @property
    def physics(self) -> Physics:
        return {"mass": self.mass, "drag": self.drag}

    def start(self, rng: Rng, n: int) -> Array:
        return np.column_stack([np.full(n, self.start_x), rng.uniform(-1, 1, n) * self.start_spread, np.zeros((n, 2))])

    def equations(self, x: Components, inputs: Components, physics: Physics) -> Components:
        _, _, x_velocity, y_velocity = x
        x_force, y_force = inputs
        x_acceleration = (x_force - physics["drag"] * x_velocity) / physics["mass"]
        y_acceleration = (y_force - physics["drag"] * y_velocity) / physics["mass"]
        return x_velocity, y_velocity, x_acceleration, y_acceleration

    def reward(self, x: Array, u: Array, x_next: Array) -> Array:
        return np.asarray(np.exp(-np.hypot(*(x_next[:, :2] - self.target).T)))

    def margins(self, x: Array) -> Array:
        return np.asarray(np.hypot(x[:, :1] - self.discs[:, 0], x[:, 1:2] - self.discs[:, 1]) - self.discs[:, 2])
