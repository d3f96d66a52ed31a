"""States near the constraints, where backup policies and values have to be good."""

import math
from collections.abc import Callable

import numpy as np

from shieldbench import Array, Environments, Model, Policy, Rng, Task, Training

EPISODE = 100
"""The length of an episode that collects states, in strides of the task."""


def fails(task: Task, x: Array) -> Array:
    """Which of the states, (n, state), violate a constraint or have crashed, (n,)."""
    return np.asarray((task.margin(x) < 0) | task.crashed(x))


def visit(task: Task, model: Model, act: Callable[[Array], Array], rng: Rng, n: int, horizon: int = EPISODE) -> Array:
    """At least n states of episodes from the task's starts, one stride apart, (states, state).

    Args:
        task: Gives the starts and the stride.
        model: What is stepped.
        act: From states to actions. It always gets ceil(n / horizon) rows, one for each episode.
        rng: For the starts, the dynamics and the noise.
        n: How many states are wanted.
        horizon: The length of an episode, in strides.
    """
    steps = horizon * task.stride
    environments = Environments(Training(task, model, horizon=steps), rng, math.ceil(n / horizon))
    states = [environments.step(act(environments.x)).x_next for _ in range(steps)]
    return np.concatenate(states[:: task.stride])


def jitter(task: Task, u: Array, rng: Rng, size: Array | float) -> Array:
    """Move each action of u, (n, action), a share `size`, one number or (n, 1), of the way to a random one."""
    points = task.embed(u)
    random_points = task.embed(task.random_actions(rng, len(u)))
    return task.project(points + size * (random_points - points))


def near_the_limit(
    task: Task, model: Model, driver: Policy, brake: Policy | None, rng: Rng, n: int, exploration: float = 1.0
) -> Array:
    """At least n states of a crude filter, which switches at a margin that varies by episode.

    Args:
        task: Gives the starts and the margins.
        model: What is stepped.
        driver: Acts while the margin is above the episode's level.
        brake: Acts below it; None for random actions.
        rng: For the levels, the episodes and a jitter of the actions.
        n: How many states are wanted.
        exploration: A factor on that jitter.
    """
    typical_margin = np.median(np.abs(task.margin(task.start(rng, 100))))
    levels = rng.uniform(-0.25, 0.6, math.ceil(n / EPISODE)) * typical_margin

    def act(x: Array) -> Array:
        braking = task.random_actions(rng, len(x)) if brake is None else brake(x)
        far_from_limit = task.margin(x) > levels
        u = np.where(far_from_limit[:, None], driver(x), braking)
        return jitter(task, u, rng, exploration * rng.uniform(0, 0.4, (len(x), 1)))

    return visit(task, model, act, rng, n)
