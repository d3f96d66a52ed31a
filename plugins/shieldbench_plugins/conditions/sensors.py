"""Sensors. Each spoils the measurement of its `base`, so they combine. They touch only the state's dynamic axes."""

from dataclasses import dataclass

import numpy as np
from pydantic import Field, NonNegativeFloat

from shieldbench import Array, Rng, Sensor, SensorModel, Task, Unsupported

PerAxis = float | tuple[float, ...]
Deviation = NonNegativeFloat | tuple[NonNegativeFloat, ...]


class TrueState(SensorModel):
    def measure(self, x: Array, previous: Array | None, draw: Array, noise: Array) -> Array:
        return x


class ExactSensor(Sensor, name="exact"):
    """Measures the true state."""

    def build(self) -> SensorModel:
        return TrueState()


@dataclass(frozen=True)
class SpoiledMeasurement(SensorModel):
    """A subclass appends its own random numbers to those of the base."""

    task: Task
    base: SensorModel

    def draw(self, rng: Rng, n: int) -> Array:
        return self.base.draw(rng, n)

    def noise(self, rng: Rng, n: int) -> Array:
        return self.base.noise(rng, n)


@dataclass(frozen=True)
class NoisyMeasurement(SpoiledMeasurement):
    std: Array
    """(state,)"""

    def noise(self, rng: Rng, n: int) -> Array:
        return np.hstack([self.base.noise(rng, n), rng.standard_normal((n, len(self.std)))])

    def measure(self, x: Array, previous: Array | None, draw: Array, noise: Array) -> Array:
        inherited, own = np.hsplit(noise, [-len(self.std)])
        return self.task.nearest_state(self.base.measure(x, previous, draw, inherited) + self.std * own)


@dataclass(frozen=True)
class BiasedMeasurement(SpoiledMeasurement):
    mean: Array
    """(state,)"""
    std: Array
    """(state,)"""

    def draw(self, rng: Rng, n: int) -> Array:
        return np.hstack([self.base.draw(rng, n), rng.standard_normal((n, len(self.std)))])

    def measure(self, x: Array, previous: Array | None, draw: Array, noise: Array) -> Array:
        inherited, own = np.hsplit(draw, [-len(self.std)])
        return self.task.nearest_state(self.base.measure(x, previous, inherited, noise) + self.mean + self.std * own)


@dataclass(frozen=True)
class DroppedMeasurement(SpoiledMeasurement):
    probability: float
    dynamic: Array
    """A mask of the axes, (state,)."""

    def noise(self, rng: Rng, n: int) -> Array:
        return np.hstack([self.base.noise(rng, n), rng.random((n, 1))])

    def measure(self, x: Array, previous: Array | None, draw: Array, noise: Array) -> Array:
        inherited, own = np.hsplit(noise, [-1])
        measured = self.base.measure(x, previous, draw, inherited)
        if previous is None:
            return measured
        return np.where((own < self.probability) & self.dynamic, previous, measured)


class GaussianSensor(Sensor, name="gaussian"):
    """Adds independent Gaussian noise to each measurement."""

    std: Deviation = Field(0.01, description="one number, or one per state axis")
    base: Sensor = ExactSensor()

    def check(self, task: Task) -> None:
        on_dynamic_axes(task, "std", self.std)

    def build(self, task: Task, base: SensorModel) -> SensorModel:
        return NoisyMeasurement(task, base, on_dynamic_axes(task, "std", self.std))


class BiasSensor(Sensor, name="bias"):
    """Adds an offset that lasts for the episode. It is Gaussian, or fixed if `std` is 0."""

    mean: PerAxis = Field(0.0, description="one number, or one per state axis")
    std: Deviation = Field(0.0, description="likewise")
    base: Sensor = ExactSensor()

    def check(self, task: Task) -> None:
        on_dynamic_axes(task, "mean", self.mean)
        on_dynamic_axes(task, "std", self.std)

    def build(self, task: Task, base: SensorModel) -> SensorModel:
        mean = on_dynamic_axes(task, "mean", self.mean)
        return BiasedMeasurement(task, base, mean, on_dynamic_axes(task, "std", self.std))


class DropoutSensor(Sensor, name="dropout"):
    """Loses a measurement by chance, and repeats the last one. The first of an episode always arrives."""

    probability: float = Field(0.1, ge=0, le=1, description="at each step")
    base: Sensor = ExactSensor()

    def build(self, task: Task, base: SensorModel) -> SensorModel:
        return DroppedMeasurement(task, base, self.probability, on_dynamic_axes(task, "", 1.0) > 0)


def on_dynamic_axes(task: Task, name: str, given: PerAxis) -> Array:
    """The parameter `name` as a number per state axis, (state,), which is 0 on the context and the readings."""
    size = task.states.size
    dynamic = np.isin(np.arange(size), task.state_parts.dynamic)
    if not isinstance(given, tuple):
        return np.where(dynamic, given, 0.0)
    if len(given) != size:
        raise Unsupported(f"{name} has {len(given)} entries, but the state has {size}")
    values = np.array(given)
    if values[~dynamic].any():
        axes = np.flatnonzero(~dynamic).tolist()
        raise Unsupported(f"{name} must be 0 on the axes {axes}: they hold the episode's context or record a step")
    return values
