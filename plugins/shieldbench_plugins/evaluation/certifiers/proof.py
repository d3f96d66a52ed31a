"""A bound on the next value over a whole level set, from a grid and proved Lipschitz constants."""

from dataclasses import dataclass

import numpy as np

from shieldbench import Model, Policy, Task, Unsupported, Value
from shieldbench_plugins.evaluation.certifiers.lipschitz import contradicts, dynamics_bound, value_bound
from shieldbench_plugins.numerics.grid import lattice
from shieldbench_plugins.tasks.smooth import Smooth, SmoothPolicy

GRID_POINTS = 250_000
MOST_AXES = 6
CHECKED_POINTS = 1000
"""Of the grid, at which the declared constants are put to the test."""


@dataclass(frozen=True)
class NextValueBound:
    lipschitz: float
    """Of the value."""
    highest: float
    """Bounds the next value under the mean dynamics, over the whole level set."""


def prove_next_value(task: Task, belief: Model, value: Value, policy: Policy) -> NextValueBound | None:
    """The worst on a grid, plus what can happen between its points. None without proved constants."""
    size = task.states.size
    if not (isinstance(task, Smooth) and isinstance(policy, SmoothPolicy) and size <= MOST_AXES):
        return None
    value_lipschitz = value_bound(value)
    if value_lipschitz is None or belief.lipschitz is None:
        return None

    box = task.states
    points_per_axis = int(GRID_POINTS ** (1 / size))
    grid = lattice(box, points_per_axis)
    cell_radius = float(np.linalg.norm(box.high - box.low)) / (2 * (points_per_axis - 1))
    covering = grid[value(grid) <= value.threshold + value_lipschitz * cell_radius]
    if not len(covering):
        raise Unsupported("the value's level set is empty")

    checked = np.random.default_rng(0).choice(covering, CHECKED_POINTS)
    if (
        contradicts(value, checked, value_lipschitz)
        or contradicts(policy, checked, policy.lipschitz)
        or dynamics_bound(task, belief, checked) is None
    ):
        return None

    on_grid = value(belief.step(covering, policy(covering))).max()
    between_points = value_lipschitz * belief.lipschitz * np.hypot(1, policy.lipschitz) * cell_radius
    return NextValueBound(value_lipschitz, float(on_grid + between_points))
