"""From true states to estimates, for a closed loop whose plant has conditions."""

from collections.abc import Mapping

import numpy as np

from shieldbench.contracts.arrays import Array
from shieldbench.contracts.conditions import Conditions
from shieldbench.contracts.task import Task
from shieldbench.simulation.chance import Chance
from shieldbench.simulation.observer import Observer


class Sensing:
    """The sensor of n episodes that start in x, (n, state), and the observer behind it."""

    def __init__(self, task: Task, conditions: Conditions, x: Array, chance: Chance) -> None:
        self.task = task
        self.conditions = conditions
        self.chance = chance
        self.draws = chance.per_episode("sensor draw", conditions.sensor.draw, len(x))
        self.measured = self._measure(x, None)
        self.observer = Observer(task, conditions.estimator, conditions.delay, self.measured)

    def estimate(self) -> Array:
        return self.observer.estimate()

    def after(self, acted: Array, x: Array) -> Array:
        """The estimate, (n, state), once the actions, (n, action), have led to x, (n, state)."""
        self.measured = self._measure(x, self.measured.copy())
        self.observer.receive(acted, self.measured)
        return self.estimate()

    def restart(self, rows: Array, x: Array) -> None:
        """As `ClosedLoop.restart`."""
        merged = {name: values.copy() for name, values in self.snapshot().items()}
        for name, values in Sensing(self.task, self.conditions, x, self.chance).snapshot().items():
            merged[name][rows] = values
        self.restore(merged)

    def snapshot(self) -> dict[str, Array]:
        return {
            "sensor draws": self.draws,
            "measured": self.measured,
            "estimator memory": self.observer.memory,
            "in flight": self.observer.in_flight,
        }

    def restore(self, snapshot: Mapping[str, Array]) -> None:
        self.draws = snapshot["sensor draws"]
        self.measured = snapshot["measured"]
        self.observer.memory = snapshot["estimator memory"]
        self.observer.in_flight = snapshot["in flight"]

    def _measure(self, x: Array, previous: Array | None) -> Array:
        sensor = self.conditions.sensor
        noise = self.chance.per_step("sensor", sensor.noise, len(x))
        measured = np.array(sensor.measure(x.copy(), previous, self.draws, noise), float)
        if measured.shape != x.shape:
            raise ValueError(f"the sensor returned measurements of shape {measured.shape}, not {x.shape}")
        return measured
