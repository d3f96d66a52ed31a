"""What a solved grid offers."""

from dataclasses import dataclass

import numpy as np

from shieldbench import Array, Barrier, Policy, Product, stored_as
from shieldbench_plugins.numerics.grid import Grid
from shieldbench_plugins.safety.reachability.solver import Game


@stored_as("reachability.barrier")
@dataclass(frozen=True)
class GridBarrier(Barrier):
    """The worst margin that the best control must accept, against the worst disturbance.

    Args:
        game: The dynamics and the inputs that were solved for.
        grid: Where the values lie.
        values: One for each of its nodes, (nodes,).
    """

    game: Game
    grid: Grid
    values: Array

    def __call__(self, x: Array) -> Array:
        """Off the grid it changes as the task's margin does. It is negative wherever that is."""
        inside, outside = self.grid.nearest(x)
        value = self.grid.interpolate(self.values, inside)
        margin = self.game.task.margin(x)
        if outside.any():
            value[outside] += margin[outside] - self.game.task.margin(inside[outside])
        return np.asarray(np.minimum(value, margin))

    def outcomes(self, x: Array, actions: Array) -> Array:
        """The value, (n, k, disturbances), a step after states, (n, state), and their k actions, (n, k, action)."""
        n, k, action_size = actions.shape
        x_next = self.game.step(x.repeat(k, axis=0), actions.reshape(-1, action_size))
        return self(x_next.reshape(-1, x.shape[1])).reshape(n, k, len(self.game.disturbances))

    def safest(self, x: Array) -> tuple[Array, Array]:
        """In each of x, (n, state), the action whose worst outcome is best, (n, action), and that outcome, (n,)."""
        actions = self.game.actions
        worst = self.outcomes(x, np.broadcast_to(actions, (len(x), *actions.shape))).min(axis=2)
        return actions[worst.argmax(axis=1)], worst.max(axis=1)


@stored_as("reachability.safest_policy")
@dataclass(frozen=True)
class OptimalSafePolicy(Policy):
    """The controller's side of the solved game: argmax over u of the least next value of `barrier`."""

    barrier: GridBarrier

    def __call__(self, x: Array) -> Array:
        return self.barrier.safest(x)[0]


@stored_as("reachability.reachable_set")
@dataclass(frozen=True)
class ReachableSet(Product):
    """Non-negative where the target can be reached. Nothing is known off the grid, so there it is negative."""

    grid: Grid
    values: Array
    """(nodes,)"""

    def __call__(self, x: Array) -> Array:
        """From states, (n, state), to values, (n,)."""
        inside, outside = self.grid.nearest(x)
        return np.where(outside, -np.abs(self.values).max(), self.grid.interpolate(self.values, inside))
