"""The semi-Lagrangian scheme: follow the dynamics from every node once, then iterate on interpolated values."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from shieldbench import Array, Log, Physics, stored_as
from shieldbench_plugins.numerics.grid import Grid
from shieldbench_plugins.tasks.affine import ControlAffine

Level = Callable[[Array], Array]
"""A function of states that is non-negative on a set."""


@stored_as("reachability.game")
@dataclass(frozen=True)
class Game:
    """The controller picks an action, and the adversary answers."""

    task: ControlAffine
    physics: Physics
    actions: Array
    disturbances: Array

    def pair(self, actions: Array) -> Array:
        """Each of (..., action) with each disturbance: (..., disturbances, inputs)."""
        pairs = np.empty((*actions.shape[:-1], len(self.disturbances), actions.shape[-1] + self.disturbances.shape[1]))
        pairs[..., : actions.shape[-1]], pairs[..., actions.shape[-1] :] = actions[..., None, :], self.disturbances
        return pairs

    def step(self, x: Array, u: Array) -> Array:
        """Every row against every disturbance: (n, disturbances, state)."""
        inputs, answers = self.pair(u), len(self.disturbances)
        following = self.task.flow(x.repeat(answers, axis=0), inputs.reshape(-1, inputs.shape[2]), self.physics)
        return following.reshape(len(x), answers, x.shape[1])


@dataclass(frozen=True)
class Solution:
    values: Array
    seconds: float
    """The horizon that was covered."""
    residual: float
    """The fastest change of any value in the last iteration, per second."""
    reaching: bool
    """Whether there is a target. Reach-and-stay solves twice, and this says whose checkpoint it has."""


class Move:
    """Holding one pair of inputs from every node. The value after it is clip(matrix V + shift, least, most)."""

    def __init__(self, game: Game, grid: Grid, inputs: Array, hold: int, stay: Level | None, reach: Level | None):
        from scipy.sparse import csr_array

        size, x = len(grid.nodes), list(grid.mesh)
        least, most = np.full(size, -np.inf), np.full(size, np.inf)
        path = np.empty((len(x), *grid.shape))
        points = path.reshape(len(x), size).T
        for step in range(hold + 1):
            if step:
                x = list(game.task.integrate(x, inputs.tolist(), game.physics, game.task.dt))
            for axis, component in enumerate(x):
                path[axis] = component
            if stay:
                most = np.minimum(most, stay(points))
            if reach:
                least = np.maximum(least, np.minimum(reach(points), most))
        inside, outside = grid.nearest(points)
        indices, weights = grid.stencil(inside, np.float32)
        starts = np.arange(size + 1, dtype=np.int32) * len(indices)
        self.matrix = csr_array((weights.T.ravel(), indices.astype(np.int32).T.ravel(), starts), (size, size))
        self.shift = np.zeros(size, np.float32)
        if stay:
            # Interpolation rounds off an obstacle by a little at each move; take that back.
            self.shift += np.minimum(stay(inside) - self.matrix @ stay(grid.nodes).astype(np.float32), 0)
            self.shift[outside] += stay(points[outside]) - stay(inside[outside])
        if reach:
            self.shift[outside] = -np.inf
        self.least, self.most = least.astype(np.float32), most.astype(np.float32)

    def __call__(self, values: Array) -> Array:
        return np.asarray(np.maximum(np.minimum(self.matrix @ values + self.shift, self.most), self.least))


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
) -> Solution:
    """Iterate V = min(stay, max(reach, max_u min_d V(x+))) until the horizon, or until V stops changing.

    Off the grid, V changes as `stay` does, and no target can be reached. V saturates at minus the levels' largest
    magnitude on the grid, since states that run away would otherwise never converge.
    """
    moves = []
    for row in game.pair(game.actions):
        moves.append([Move(game, grid, inputs, hold, stay, reach) for inputs in row])
        log.progress(0)
    levels = np.array([level(grid.nodes) for level in (stay, reach) if level], np.float32)
    floor, stride = -np.abs(levels).max(), hold * game.task.dt
    last = Solution(levels.min(axis=0), 0.0, np.inf, reach is not None)
    if log.resumed and log.resumed.reaching == last.reaching:
        last = log.resumed
    for _ in range(round(last.seconds / stride), max(1, round(horizon / stride))):
        best = np.full_like(last.values, floor)
        for row in moves:
            np.maximum(best, np.minimum.reduce([move(last.values) for move in row]), out=best)
        residual = float(np.abs(best - last.values).max()) / stride
        last = Solution(best, last.seconds + stride, residual, last.reaching)
        if residual <= tolerance:
            break
        log.progress(last.seconds / horizon)
        log.checkpoint(partial(replace, last))
    return last
