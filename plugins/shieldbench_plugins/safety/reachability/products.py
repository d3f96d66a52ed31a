"""What a solved grid offers."""

from dataclasses import dataclass

import numpy as np

from shieldbench import Array, Barrier, Policy, Product, stored_as
from shieldbench_plugins.numerics.grid import Grid
from shieldbench_plugins.safety.reachability.solver import Game


@stored_as("reachability.barrier")
@dataclass(frozen=True)
class GridBarrier(Barrier):
    """The worst margin that the best control must accept, against the worst disturbance."""

    game: Game
    grid: Grid
    values: Array

    def __call__(self, x: Array) -> Array:
        """Off the grid it changes as the task's margin does. It is negative wherever that is."""
        inside, outside = self.grid.nearest(x)
        value, margin = self.grid.interpolate(self.values, inside), self.game.task.margin(x)
        if outside.any():
            value[outside] += margin[outside] - self.game.task.margin(inside[outside])
        return np.asarray(np.minimum(value, margin))

    def outcomes(self, x: Array, actions: Array) -> Array:
        """The value one step after each of the actions (n, k, action): (n, k, disturbances)."""
        following = self.game.step(x.repeat(actions.shape[1], axis=0), actions.reshape(-1, actions.shape[2]))
        return self(following.reshape(-1, x.shape[1])).reshape(*actions.shape[:2], len(self.game.disturbances))

    def safest(self, x: Array) -> tuple[Array, Array]:
        """The action whose worst outcome is best, and that outcome."""
        actions = self.game.actions
        worst = self.outcomes(x, np.broadcast_to(actions, (len(x), *actions.shape))).min(axis=2)
        return actions[worst.argmax(axis=1)], worst.max(axis=1)


@stored_as("reachability.safest_policy")
@dataclass(frozen=True)
class Safest(Policy):
    barrier: GridBarrier

    def __call__(self, x: Array) -> Array:
        return self.barrier.safest(x)[0]


@stored_as("reachability.reachable_set")
@dataclass(frozen=True)
class ReachableSet(Product):
    """Non-negative where the target can be reached. Nothing is known off the grid, so there it is negative."""

    grid: Grid
    values: Array

    def __call__(self, x: Array) -> Array:
        inside, outside = self.grid.nearest(x)
        return np.where(outside, -np.abs(self.values).max(), self.grid.interpolate(self.values, inside))
