"""The typical states and rewards of a task that does not declare them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from shieldbench import Array, Box, Task

EPISODES = 8
STEPS = 40


class TaskSurvey(NamedTuple):
    """What `survey` finds."""

    region: Box
    """Three deviations around the mean state, and at least 0.1."""
    lowest_reward: float
    """Or zero, if that is lower."""

    def region_fixed_at(self, axes: Sequence[int], values: Array) -> Box:
        """The region, with a single value, (axes,), on each of these axes of the state."""
        bounds = np.array([self.region.low, self.region.high])
        bounds[:, list(axes)] = values
        return Box(*bounds)


def survey(task: Task) -> TaskSurvey:
    """What random actions show of a task, short of a crash or a divergence."""
    rng = np.random.default_rng(0)
    visited = [task.start(rng, EPISODES)]
    lowest = 0.0
    for _ in range(STEPS):
        x = visited[-1]
        u = task.random_actions(rng, len(x))
        x_next = task.step(x, u, task.physics)
        live = np.isfinite(x_next).all(axis=1) & ~task.crashed(x_next)
        visited.append(x_next[live])
        lowest = task.reward(x, u, x_next)[live].min(initial=lowest)
    states = np.concatenate(visited)
    mean = states.mean(axis=0)
    reach = np.maximum(3 * states.std(axis=0), 0.1)
    return TaskSurvey(Box(mean - reach, mean + reach), float(lowest))
