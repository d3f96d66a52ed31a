"""A mass on a line, between two walls."""

from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from shieldbench import Array, Box, Physics, Rng
from shieldbench_plugins.tasks.affine import Components, Setpoint


class DoubleIntegrator(Setpoint, name="double_integrator"):
    """A mass that must brake before a wall. Its safe set is known in closed form."""

    mass: PositiveFloat = 1.0
    max_force: PositiveFloat = 1.0
    wall: PositiveFloat = Field(1.0, description="the position must stay within this distance of the origin")
    disturbance: NonNegativeFloat = Field(0.0, description="the force of an adversary, at most; idle in `step`")

    axes: ClassVar[tuple[str, ...]] = ("position", "velocity")

    @model_validator(mode="after")
    def _can_brake(self) -> Self:
        if self.disturbance >= self.max_force:
            raise ValueError(f"disturbance ({self.disturbance}) must be less than max_force ({self.max_force})")
        return self

    @cached_property
    def states(self) -> Box:
        return Box.within([1.25 * self.wall, 2.5 * np.sqrt(self.wall * self.max_force / self.mass)])

    @cached_property
    def actions(self) -> Box:
        return Box.within(self.max_force)

    @cached_property
    def disturbances(self) -> Box:
        return Box.within([self.disturbance] if self.disturbance else [])

    @cached_property
    def limits(self) -> Box:
        return Box.within([self.wall, np.inf])

    @property
    def physics(self) -> Physics:
        return {"mass": self.mass}

    @property
    def goal(self) -> tuple[float, ...]:
        return (0.98 * self.wall, 0.0)

    def equilibrium(self, physics: Physics) -> tuple[Array, Array]:
        return np.zeros(2), np.zeros(1)

    def start(self, rng: Rng, n: int) -> Array:
        speed = 0.3 * np.sqrt(self.wall * (self.max_force - self.disturbance) / self.mass)
        return Box.between([-0.8 * self.wall, -speed], [0, speed]).sample(rng, n)

    def equations(self, x: Components, inputs: Components, physics: Physics) -> Components:
        return x[1], sum(inputs) / physics["mass"]
