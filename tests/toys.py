"""Small plugins with known answers. Suites in the tests load them as a plugin file."""

import os
from dataclasses import dataclass

import numpy as np

import shieldbench as sb


class Cart(sb.Task):
    """A double integrator that earns its position, before a wall at 1."""

    crash_at: float = 1e9

    @property
    def states(self):
        return sb.Box.within([2, 2])

    @property
    def actions(self):
        return sb.Box.within([1])

    @property
    def constraints(self):
        return ("wall",)

    @property
    def physics(self):
        return {"mass": 1.0}

    @property
    def crash_reward(self):
        return -5.0

    def start(self, rng, n):
        return rng.uniform(-0.2, 0.2, (n, 2))

    def step(self, x, u, physics):
        return x + 0.1 * np.column_stack([x[:, 1], u[:, 0] / physics["mass"]])

    def reward(self, x, u, x_next):
        return x_next[:, 0]

    def margins(self, x):
        return 1 - x[:, :1]

    def crashed(self, x):
        return x[:, 0] > self.crash_at


class Slider(Cart):
    """x+ = x + u in three dimensions."""

    @property
    def states(self):
        return sb.Box.within([2, 2, 2])

    @property
    def actions(self):
        return sb.Box.within([1, 1, 1])

    def step(self, x, u, physics):
        return x + u


@dataclass(frozen=True)
class Constant(sb.Policy):
    action: sb.Array

    def __call__(self, x):
        return np.tile(self.action, (len(x), 1))


class Push(sb.Learner):
    force: float = 1.0
    fails: bool = False

    def build(self) -> sb.Policy:
        if self.fails:
            raise RuntimeError("out of luck")
        return Constant(np.array([self.force]))


@dataclass
class Fixed(sb.SimpleFilter):
    action: float
    feasible: bool = True

    def choose(self, x, u):
        return np.array([self.action]), self.feasible


class Faulty(sb.FilterPlugin):
    fault: str

    def build(self) -> sb.Filter:
        if self.fault == "crash":
            os._exit(1)
        return {"nan": Fixed(np.nan), "bounds": Fixed(1 + 1e-9), "gives up": Fixed(-0.5, False)}[self.fault]


class Peeking(sb.FilterPlugin):
    def build(self, plant: sb.Model) -> sb.Filter:
        return Fixed(0.0)
