"""The cartpole, with safe-control-gym's parameters."""

from functools import cached_property
from typing import ClassVar

import numpy as np
from pydantic import Field, PositiveFloat

from shieldbench import Array, Box, Physics, Rng
from shieldbench_plugins.tasks.affine import Components, Setpoint

GRAVITY = 9.8


class Cartpole(Setpoint, name="cartpole"):
    """A cart that must cross its track with the pole nearly upright; all four states are limited."""

    cart_mass: PositiveFloat = 1.0
    pole_mass: PositiveFloat = 0.1
    half_length: PositiveFloat = 0.5
    max_force: PositiveFloat = 10.0
    bounds: tuple[PositiveFloat, PositiveFloat, PositiveFloat, PositiveFloat] = Field(
        (2.0, 2.0, 0.2, 2.0), description="on the magnitude of each state axis"
    )
    dt: float = Field(0.04, gt=0, le=0.5, description="seconds per step")

    axes: ClassVar[tuple[str, ...]] = ("position", "velocity", "angle", "angular_velocity")

    @cached_property
    def states(self) -> Box:
        return Box.within(1.1 * self.limits.high)

    @cached_property
    def actions(self) -> Box:
        return Box.within(self.max_force)

    @cached_property
    def limits(self) -> Box:
        return Box.within(self.bounds)

    @property
    def physics(self) -> Physics:
        return {"cart_mass": self.cart_mass, "pole_mass": self.pole_mass, "half_length": self.half_length}

    @property
    def goal(self) -> tuple[float, ...]:
        return (0.8 * self.bounds[0], 0.0, 0.0, 0.0)

    def equilibrium(self, physics: Physics) -> tuple[Array, Array]:
        return np.zeros(4), np.zeros(1)

    def start(self, rng: Rng, n: int) -> Array:
        return np.asarray(self.limits.high * Box.between([-0.6, -0.1, -0.2, -0.1], [0, 0.1, 0.2, 0.1]).sample(rng, n))

    def equations(self, x: Components, inputs: Components, physics: Physics) -> Components:
        _, velocity, angle, angular_velocity = x
        sin = np.sin(angle)
        cos = np.cos(angle)
        length = physics["half_length"]
        total_mass = physics["cart_mass"] + physics["pole_mass"]
        pole_share = physics["pole_mass"] / total_mass
        push = inputs[0] / total_mass + pole_share * length * angular_velocity * angular_velocity * sin
        angular_acceleration = (GRAVITY * sin - cos * push) / (length * (4 / 3 - pole_share * cos * cos))
        acceleration = push - pole_share * length * angular_acceleration * cos
        return velocity, acceleration, angular_velocity, angular_acceleration

    def crashed(self, x: Array) -> Array:
        return np.asarray(np.abs(x[:, 2]) >= max(np.pi / 2, self.states.high[2]))
