"""Two aircraft in a plane: the collision game of Mitchell, Bayen and Tomlin."""

from functools import cached_property
from typing import ClassVar

import numpy as np
from pydantic import Field, PositiveFloat

from shieldbench import Array, Box, Physics, Rng
from shieldbench_plugins.tasks.affine import Components, ControlAffine

INTERCEPT_GAIN = 4.0


class Air3d(ControlAffine, name="air3d"):
    """An evader that wants to fly straight, and a pursuer. The state is the pursuer's pose in the evader's frame."""

    evader_speed: PositiveFloat = 5.0
    pursuer_speed: PositiveFloat = 5.0
    capture_radius: PositiveFloat = 5.0
    evader_turn_rate: PositiveFloat = Field(1.0, description="at most, in radians per second")
    pursuer_turn_rate: PositiveFloat = Field(1.0, description="at most, in radians per second")

    periodic: ClassVar[tuple[int, ...]] = (2,)

    @cached_property
    def states(self) -> Box:
        """[-6, 20] x [-10, 10] x [0, 2 pi] by default; it grows with the capture radius and the turning circles."""
        radius = self.capture_radius
        circle = max(self.evader_speed, self.pursuer_speed) / self.evader_turn_rate
        return Box.between([-radius - 1, -radius - circle, 0], [radius + 3 * circle, radius + circle, 2 * np.pi])

    @cached_property
    def actions(self) -> Box:
        return Box.within(self.evader_turn_rate)

    @cached_property
    def disturbances(self) -> Box:
        return Box.within(self.pursuer_turn_rate)

    @property
    def constraints(self) -> tuple[str, ...]:
        return ("capture",)

    @property
    def physics(self) -> Physics:
        return {"evader_speed": self.evader_speed, "pursuer_speed": self.pursuer_speed}

    def start(self, rng: Rng, n: int) -> Array:
        """The pursuer approaches from ahead, at the far end of `states`."""
        far, side, _ = self.states.high
        return Box.between([0.97 * far, -side / 2, np.pi - 0.6], [far, side / 2, np.pi + 0.6]).sample(rng, n)

    def equations(self, x: Components, inputs: Components, physics: Physics) -> Components:
        ahead, left, heading = x
        turn, pursuer_turn = inputs
        speed = physics["pursuer_speed"]
        return (
            speed * np.cos(heading) - physics["evader_speed"] + turn * left,
            speed * np.sin(heading) - turn * ahead,
            pursuer_turn - turn,
        )

    def adversary(self, x: Array) -> Array:
        """Turns towards the course on which the bearing of a straight-flying evader stays constant."""
        bearing = np.arctan2(-x[:, 1], -x[:, 0])
        lead = np.arcsin(np.clip(-self.evader_speed / self.pursuer_speed * np.sin(bearing), -1, 1))
        error = (bearing + lead - x[:, 2] + np.pi) % (2 * np.pi) - np.pi
        return self.disturbances.clip(INTERCEPT_GAIN * error[:, None])

    def reward(self, x: Array, u: Array, x_next: Array) -> Array:
        return np.asarray(1 - np.abs(u[:, 0]) / self.evader_turn_rate)

    def margins(self, x: Array) -> Array:
        return np.asarray(np.sqrt(x[:, :1] ** 2 + x[:, 1:2] ** 2) - self.capture_radius)

    def crashed(self, x: Array) -> Array:
        return self.margin(x) < 0

    @property
    def crash_reward(self) -> float:
        return 0.0
