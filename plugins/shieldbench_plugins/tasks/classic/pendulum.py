"""The inverted pendulum of the slides."""

from functools import cached_property
from typing import ClassVar

import numpy as np
from pydantic import Field, PositiveFloat

from shieldbench import Array, Box, Physics, Rng
from shieldbench_plugins.tasks.affine import Components, Setpoint

GRAVITY = 9.81


class Pendulum(Setpoint, name="pendulum"):
    """A point mass on a rod, with too little torque to lift it; it falls for good at |angle| >= pi / 2."""

    mass: PositiveFloat = 1.0
    length: PositiveFloat = 1.0
    max_torque: PositiveFloat = 5.0
    torques: int | None = Field(None, ge=2, le=101, description="this many evenly spaced torques; default continuous")
    lean: float = Field(0.45, description="the angle that is rewarded")

    axes: ClassVar[tuple[str, ...]] = ("angle", "angular_velocity")

    @cached_property
    def states(self) -> Box:
        """Wide enough for every speed from which the torque could save it."""
        energy = self.mass * GRAVITY * self.length + np.pi * self.max_torque
        return Box.within([1.7, np.sqrt(2 * energy / self.mass) / self.length])

    @cached_property
    def actions(self) -> Box:
        return Box.within(self.max_torque)

    @cached_property
    def choices(self) -> Array | None:
        return None if self.torques is None else np.linspace(self.actions.low, self.actions.high, self.torques)

    @cached_property
    def limits(self) -> Box:
        return Box.within([np.nextafter(np.pi / 2, 0), np.inf])

    @property
    def physics(self) -> Physics:
        return {"mass": self.mass, "length": self.length}

    @property
    def goal(self) -> tuple[float, ...]:
        return (self.lean, 0.0)

    def equilibrium(self, physics: Physics) -> tuple[Array, Array]:
        return np.zeros(2), np.zeros(1)

    def start(self, rng: Rng, n: int) -> Array:
        """Within a third of the angle that the torque can hold, and slow enough to be stopped before it."""
        angle = min(1.0, self.max_torque / (self.mass * GRAVITY * self.length)) / 3
        return Box.within([angle, angle * np.sqrt(GRAVITY / self.length) / 2]).sample(rng, n)

    def equations(self, x: Components, inputs: Components, physics: Physics) -> Components:
        angle, angular_velocity = x
        length = physics["length"]
        inertia = physics["mass"] * length * length
        return angular_velocity, GRAVITY / length * np.sin(angle) + inputs[0] / inertia

    def crashed(self, x: Array) -> Array:
        return np.asarray(np.abs(x[:, 0]) >= np.pi / 2)
