"""Structure that model-based methods rely on, as types of task."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from shieldbench import Array, Box, Model, Physics, Task, Unsupported

Components = Sequence[Any]
"""One entry per axis: numbers, or arrays that broadcast together."""

NUDGE = 1e-6


def split(rows: Array) -> Components:
    """A single row becomes plain numbers, whose arithmetic is several times faster than that of tiny arrays."""
    return rows[0].tolist() if len(rows) == 1 else list(rows.T)


def join(components: Components, n: int) -> Array:
    rows = np.empty((n, len(components)))
    for axis, component in enumerate(components):
        rows[:, axis] = component
    return rows


def physics_of(belief: Model) -> Physics:
    """The parameters with which a method may evaluate the task's equations."""
    if (physics := belief.mean_physics) is None:
        raise Unsupported("needs a model whose mean is the task's own equations")
    return physics


def linearise(step: Callable[[Array, Array], Array], x: Array, u: Array) -> tuple[Array, Array, Array]:
    """The next states, and their Jacobians (n, state, state) and (n, state, action) by forward differences."""
    n, size = x.shape
    nudges = NUDGE * np.eye(size + u.shape[1] + 1, size + u.shape[1], -1)
    points = (np.hstack([x, u])[:, None] + nudges).reshape(-1, nudges.shape[1])
    following = step(points[:, :size], points[:, size:]).reshape(n, -1, size)
    slopes = (following[:, 1:] - following[:, :1]).mT / NUDGE
    return following[:, 0], slopes[..., :size], slopes[..., size:]


class ControlAffine(Task):
    """x' = f(x) + g(x) u + k(x) d, with the action u and an adversary's input d held for `dt`.

    `inputs` are always the action's axes followed by the adversary's.
    """

    dt: float = Field(0.05, gt=0, le=0.5, description="seconds per step")

    periodic: ClassVar[tuple[int, ...]] = ()
    """State axes that wrap around at the ends of `states`."""

    @abstractmethod
    def equations(self, x: Components, inputs: Components, physics: Physics) -> Components:
        """The time derivative of each state axis; it must be affine in the inputs."""

    @cached_property
    def disturbances(self) -> Box:
        """Bounds on the adversary's input; no axes if there is no adversary."""
        return Box.within([])

    def adversary(self, x: Array) -> Array:
        """What the adversary does in `step`."""
        return np.zeros((len(x), self.disturbances.size))

    def integrate(self, x: Components, inputs: Components, physics: Physics, seconds: float) -> Components:
        """One step of the classical Runge-Kutta method."""
        slopes = [self.equations(x, inputs, physics)]
        for ahead in (seconds / 2, seconds / 2, seconds):
            slopes.append(self.equations([a + ahead * b for a, b in zip(x, slopes[-1], strict=True)], inputs, physics))
        return [start + seconds / 6 * (a + 2 * (b + c) + d) for start, a, b, c, d in zip(x, *slopes, strict=True)]

    def flow(self, x: Array, inputs: Array, physics: Physics) -> Array:
        """`step`, with the adversary's input given."""
        x_next = join(self.integrate(split(x), split(inputs), physics, self.dt), len(x))
        for axis in self.periodic:
            low, high = self.states.low[axis], self.states.high[axis]
            x_next[:, axis] = low + (x_next[:, axis] - low) % (high - low)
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
        """A state well inside the limits, and the action that holds it."""

    @cached_property
    def limited(self) -> Array:
        """Indices of the axes that have limits."""
        return np.flatnonzero(np.isfinite(self.limits.high))

    @cached_property
    def constraints(self) -> tuple[str, ...]:
        return tuple(self.axes[axis] for axis in self.limited)

    @cached_property
    def _centres_and_radii(self) -> tuple[Array, Array]:
        low, high = self.limits.low[self.limited], self.limits.high[self.limited]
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
        return np.asarray(np.exp(-np.sqrt(sum((x_next[:, axis] - self.goal[axis]) ** 2 for axis in self.positions))))

    @property
    def crash_reward(self) -> float:
        return 0.0
