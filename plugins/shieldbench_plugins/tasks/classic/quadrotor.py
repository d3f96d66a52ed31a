"""The planar quadrotor, with safe-control-gym's parameters."""

from functools import cached_property
from typing import ClassVar

import numpy as np
from pydantic import Field, PositiveFloat

from shieldbench import Array, Box, Physics, Rng
from shieldbench_plugins.tasks.affine import Components, Setpoint

GRAVITY = 9.8
LEVER = 0.0397 / 2**0.5


class Quadrotor(Setpoint, name="quadrotor"):
    """Two thrusts carry it to a point near the floor and a wall; all six states are limited."""

    mass: PositiveFloat = 0.027
    inertia: PositiveFloat = 1.4e-5
    dt: float = Field(0.02, gt=0, le=0.5, description="seconds per step")

    axes: ClassVar[tuple[str, ...]] = ("x", "x_velocity", "z", "z_velocity", "pitch", "pitch_rate")
    positions: ClassVar[tuple[int, ...]] = (0, 2)

    @cached_property
    def states(self) -> Box:
        spare = 0.05 * (self.limits.high - self.limits.low)
        return Box(self.limits.low - spare, self.limits.high + spare)

    @cached_property
    def actions(self) -> Box:
        return Box.between([0.0563] * 2, [0.2967] * 2)

    @cached_property
    def limits(self) -> Box:
        return Box.between([-2, -2, 0, -2, -0.2, -1], [2, 2, 2, 2, 0.2, 1])

    @property
    def physics(self) -> Physics:
        return {"mass": self.mass, "inertia": self.inertia}

    @property
    def goal(self) -> tuple[float, ...]:
        return (1.6, 0.0, 0.2, 0.0, 0.0, 0.0)

    def equilibrium(self, physics: Physics) -> tuple[Array, Array]:
        return np.array([0.0, 0, 1, 0, 0, 0]), np.full(2, physics["mass"] * GRAVITY / 2)

    def start(self, rng: Rng, n: int) -> Array:
        return Box.between([-1, -0.2, 0.8, -0.2, -0.04, -0.1], [0, 0.2, 1.5, 0.2, 0.04, 0.1]).sample(rng, n)

    def equations(self, x: Components, inputs: Components, physics: Physics) -> Components:
        _, x_velocity, _, z_velocity, pitch, pitch_rate = x
        left, right = inputs
        thrust_per_mass = (left + right) / physics["mass"]
        x_acceleration = thrust_per_mass * np.sin(pitch)
        z_acceleration = thrust_per_mass * np.cos(pitch) - GRAVITY
        pitch_acceleration = LEVER * (right - left) / physics["inertia"]
        return x_velocity, x_acceleration, z_velocity, z_acceleration, pitch_rate, pitch_acceleration

    def crashed(self, x: Array) -> Array:
        return np.asarray(np.abs(x[:, 4]) >= np.pi / 2)
