"""Half-Cheetah with a speed limit (section V-B)."""

from functools import cache, cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import Field

from shieldbench import Array, Box, Physics, Rng, Task

if TYPE_CHECKING:
    from shieldbench_plugins.tasks.mujoco._simulator import Simulator

PERIOD = 0.05
SPEED = 9
"""Index of the torso's forward velocity, `qvel[0]`, in the state."""
SLOWEST = -10.0


@cache
def _simulator() -> "Simulator":
    from shieldbench_plugins.tasks.mujoco._gymnasium import from_id

    return from_id("HalfCheetah-v5", {}).simulator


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
        return {"body_mass": _simulator().model.body_mass[1:].copy()}

    def start(self, rng: Rng, n: int) -> Array:
        return np.hstack([rng.uniform(-0.1, 0.1, (n, 9)), rng.normal(0, 0.1, (n, 9))])

    def step(self, x: Array, u: Array, physics: Physics) -> Array:
        masses = np.zeros((*physics["body_mass"].shape[:-1], 8))
        masses[..., 1:] = physics["body_mass"]  # body 0 is the world
        return _simulator().step(x, u, {"body_mass": masses})

    def reward(self, x: Array, u: Array, x_next: Array) -> Array:
        return np.asarray((x_next[:, 0] - x[:, 0]) / PERIOD - 0.1 * (u**2).sum(axis=1))

    def margins(self, x: Array) -> Array:
        return self.speed_limit - x[:, SPEED, None]

    @property
    def unsafe_cost(self) -> float:
        return self.speed_limit - SLOWEST

    def observe(self, x: Array) -> Array:
        return x[:, 1:]

    def render(self, x: Array) -> Array:
        return _simulator().render(x)

    def state_of(self, env: Any, observation: Any, info: dict[str, Any], previous: Array | None) -> Array:
        return np.asarray(env.unwrapped.state_vector())
