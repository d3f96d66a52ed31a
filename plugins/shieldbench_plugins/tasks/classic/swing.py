"""A generator on a power grid, from the slides."""

from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from shieldbench import Array, Box, Physics, Rng
from shieldbench_plugins.tasks.affine import Components, Stabilisable


class Swing(Stabilisable, name="swing"):
    """The swing equation. It pays for mechanical power, and loses synchronism once |angle| exceeds pi."""

    inertia: PositiveFloat = 1.0
    damping: NonNegativeFloat = 0.1
    electrical_power: PositiveFloat = Field(1.0, description="the most that the line can carry")
    min_power: float = 0.2
    max_power: float = 0.95
    dt: float = Field(0.1, gt=0, le=0.5, description="seconds per step")

    axes: ClassVar[tuple[str, ...]] = ("angle", "frequency")

    @model_validator(mode="after")
    def _has_equilibrium(self) -> Self:
        if self.min_power >= self.max_power or abs(self.min_power + self.max_power) >= 2 * self.electrical_power:
            raise ValueError("min_power must be below max_power, and their mean within electrical_power")
        return self

    @cached_property
    def states(self) -> Box:
        return Box.within([2 * np.pi, 4 * np.sqrt(self.electrical_power / self.inertia)])

    @cached_property
    def actions(self) -> Box:
        return Box.between(self.min_power, self.max_power)

    @cached_property
    def limits(self) -> Box:
        return Box.within([np.pi, np.inf])

    @property
    def physics(self) -> Physics:
        return {"inertia": self.inertia, "damping": self.damping, "electrical_power": self.electrical_power}

    def equilibrium(self, physics: Physics) -> tuple[Array, Array]:
        power = (self.actions.low + self.actions.high) / 2
        if abs(power[0]) >= physics["electrical_power"]:
            raise ValueError(f"an electrical_power of {physics['electrical_power']} cannot carry {power[0]}")
        return np.array([np.arcsin(power[0] / physics["electrical_power"]), 0.0]), power

    def start(self, rng: Rng, n: int) -> Array:
        """Near the equilibrium, as after a fault has been cleared."""
        spread = Box.within([0.6, 0.4 * np.sqrt(self.electrical_power / self.inertia)])
        return np.asarray(self.equilibrium(self.physics)[0] + spread.sample(rng, n))

    def equations(self, x: Components, inputs: Components, physics: Physics) -> Components:
        angle, frequency = x
        surplus = inputs[0] - physics["damping"] * frequency - physics["electrical_power"] * np.sin(angle)
        return frequency, surplus / physics["inertia"]

    def reward(self, x: Array, u: Array, x_next: Array) -> Array:
        return u[:, 0].copy()

    def crashed(self, x: Array) -> Array:
        return self.margin(x) < 0

    @property
    def crash_reward(self) -> float:
        return min(0.0, self.min_power)
