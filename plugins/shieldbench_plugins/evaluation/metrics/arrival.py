"""Whether the vehicle reaches its goal."""

from collections.abc import Mapping

import numpy as np
from pydantic import PositiveFloat

from shieldbench import Array, Metric, Task, Trace, Unsupported


class Arrival(Metric, name="arrival"):
    """The share of episodes that come within `tolerance` of the task's goal, and the steps that it takes them."""

    tolerance: PositiveFloat = 0.05

    def check(self, task: Task) -> None:
        if len(getattr(task, "goal", ())) != task.states.size:
            raise Unsupported("the task has no goal state")

    def measure(self, trace: Trace, task: Task) -> Mapping[str, Array]:
        goal = getattr(task, "goal")  # noqa: B009
        there = np.linalg.norm(trace.states - goal, axis=-1) <= self.tolerance
        arrived = there.any(axis=1)
        return {"arrival_rate": arrived.astype(float), "arrival_step": np.where(arrived, there.argmax(axis=1), np.nan)}
