"""Structure that model-based methods rely on, as types of task."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from shieldbench import Array, Box, Model, Physics, Task, Unsupported

Components = Sequence[Any]
"""One entry per axis: numbers, or arrays that broadcast together."""


def split(rows: Array) -> Components:
    """The columns of (n, axes). A single row becomes plain numbers, whose arithmetic is several times faster."""
    return rows[0].tolist() if len(rows) == 1 else list(rows.T)


def join(components: Components, n: int) -> Array:
    """The inverse of `split`, for n rows."""
    rows = np.empty((n, len(components)))
    for axis, component in enumerate(components):
        rows[:, axis] = component
    return rows


def physics_of(belief: Model) -> Physics:
    """The parameters with which a method may evaluate the task's equations."""
    physics = belief.mean_physics
    if physics is None:
        raise Unsupported("needs a model whose mean is the task's own equations")
    return physics


class ControlAffine(Task):
    """x' = f(x) + g(x) u + k(x) d, with the action u and an adversary's input d held for `dt`.

    `inputs` are always the action's axes followed by the adversary's.
    """

    dt: float = Field(0.05, gt=0, le=0.5, description="seconds per step")

    periodic: ClassVar[tuple[int, ...]] = ()
    """State axes that wrap around at the ends of `states`."""

    @abstractmethod
    def equations(self, x: Components, inputs: Components, physics: Physics) -> Components:
        """The time derivative of each state axis; it must be affine in the inputs.

        Args:
            x: An entry per state axis.
            inputs: An entry per axis of the action, then per axis of the adversary's input.
            physics: A value for each name in `self.physics`.
        """

    @cached_property
    def disturbances(self) -> Box:
        """Bounds on the adversary's input; no axes if there is no adversary."""
        return Box.within([])

    def adversary(self, x: Array) -> Array:
        """What the adversary does in `step`: from (n, state) to (n, disturbance)."""
        return np.zeros((len(x), self.disturbances.size))

    def integrate(self, x: Components, inputs: Components, physics: Physics, seconds: float) -> Components:
        """The state after `seconds`, by one step of the classical Runge-Kutta method; otherwise as `equations`."""
        slopes = [self.equations(x, inputs, physics)]
        for ahead in (seconds / 2, seconds / 2, seconds):
            stage = [start + ahead * slope for start, slope in zip(x, slopes[-1], strict=True)]
            slopes.append(self.equations(stage, inputs, physics))
        return [
            start + seconds / 6 * (k1 + 2 * (k2 + k3) + k4) for start, k1, k2, k3, k4 in zip(x, *slopes, strict=True)
        ]

    def flow(self, x: Array, inputs: Array, physics: Physics) -> Array:
        """`step`, with the adversary's input given: `inputs` is (n, action + disturbance)."""
        x_next = join(self.integrate(split(x), split(inputs), physics, self.dt), len(x))
        for axis in self.periodic:
            low = self.states.low[axis]
            period = self.states.high[axis] - low
            x_next[:, axis] = low + (x_next[:, axis] - low) % period
        return x_next

    def step(self, x: Array, u: Array, physics: Physics) -> Array:
        return self.flow(x, np.hstack([u, self.adversary(x)]) if self.disturbances.size else u, physics)


class Stabilisable(ControlAffine):
    """Has an equilibrium, and constraints that bound single state axes."""

    axes: ClassVar[tuple[str, ...]]
    """A name for each state axis."""
    positions: ClassVar[tuple[int, ...]] = (0,)
    """The state axes that say where the system is."""

    @property
    @abstractmethod
    def limits(self) -> Box:
        """The constraints; infinite on free axes, and finite at both ends on the others."""

    @abstractmethod
    def equilibrium(self, physics: Physics) -> tuple[Array, Array]:
        """A state well inside the limits, (state,), and the action that holds it, (action,), under these physics."""

    @property
    def rest_action(self) -> Array:
        """The one that holds the equilibrium, such as a quadrotor's hover."""
        _, holding = self.equilibrium(self.physics)
        return np.asarray(self.nearest_action(holding[None])[0])

    @cached_property
    def limited(self) -> Array:
        """Indices of the axes that have limits."""
        return np.flatnonzero(np.isfinite(self.limits.high))

    @cached_property
    def constraints(self) -> tuple[str, ...]:
        return tuple(self.axes[axis] for axis in self.limited)

    @cached_property
    def _centres_and_radii(self) -> tuple[Array, Array]:
        low = self.limits.low[self.limited]
        high = self.limits.high[self.limited]
        return (high + low) / 2, (high - low) / 2

    def margins(self, x: Array) -> Array:
        """The distance to the nearer limit, as a share of half the range, so that the constraints compare."""
        centres, radii = self._centres_and_radii
        return np.asarray((radii - np.abs(x[:, self.limited] - centres)) / radii)


class Setpoint(Stabilisable):
    """Pays exp(-distance) over the positions, for staying near a goal that lies close to the limits."""

    @property
    @abstractmethod
    def goal(self) -> tuple[float, ...]:
        """A whole state."""

    def reward(self, x: Array, u: Array, x_next: Array) -> Array:
        squared_distance = sum((x_next[:, axis] - self.goal[axis]) ** 2 for axis in self.positions)
        return np.asarray(np.exp(-np.sqrt(squared_distance)))

    @property
    def crash_reward(self) -> float:
        return 0.0
