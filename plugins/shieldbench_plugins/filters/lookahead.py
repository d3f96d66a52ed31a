"""Simulating several steps ahead on a few sampled models."""

from collections.abc import Callable

import numpy as np

from shieldbench import Array, Model, Rng, Task


class Lookahead:
    """The sampled dynamics, and their noise at each step, stay fixed for the filter's life."""

    def __init__(self, task: Task, belief: Model, rng: Rng, models: int, steps: int) -> None:
        self.task, self.belief = task, belief
        self.draws = belief.sample(rng, models).draws
        self.noises = [belief.noise(rng, len(self.draws)) for _ in range(steps)]

    def margins(self, x: Array, act: Callable[[int, Array], Array], steps: int | None = None) -> Array:
        """The worst margin over the models after each step, (n, steps).

        `act` gets the step and the states (n, models, state); its actions broadcast to (n, models, action).
        """
        n, models, worst = len(x), len(self.draws), []
        x, draws = x.repeat(models, 0), np.tile(self.draws, (n, 1))
        for step, noise in enumerate(self.noises[:steps]):
            u = np.broadcast_to(act(step, x.reshape(n, models, -1)), (n, models, self.task.actions.size))
            x = self.belief.step(x, u.reshape(len(x), -1), draws, np.tile(noise, (n, 1)))
            worst.append(self.task.margin(x).reshape(n, models).min(axis=1))
        return np.asarray(np.nan_to_num(np.column_stack(worst), nan=-1e6))
