"""What stands between a real plant and its controller: a sensor, a delay, and an estimator that deals with both."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from shieldbench.contracts.arrays import Array, Rng
from shieldbench.contracts.plugin import Plugin


class Sensor(Plugin):
    """Builds a `SensorModel`."""

    kind: ClassVar[str] = "sensor"


class SensorModel(ABC):
    """Turns states into measurements of the same shape. A draw lasts for an episode, noise for one step."""

    def draw(self, rng: Rng, n: int) -> Array:
        """What is fixed for each of n episodes, such as a bias, (n, any)."""
        return np.empty((n, 0))

    def noise(self, rng: Rng, n: int) -> Array:
        """The random numbers of one measurement in each of n episodes, (n, any)."""
        return np.empty((n, 0))

    @abstractmethod
    def measure(self, x: Array, previous: Array | None, draw: Array, noise: Array) -> Array:
        """The measurements, (n, state), as a pure function of the arguments.

        Args:
            x: The true states, (n, state).
            previous: The measurements of a step ago, (n, state); None at the start of an episode.
            draw: Rows from `draw`.
            noise: Rows from `noise`.
        """


class Estimator(Plugin):
    """Builds a `StateEstimator`. It may ask for the belief and the sensor, never for the plant."""

    kind: ClassVar[str] = "estimator"


class StateEstimator(ABC):
    """Estimates the state in which the next action will act. Its memory is an array with a row per episode."""

    def begin(self, measured: Array) -> Array:
        """The memory, (n, any), after the first measurements of n episodes, (n, state)."""
        return measured

    def update(self, memory: Array, acted: Array, measured: Array) -> Array:
        """The memory, (n, any), after one more step.

        Args:
            memory: Of a step ago, (n, any).
            acted: The actions that the plant has taken since, (n, action).
            measured: The new measurements, (n, state).
        """
        return measured

    @abstractmethod
    def estimate(self, memory: Array, in_flight: Array) -> Array:
        """The states that policy and filter get, (n, state).

        Args:
            memory: From `begin` or `update`, (n, any).
            in_flight: The actions that are sent but have yet to act, oldest first, (n, delay, action).
        """


@dataclass(frozen=True)
class Conditions:
    """How a controller meets a plant."""

    sensor: SensorModel
    delay: int
    """Steps until an action acts. Before the first one does, the plant takes the task's `rest_action`."""
    estimator: StateEstimator
