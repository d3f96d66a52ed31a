"""A filter at home, behind the same checks and the same estimator as in the benchmark."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from shieldbench.contracts.arrays import Array
from shieldbench.contracts.filter import Decision, Filter
from shieldbench.simulation.checked import CheckedFilter
from shieldbench.simulation.controller import EstimatingFilter


class ExportedFilter(Filter):
    """What `load_filter` returns. Call it once per step, with the measurement and the proposed action.

    Args:
        checked: The filter with its task, and with its estimator if the cell had one.
        about: Where the filter comes from.
    """

    def __init__(self, checked: CheckedFilter, about: dict[str, Any]) -> None:
        self.checked = checked
        self.about = about
        self.inner = checked.inner
        self.task = checked.task
        """Gives states and actions their meaning."""
        self._episodes = range(0)
        """The numbers of the present ones, a row each."""
        self._has_decided = False
        self.reset()

    @property
    def has_estimator(self) -> bool:
        return isinstance(self.checked, EstimatingFilter)

    def reset(self) -> None:
        """Begin the next episode. They are numbered as in the benchmark, and one without a decision does not count."""
        self._begin(self._episodes.stop if self._has_decided else self._episodes.start, rows=1)

    def decide(self, x: Array, u: Array) -> Decision:
        if not self._has_decided and len(x) != len(self._episodes):
            self._begin(self._episodes.start, rows=len(x))
        decision = self.checked.decide(x, u)
        self._has_decided = True
        return decision

    def estimate(self, measurement: ArrayLike) -> Array:
        """The state that the next decision will rest on, for your policy. It advances nothing.

        Args:
            measurement: Of this step, (state,) or (n, state). The result has the same shape.
        """
        measured = np.array(measurement, float)
        return self.checked.estimate(measured) if isinstance(self.checked, EstimatingFilter) else measured

    def safe_set(self, x: Array) -> Array | None:
        return self.checked.safe_set(x)

    def _begin(self, first: int, rows: int) -> None:
        self._episodes = range(first, first + rows)
        self._has_decided = False
        self.checked.begin(self._episodes)
