"""A bound on the next value over a whole level set, from a grid and proved Lipschitz constants."""

from dataclasses import dataclass

import numpy as np

from shieldbench import Model, Policy, Task, Unsupported, Value
from shieldbench_plugins.evaluation.certifiers.lipschitz import value_bound
from shieldbench_plugins.numerics.grid import lattice
from shieldbench_plugins.tasks.smooth import Smooth, SmoothPolicy

GRID_POINTS, MOST_AXES = 250_000, 6


@dataclass(frozen=True)
class Proof:
    lipschitz: float
    """Of the value."""
    highest: float
    """Bounds the next value under the mean dynamics, over the whole level set."""


def prove_next_value(task: Task, belief: Model, value: Value, policy: Policy) -> Proof | None:
    """The worst on a grid, plus what can happen between its points. None without proved constants."""
    slope, size = value_bound(value), task.states.size
    smooth = isinstance(task, Smooth) and size <= MOST_AXES
    if not smooth or not isinstance(policy, SmoothPolicy) or slope is None or belief.lipschitz is None:
        return None
    count, box = int(GRID_POINTS ** (1 / size)), task.states
    grid = lattice(box, count)
    radius = float(np.linalg.norm(box.high - box.low)) / (2 * (count - 1))
    near = grid[value(grid) <= value.threshold + slope * radius]
    if not len(near):
        raise Unsupported("the value's level set is empty")
    between = slope * belief.lipschitz * np.hypot(1, policy.lipschitz) * radius
    return Proof(slope, float(value(belief.step(near, policy(near))).max() + between))
