"""A task with context, whose closed forms are those of a double integrator."""

import numpy as np

import shieldbench as sb


class Rail(sb.Task):
    """A unit mass, and a wall whose place is the state's context."""

    dt: float = 0.05
    states = property(lambda self: sb.Box.within([2, 2, 2]))
    actions = property(lambda self: sb.Box.within(1.0))
    constraints = property(lambda self: ("wall", "never"))
    context_axes = property(lambda self: (2,))

    def start(self, rng, n):
        return np.column_stack([np.zeros((n, 2)), rng.uniform(0.5, 1, n)])

    def step(self, x, u, physics):
        return x + self.dt * np.column_stack([x[:, 1] + self.dt / 2 * u[:, 0], u[:, 0], 0 * x[:, 2]])

    def reward(self, x, u, x_next):
        return x_next[:, 0]

    def margins(self, x):
        return np.column_stack([x[:, 2] - x[:, 0], np.full(len(x), np.inf)])
