"""The task's own equations, with known or uncertain physical parameters."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from pydantic import ConfigDict, Field, model_validator

from shieldbench import Array, Model, Parameters, Physics, Rng, Task, Uncertainty, Unsupported, choices, stored_as
from shieldbench_plugins.tasks.smooth import Smooth


@stored_as("model.spread")
class Spread(Parameters):
    """The distribution of one parameter; each entry of an array parameter varies independently."""

    mean: float | None = None
    """Replaces the nominal value."""
    std: float = Field(0.0, ge=0)
    """Of a Gaussian, which is cut off at zero if the nominal value is positive."""
    low: float | None = None
    high: float | None = None
    """Bounds of a uniform distribution."""

    @model_validator(mode="before")
    @classmethod
    def _number_is_mean(cls, given: object) -> object:
        return given if isinstance(given, dict | Spread) else {"mean": given}

    @model_validator(mode="after")
    def _one_distribution(self) -> Self:
        if self.low is None and self.high is None:
            return self
        if self.low is None or self.high is None or self.low > self.high:
            raise ValueError("a uniform distribution needs both low and high, with low <= high")
        if self.mean is not None or self.std:
            raise ValueError("give either low and high, or mean and std")
        return self

    @property
    def varies(self) -> bool:
        return self.std > 0 or self.low != self.high

    def centre(self, nominal: Array) -> Array:
        """The parameter's value under the mean dynamics, in the shape of its nominal value."""
        if self.low is not None and self.high is not None:
            return np.full_like(nominal, (self.low + self.high) / 2)
        return nominal if self.mean is None else np.full_like(nominal, self.mean)

    def sample(self, nominal: Array, rng: Rng, n: int) -> Array:
        """n values, each flattened: (n, nominal.size)."""
        shape = (n, nominal.size)
        if self.low is not None and self.high is not None:
            return rng.uniform(self.low, self.high, shape)
        centre = np.broadcast_to(self.centre(nominal).ravel(), shape)
        values = rng.normal(centre, self.std)
        while True:
            impossible = (values <= 0) & (nominal.ravel() > 0)
            if not impossible.any():
                return values
            values[impossible] = rng.normal(centre[impossible], self.std)


@stored_as("model.parametric")
@dataclass(frozen=True)
class ParametricModel(Model):
    """The task's own `step`. A draw, or with `redraw` the noise, lists the varied parameters in name order."""

    task: Task
    spreads: dict[str, Spread]
    redraw: bool = False

    @cached_property
    def _nominal(self) -> dict[str, Array]:
        return {name: np.asarray(value, float) for name, value in self.task.physics.items()}

    @cached_property
    def _varied(self) -> list[str]:
        return sorted(name for name, spread in self.spreads.items() if spread.varies)

    @cached_property
    def mean_physics(self) -> Physics:
        centres = {name: spread.centre(self._nominal[name])[()] for name, spread in self.spreads.items()}
        return {**self.task.physics, **centres}

    @property
    def disturbance_bound(self) -> float | None:
        return None if self.redraw else 0.0

    @property
    def lipschitz(self) -> float | None:
        return self.task.lipschitz(self.mean_physics) if isinstance(self.task, Smooth) and not self._varied else None

    def _sample(self, rng: Rng, n: int) -> Array:
        columns = [self.spreads[name].sample(self._nominal[name], rng, n) for name in self._varied]
        return np.hstack([np.empty((n, 0)), *columns])

    def draw(self, rng: Rng, n: int) -> Array:
        return np.empty((n, 0)) if self.redraw else self._sample(rng, n)

    def noise(self, rng: Rng, n: int) -> Array:
        return self._sample(rng, n) if self.redraw else np.empty((n, 0))

    def transition(self, x: Array, u: Array, draw: Array | None, noise: Array | None) -> Array:
        physics = dict(self.mean_physics)
        values = noise if self.redraw else draw
        if values is not None:
            for name in self._varied:
                nominal = self._nominal[name]
                physics[name] = values[:, : nominal.size].reshape(len(x), *nominal.shape)
                values = values[:, nominal.size :]
        return self.task.step(x, u, physics)


class Exact(Uncertainty, name="exact"):
    """The task's nominal dynamics."""

    def build(self, task: Task) -> ParametricModel:
        return ParametricModel(task, {})


class UncertainParameters(Uncertainty, name="parameters"):
    """Any physical parameter of the task, by name: a number, {mean, std} or {low, high}."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Spread] = Field(init=False)

    redraw: bool = Field(False, description="draw anew at every step instead of once per episode")

    def check(self, task: Task) -> None:
        fixed: dict[str, str] = getattr(task, "fixed_physics", {})
        for name, spread in self.__pydantic_extra__.items():
            if name in fixed:
                raise Unsupported(f"{name} cannot vary: {fixed[name]}")
            if name not in task.physics:
                raise Unsupported(f"the task has no parameter '{name}'; {choices(name, [*task.physics, 'redraw'])}")
            lowest = spread.mean if spread.low is None else spread.low
            if lowest is not None and lowest <= 0 < np.max(task.physics[name]):
                raise Unsupported(f"{name} must stay positive, but reaches {lowest}")

    def build(self, task: Task) -> ParametricModel:
        return ParametricModel(task, dict(self.__pydantic_extra__), self.redraw)
