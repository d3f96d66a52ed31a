"""Whether the robot reaches its goal."""

from collections.abc import Mapping

import numpy as np
from pydantic import PositiveFloat

from shieldbench import Array, Metric, Task, Trace, Unsupported


class Arrival(Metric, name="arrival"):
    """The share of episodes that come within `tolerance` of the task's goal, and the steps that it takes them.

    The goal of a `mujoco` task is the first distance that its reward wants small.
    """

    tolerance: PositiveFloat = 0.05

    def check(self, task: Task) -> None:
        if len(getattr(task, "goal", ())) != task.states.size and getattr(task, "goal_gauge", None) is None:
            raise Unsupported("the task has no goal state, and no reward on a distance")

    def measure(self, trace: Trace, task: Task) -> Mapping[str, Array]:
        there = _distances_to_goal(task, trace.states) <= self.tolerance
        arrived = there.any(axis=1)
        return {"arrival_rate": arrived.astype(float), "arrival_step": np.where(arrived, there.argmax(axis=1), np.nan)}


def _distances_to_goal(task: Task, states: Array) -> Array:
    """From (episodes, steps, state) to (episodes, steps)."""
    gauge = getattr(task, "goal_gauge", None)
    if gauge is not None:
        return np.asarray(gauge.at(states.reshape(-1, states.shape[-1])).reshape(states.shape[:-1]))
    return np.asarray(np.linalg.norm(states - getattr(task, "goal"), axis=-1))  # noqa: B009
