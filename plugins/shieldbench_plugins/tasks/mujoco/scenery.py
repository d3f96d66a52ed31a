"""Goals and obstacles: mocap bodies that are placed anew for each episode, or that move."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Self

import numpy as np
from pydantic import Field, PositiveFloat, model_validator

from shieldbench import Array, Parameters, Rng, stored_as
from shieldbench_plugins.tasks.mujoco.anatomy import find_index

if TYPE_CHECKING:
    from mujoco import MjModel

Vector = tuple[float, float, float]


@stored_as("mujoco.placement")
class Placement(Parameters):
    """A box in which a position is drawn uniformly."""

    low: Vector
    high: Vector

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if any(low > high for low, high in zip(self.low, self.high, strict=True)):
            raise ValueError("low must not be above high on any axis")
        return self


@stored_as("mujoco.movement")
class Movement(Parameters):
    """A constant velocity, or a harmonic swing between the body's place in the file and another."""

    velocity: Vector | None = None
    to: Vector | None = Field(None, description="the far end of the swing; each episode starts at a random phase")
    period: PositiveFloat | None = Field(None, description="seconds, there and back")

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        swings = self.to is not None
        if swings == (self.velocity is not None) or swings != (self.period is not None):
            raise ValueError("give either velocity, or to and period")
        return self


class Scenery:
    """Its part of a state is the position of each of k bodies, followed by the velocity of the m that move.

    Args:
        model: Has the bodies.
        places: The positions of all its mocap bodies at rest, (mocap, 3).
        first_axis: Where its part of the state begins.
        randomize: By the name of a mocap body.
        moving: Likewise.
    """

    def __init__(
        self,
        model: MjModel,
        places: Array,
        first_axis: int,
        randomize: Mapping[str, Placement],
        moving: Mapping[str, Movement],
    ) -> None:
        names = list(dict.fromkeys([*moving, *randomize]))
        bodies = np.array([_mocap_body(model, name) for name in names], int)
        self.mocap = model.body_mocapid[bodies]
        """(k,), with those that move first."""
        self.moving_bodies = bodies[: len(moving)]
        self.moving_mocap = self.mocap[: len(moving)]
        self.axes = first_axis + np.arange(3 * (len(names) + len(moving)))
        self.position_axes = self.axes.reshape(-1, 3)[: len(names)]
        self.velocity_axes = self.axes.reshape(-1, 3)[len(names) :]
        self._low = places[self.mocap]
        self._high = places[self.mocap]
        for name, placement in randomize.items():
            self._low[names.index(name)] = placement.low
            self._high[names.index(name)] = placement.high
        self._drift = np.zeros((len(moving), 3))
        self._amplitude = np.zeros((len(moving), 3))
        self._frequency = np.zeros((len(moving), 1))
        for row, (name, movement) in enumerate(moving.items()):
            if movement.to is None or movement.period is None:
                self._drift[row] = movement.velocity
            elif name in randomize:
                raise ValueError(f"'{name}' swings from a random phase, so randomize cannot place it too")
            else:
                self._amplitude[row] = (np.array(movement.to) - self._low[row]) / 2
                self._frequency[row] = 2 * np.pi / movement.period
                self._low[row] = self._high[row] = self._low[row] + self._amplitude[row]
        self._centre = self._low[: len(moving)]

    def draw(self, rng: Rng, n: int) -> Array:
        """Its part of n start states, (n, axes)."""
        moving = len(self.moving_mocap)
        positions = rng.uniform(self._low, self._high, (n, *self._low.shape))
        phase = rng.uniform(0, 2 * np.pi, (n, moving, 1))
        positions[:, :moving] += self._amplitude * np.sin(phase)
        velocities = self._drift + self._amplitude * self._frequency * np.cos(phase)
        return np.concatenate([positions, velocities], axis=1).reshape(n, len(self.axes))

    def bounds(self) -> tuple[Array, Array]:
        """The lowest and the highest start on each of its axes."""
        reach = np.zeros_like(self._low)
        reach[: len(self._amplitude)] = np.abs(self._amplitude)
        speed = np.abs(self._amplitude) * self._frequency
        low = np.vstack([self._low - reach, self._drift - speed])
        high = np.vstack([self._high + reach, self._drift + speed])
        return low.ravel(), high.ravel()

    def velocities(self, x: Array) -> Array:
        """Of the bodies that move, (n, m, 3), in the states x, (n, state)."""
        return x[:, self.velocity_axes]

    def accelerations(self, x: Array) -> Array:
        """As `velocities`."""
        offset = x[:, self.position_axes[: len(self._centre)]] - self._centre
        return np.asarray(-(self._frequency**2) * offset)

    def ahead(self, x: Array, seconds: Array) -> tuple[Array, Array]:
        """The positions, (n, times, k, 3), and velocities, (n, times, m, 3), some seconds, (times,), after x."""
        moving = len(self._centre)
        positions = x[:, None, self.position_axes].repeat(len(seconds), axis=1)
        velocity = self.velocities(x)[:, None]
        if not moving:
            return positions, velocity.repeat(len(seconds), axis=1)
        time = seconds[:, None, None]
        angle = self._frequency * time
        offset = positions[:, :, :moving] - self._centre
        positions[:, :, :moving] += offset * (np.cos(angle) - 1) + velocity * time * np.sinc(angle / np.pi)
        return positions, velocity * np.cos(angle) - offset * self._frequency * np.sin(angle)

    def velocities_since(self, previous: Array | None, x: Array, seconds: float) -> Array:
        """(m, 3), for one state whose positions alone are known, from the state some seconds ago if there is one."""
        if previous is None:
            return self._drift
        axes = self.position_axes[: len(self._centre)]
        halfway = (x + previous)[None] / 2
        return np.asarray((x[axes] - previous[axes]) / seconds + self.accelerations(halfway)[0] * seconds / 2)


def _mocap_body(model: MjModel, name: str) -> int:
    body = find_index(model, "body", name)
    if model.body_mocapid[body] < 0:
        raise ValueError(f"only a mocap body can be placed or moved; give '{name}' mocap=\"true\" in the file")
    return body
