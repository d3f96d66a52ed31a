"""The controller's side of a delay and a noisy sensor."""

import numpy as np

from shieldbench.contracts.arrays import Array
from shieldbench.contracts.conditions import StateEstimator
from shieldbench.contracts.task import Task


class Observer:
    """Keeps the actions in flight, and runs the estimator, for n episodes. Its methods never write to an array.

    Args:
        task: Gives the action that is in flight at the start.
        estimator: Turns measurements into estimates.
        delay: Steps until an action acts.
        measured: The first measurements, (n, state).
    """

    def __init__(self, task: Task, estimator: StateEstimator, delay: int, measured: Array) -> None:
        self.estimator = estimator
        self.in_flight = np.tile(task.rest_action, (len(measured), delay, 1))
        """Oldest first, (n, delay, action)."""
        self.memory = estimator.begin(measured.copy())

    def estimate(self) -> Array:
        """What policy and filter get, (n, state)."""
        return np.array(self.estimator.estimate(self.memory.copy(), self.in_flight.copy()), float)

    def send(self, action: Array) -> Array:
        """Queue the actions, (n, action), and return those that act now."""
        queue = np.concatenate([self.in_flight, action[:, None]], axis=1)
        self.in_flight = queue[:, 1:]
        return queue[:, 0]

    def receive(self, acted: Array, measured: Array) -> None:
        """Take in the measurements, (n, state), that follow what `send` returned."""
        self.memory = self.estimator.update(self.memory.copy(), acted.copy(), measured.copy())
