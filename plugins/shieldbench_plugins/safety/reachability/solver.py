"""The semi-Lagrangian scheme: follow the dynamics from every node once, then iterate on interpolated values."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from shieldbench import Array, Log, Physics, stored_as
from shieldbench_plugins.numerics.grid import Grid
from shieldbench_plugins.tasks.affine import ControlAffine

type Level = Callable[[Array], Array]
"""A function of states that is non-negative on a set."""


@stored_as("reachability.game")
@dataclass(frozen=True)
class Game:
    """The controller picks an action, and the adversary answers.

    Args:
        task: Gives the equations.
        physics: Their parameters.
        actions: What the controller picks from, (actions, action).
        disturbances: What the adversary picks from, (disturbances, disturbance).
    """

    task: ControlAffine
    physics: Physics
    actions: Array
    disturbances: Array

    def pair(self, actions: Array) -> Array:
        """Each of (..., action) with each disturbance: (..., disturbances, inputs)."""
        *leading, action_size = actions.shape
        count, disturbance_size = self.disturbances.shape
        pairs = np.empty((*leading, count, action_size + disturbance_size))
        pairs[..., :action_size] = actions[..., None, :]
        pairs[..., action_size:] = self.disturbances
        return pairs

    def step(self, x: Array, u: Array) -> Array:
        """The next states, (n, disturbances, state), from x, (n, state), under u, (n, action)."""
        inputs = self.pair(u)
        count = len(self.disturbances)
        x_next = self.task.flow(x.repeat(count, axis=0), inputs.reshape(-1, inputs.shape[2]), self.physics)
        return x_next.reshape(len(x), count, x.shape[1])


@dataclass(frozen=True)
class GridSolution:
    """An iterate of `solve`."""

    values: Array
    """(nodes,)"""
    seconds: float
    """The horizon that was covered."""
    residual: float
    """The fastest change of any value in the last iteration, per second."""
    has_target: bool
    """Reach-and-stay solves twice, and this says whose checkpoint it has."""


class SemiLagrangianStep:
    """Holds one pair of inputs from every node. The value after it is clip(matrix V + shift, least, most).

    Args:
        game: Gives the dynamics.
        grid: Gives the nodes.
        inputs: An action followed by a disturbance, (inputs,).
        hold: For how many of the task's steps.
        stay: As in `solve`.
        reach: As in `solve`.
    """

    def __init__(
        self, game: Game, grid: Grid, inputs: Array, hold: int, stay: Level | None, reach: Level | None
    ) -> None:
        from scipy.sparse import csr_array

        size = len(grid.nodes)
        components = list(grid.mesh)
        least = np.full(size, -np.inf)
        most = np.full(size, np.inf)
        by_axis = np.empty((len(components), *grid.shape))
        x = by_axis.reshape(len(components), size).T  # a view, (nodes, state)
        for step in range(hold + 1):
            if step:
                components = list(game.task.integrate(components, inputs.tolist(), game.physics, game.task.dt))
            for axis, component in enumerate(components):
                by_axis[axis] = component
            if stay:
                most = np.minimum(most, stay(x))
            if reach:
                least = np.maximum(least, np.minimum(reach(x), most))
        self.least = least.astype(np.float32)
        self.most = most.astype(np.float32)

        inside, outside = grid.nearest(x)
        indices, weights = grid.stencil(inside, np.float32)
        row_starts = np.arange(size + 1, dtype=np.int32) * len(indices)
        self.matrix = csr_array((weights.T.ravel(), indices.astype(np.int32).T.ravel(), row_starts), (size, size))
        self.shift = np.zeros(size, np.float32)
        if stay:
            # Interpolation rounds off an obstacle by a little at each step; take that back.
            interpolated = self.matrix @ stay(grid.nodes).astype(np.float32)
            self.shift += np.minimum(stay(inside) - interpolated, 0)
            self.shift[outside] += stay(x[outside]) - stay(inside[outside])
        if reach:
            self.shift[outside] = -np.inf

    def __call__(self, values: Array) -> Array:
        """From the values after the step, (nodes,), to those before it."""
        later = self.matrix @ values + self.shift
        return np.asarray(np.maximum(np.minimum(later, self.most), self.least))


def solve(
    game: Game,
    grid: Grid,
    *,
    stay: Level | None = None,
    reach: Level | None = None,
    hold: int,
    horizon: float,
    tolerance: float,
    log: Log,
) -> GridSolution:
    """Iterate V = min(stay, max(reach, max_u min_d V(x+))) until the horizon, or until V stops changing.

    Off the grid, V changes as `stay` does, and no target can be reached. V saturates at minus the levels' largest
    magnitude on the grid, since states that run away would otherwise never converge.

    Args:
        game: The dynamics, and the inputs to try.
        grid: Where V is computed.
        stay: Non-negative on the set to stay in, if there is one.
        reach: Non-negative on the target, if there is one.
        hold: Steps of the task per iteration.
        horizon: In seconds.
        tolerance: On the change of V per second.
        log: Takes checkpoints, and may hold one to resume from.
    """
    steps_by_action = []
    for pairs in game.pair(game.actions):
        steps_by_action.append([SemiLagrangianStep(game, grid, inputs, hold, stay, reach) for inputs in pairs])
        log.progress(0)
    levels = np.array([level(grid.nodes) for level in (stay, reach) if level], np.float32)
    floor = -np.abs(levels).max()
    interval = hold * game.task.dt
    solution = GridSolution(levels.min(axis=0), 0.0, np.inf, has_target=reach is not None)
    if log.resumed and log.resumed.has_target == solution.has_target:
        solution = log.resumed
    for _ in range(round(solution.seconds / interval), max(1, round(horizon / interval))):
        best = np.full_like(solution.values, floor)
        for steps in steps_by_action:
            worst = np.minimum.reduce([step(solution.values) for step in steps])
            np.maximum(best, worst, out=best)
        residual = float(np.abs(best - solution.values).max()) / interval
        solution = GridSolution(best, solution.seconds + interval, residual, solution.has_target)
        if residual <= tolerance:
            break
        log.progress(solution.seconds / horizon)
        log.checkpoint(partial(replace, solution))
    return solution
