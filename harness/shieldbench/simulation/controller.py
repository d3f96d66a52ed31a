"""A filter with its estimator, for a plant whose sensor and delay are real."""

import copy
from collections.abc import Iterable

import numpy as np

from shieldbench.contracts.arrays import Array
from shieldbench.contracts.conditions import StateEstimator
from shieldbench.contracts.filter import Decision, Filter
from shieldbench.contracts.task import Task
from shieldbench.simulation.checked import CheckedFilter
from shieldbench.simulation.observer import Observer


class EstimatingFilter(CheckedFilter):
    """Takes measurements in place of states, and assumes that each of its actions acts `delay` steps later.

    Args:
        inner: Gets the estimates.
        task: The filter's.
        estimator: Turns the measurements into estimates.
        delay: In steps.
    """

    def __init__(self, inner: Filter, task: Task, estimator: StateEstimator, delay: int) -> None:
        super().__init__(inner, task)
        self.estimator = estimator
        self.delay = delay
        self._last: tuple[Observer, Array] | None = None
        """The observer after the last decision, and the actions that acted then."""

    def estimate(self, measured: Array) -> Array:
        """What the filter will get for a measurement, (state,), or a batch of them. Give it to the policy too."""
        measured = np.asarray(measured, float)
        return self._observer_after(np.atleast_2d(measured)).estimate().reshape(measured.shape)

    def decide(self, x: Array, u: Array) -> Decision:
        observer = self._observer_after(np.asarray(x, float))
        decision = super().decide(observer.estimate(), u)
        self._last = observer, observer.send(decision.action)
        return decision

    def reset(self) -> None:
        super().reset()
        self._last = None

    def begin(self, episodes: Iterable[int]) -> None:
        super().begin(episodes)
        self._last = None

    def _observer_after(self, measured: Array) -> Observer:
        """Leaves the memory as it is."""
        self._check_inputs(measured, np.zeros((len(measured), self.task.actions.size)))
        if self._last is None or len(self._last[1]) != len(measured):
            return Observer(self.task, self.estimator, self.delay, measured)
        last, acted = self._last
        observer = copy.copy(last)
        observer.receive(acted, measured)
        return observer
