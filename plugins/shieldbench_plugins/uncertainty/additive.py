"""Noise and disturbances that are added to the next state of another model."""

from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from pydantic import Field, NonNegativeFloat, NonNegativeInt

from shieldbench import Array, Model, Physics, Rng, Sample, Task, Uncertainty, Unsupported, stored_as
from shieldbench_plugins.uncertainty.parameters import Exact

MOST_NODES = 100_000


@dataclass(frozen=True)
class AdditiveModel(Model):
    """x+ = the valid state nearest to base(x, u) + shift. Its noise is the base's, then a column per state axis."""

    base: Model
    size: int
    """Of the state."""
    task: Task | None = field(default=None, kw_only=True)
    """Says which states are valid; without one, all are."""

    @abstractmethod
    def raw(self, rng: Rng, n: int) -> Array:
        """(n, state) draws that do not depend on the state."""

    def shift(self, x: Array, raw: Array) -> Array:
        """What is added to the states that follow x, given rows from `raw`; all are (n, state)."""
        return raw

    @property
    def mean_physics(self) -> Physics | None:
        return self.base.mean_physics

    @property
    def lipschitz(self) -> float | None:
        return self.base.lipschitz

    def gaussian_scale(self, *, noisy: bool = True) -> float | None:
        return None if noisy else self.base.gaussian_scale(noisy=False)

    def quadrature(self, nodes: int, *, noisy: bool = True) -> Sample | None:
        inner = None if noisy else self.base.quadrature(nodes, noisy=False)
        return inner and replace(inner, model=self)

    def draw(self, rng: Rng, n: int) -> Array:
        return self.base.draw(rng, n)

    def noise(self, rng: Rng, n: int) -> Array:
        return np.hstack([self.base.noise(rng, n), self.raw(rng, n)])

    def transition(self, x: Array, u: Array, draw: Array | None, noise: Array | None) -> Array:
        if noise is None:
            return self.base.transition(x, u, draw, None)
        x_next = self.base.transition(x, u, draw, noise[:, : -self.size])
        x_next = x_next + self.shift(x, noise[:, -self.size :])
        return x_next if self.task is None else self.task.nearest_state(x_next)


@stored_as("model.gaussian")
@dataclass(frozen=True)
class GaussianModel(AdditiveModel):
    """Its deviation is std + growth * |x|; both are (state,)."""

    std: Array
    growth: Array

    def raw(self, rng: Rng, n: int) -> Array:
        return rng.standard_normal((n, self.size))

    def shift(self, x: Array, raw: Array) -> Array:
        return np.asarray((self.std + self.growth * np.abs(x)) * raw)

    def gaussian_scale(self, *, noisy: bool = True) -> float | None:
        inner = self.base.gaussian_scale(noisy=noisy)
        if inner is None or not noisy:
            return inner
        return None if self.growth.any() else float(np.hypot(inner, self.std.max()))

    def quadrature(self, nodes: int, *, noisy: bool = True) -> Sample | None:
        """Gauss-Hermite on the noisy axes, if they are all that varies."""
        if not noisy:
            return super().quadrature(nodes, noisy=False)
        axes = np.flatnonzero(self.std + self.growth)
        if not self.base.is_certain() or nodes ** len(axes) > MOST_NODES:
            return None
        points, weights = np.polynomial.hermite_e.hermegauss(nodes)
        index = np.array(list(np.ndindex(*[nodes] * len(axes))), int)
        raw = np.zeros((len(index), self.size))
        raw[:, axes] = points[index]
        probabilities = (weights / weights.sum())[index].prod(axis=1)
        return Sample(self, np.empty((len(raw), 0)), raw, probabilities)


@stored_as("model.bounded")
@dataclass(frozen=True)
class BoundedModel(AdditiveModel):
    """Uniform in the ball of radius `bound` over some axes of the state."""

    bound: float
    axes: tuple[int, ...]

    @cached_property
    def disturbance_bound(self) -> float | None:
        inner = self.base.disturbance_bound
        return None if inner is None else inner + self.bound

    def raw(self, rng: Rng, n: int) -> Array:
        directions = rng.standard_normal((n, len(self.axes)))
        lengths = self.bound * rng.random((n, 1)) ** (1 / len(self.axes))
        raw = np.zeros((n, self.size))
        raw[:, self.axes] = lengths * directions / np.linalg.norm(directions, axis=1, keepdims=True)
        return raw


PerAxis = NonNegativeFloat | tuple[NonNegativeFloat, ...]


def check_axes(task: Task, **per_axis: float | tuple[float, ...]) -> None:
    """Raise `Unsupported` unless the task's state can be moved by these parameters, given by name."""
    if not task.settable:
        raise Unsupported("the task cannot be set to a state, so nothing can be added to one")
    for name, given in per_axis.items():
        if not isinstance(given, tuple):
            continue
        if len(given) != task.states.size:
            raise Unsupported(f"{name} has {len(given)} entries, but the state has {task.states.size}")
        _check_no_context(task, name, np.flatnonzero(given).tolist())


def _check_no_context(task: Task, name: str, axes: Iterable[int]) -> None:
    moved = sorted(set(axes) & set(task.context_axes))
    if moved:
        raise Unsupported(f"{name} would move the axes {moved}, which hold a goal or the simulator's memory")


def on_axes(task: Task, given: float | tuple[float, ...]) -> Array:
    """A number per state axis, (state,). A single one is for the dynamic axes alone."""
    if isinstance(given, tuple):
        return np.asarray(given)
    per_axis = np.zeros(task.states.size)
    per_axis[task.state_parts.dynamic] = given
    return per_axis


class Noise(Uncertainty, name="noise"):
    """Zero-mean Gaussian noise with deviation std + growth * |x| on each state axis (Assumption 2)."""

    std: PerAxis = Field(0.01, description="one number, or one per state axis")
    growth: PerAxis = Field(0.0, description="makes the noise depend on the state")
    base: Uncertainty = Exact()

    def check(self, task: Task) -> None:
        check_axes(task, std=self.std, growth=self.growth)

    def build(self, task: Task, base: Model) -> GaussianModel:
        return GaussianModel(base, task.states.size, on_axes(task, self.std), on_axes(task, self.growth), task=task)


class Bounded(Uncertainty, name="bounded"):
    """A disturbance of bounded Euclidean norm (Assumption 3); as a plant, uniform in that ball."""

    bound: NonNegativeFloat = 0.01
    axes: tuple[NonNegativeInt, ...] | None = Field(
        None, min_length=1, description="state axes; default: the dynamic ones"
    )
    base: Uncertainty = Exact()

    def check(self, task: Task) -> None:
        check_axes(task)
        if self.axes and (max(self.axes) >= task.states.size or len(set(self.axes)) < len(self.axes)):
            raise Unsupported(f"axes must be distinct and below {task.states.size}, the size of the state")
        _check_no_context(task, "axes", self.axes or ())

    def build(self, task: Task, base: Model) -> BoundedModel:
        axes = self.axes or tuple(task.state_parts.dynamic.tolist())
        return BoundedModel(base, task.states.size, self.bound, axes, task=task)
