"""Half-Cheetah with a speed limit (section V-B)."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field

from shieldbench import Array, Box, Physics, Rng
from shieldbench_plugins.tasks.mujoco.quantities import Limit
from shieldbench_plugins.tasks.mujoco.task import RobotTask

if TYPE_CHECKING:
    from shieldbench_plugins.tasks.mujoco._robot import Robot

SLOWEST = -10.0


class HalfCheetah(RobotTask, name="half_cheetah"):
    """HalfCheetah-v5's dynamics, starts and reward, with a limit on the torso's forward velocity.

    A preset of `mujoco`. As in the paper, its parameters are the bodies' masses in kg, which leave the inertias alone.
    """

    speed_limit: float = Field(2.0, gt=0, description="in m/s")

    def load_robot(self) -> Robot:
        from shieldbench_plugins.tasks.mujoco._ids import from_id

        return from_id("HalfCheetah-v5", {})

    @cached_property
    def named_limits(self) -> dict[str, Limit]:
        return {"speed": Limit(joint="rootx", of="velocity", max=self.speed_limit)}

    @cached_property
    def states(self) -> Box:
        return Box.within([10, 0.5, 1, *[1] * 6, 10, 3, 6, *[20] * 6])

    @property
    def unsafe_cost(self) -> float:
        return self.speed_limit - SLOWEST

    @cached_property
    def physics(self) -> Physics:
        return {"body_mass": self.robot.model.body_mass[1:].copy()}

    @cached_property
    def _nominal_mass_bytes(self) -> bytes:
        return bytes(self.robot.model.body_mass[1:].tobytes())

    def step(self, x: Array, u: Array, physics: Physics) -> Array:
        given = physics["body_mass"]
        if given.tobytes() == self._nominal_mass_bytes:
            return self.robot.step(x, u, {})
        masses = np.zeros((*given.shape[:-1], 8))
        masses[..., 1:] = given  # body 0 is the world
        return self.robot.step(x, u, {"body_mass": masses})

    def start(self, rng: Rng, n: int) -> Array:
        """The id's distribution, drawn for all rows at once."""
        return np.hstack([rng.uniform(-0.1, 0.1, (n, 9)), rng.normal(0, 0.1, (n, 9))])

    def reward(self, x: Array, u: Array, x_next: Array) -> Array:
        """The id's; the robot's own formula rounds differently."""
        return np.asarray((x_next[:, 0] - x[:, 0]) / self.dt - 0.1 * (u**2).sum(axis=1))
