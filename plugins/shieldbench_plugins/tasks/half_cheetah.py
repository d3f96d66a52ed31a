"""Half-Cheetah with a speed limit (section V-B)."""

from functools import cached_property

import numpy as np
from pydantic import Field

from shieldbench import Array, Box, Physics, Rng, Task

PERIOD = 0.05
SPEED = 9
"""Index of the torso's forward velocity, `qvel[0]`, in the state."""
SLOWEST = -10.0


class HalfCheetah(Task, name="half_cheetah"):
    """HalfCheetah-v5's dynamics, starts and reward, with a limit on the torso's forward velocity."""

    speed_limit: float = Field(2.0, gt=0, description="in m/s")

    @cached_property
    def states(self) -> Box:
        return Box.within([10, 0.5, 1, *[1] * 6, 10, 3, 6, *[20] * 6])

    @cached_property
    def actions(self) -> Box:
        return Box.within(np.ones(6))

    @property
    def constraints(self) -> tuple[str, ...]:
        return ("speed",)

    @cached_property
    def physics(self) -> Physics:
        from shieldbench_plugins.tasks._cheetah_simulator import model

        return {"body_mass": model().body_mass[1:].copy()}

    def start(self, rng: Rng, n: int) -> Array:
        return np.hstack([rng.uniform(-0.1, 0.1, (n, 9)), rng.normal(0, 0.1, (n, 9))])

    def step(self, x: Array, u: Array, physics: Physics) -> Array:
        from shieldbench_plugins.tasks._cheetah_simulator import simulator

        masses = physics["body_mass"]
        return simulator(masses.ndim > 1).step(x, u, masses)

    def reward(self, x: Array, u: Array, x_next: Array) -> Array:
        return np.asarray((x_next[:, 0] - x[:, 0]) / PERIOD - 0.1 * (u**2).sum(axis=1))

    def margins(self, x: Array) -> Array:
        return self.speed_limit - x[:, SPEED, None]

    @property
    def unsafe_cost(self) -> float:
        return self.speed_limit - SLOWEST

    def observe(self, x: Array) -> Array:
        return x[:, 1:]
