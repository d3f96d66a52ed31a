"""States near the constraints, where backup policies and values have to be good."""

from collections.abc import Callable

import numpy as np

from shieldbench import Array, Environments, Model, Policy, Rng, Task, Training

EPISODE = 100


def fails(task: Task, x: Array) -> Array:
    """The states that violate a constraint or crash."""
    return np.asarray((task.margin(x) < 0) | task.crashed(x))


def visit(task: Task, model: Model, act: Callable[[Array], Array], rng: Rng, n: int, horizon: int = EPISODE) -> Array:
    """About n states from episodes under `act`, which always gets the same number of rows. `horizon` counts strides."""
    steps = horizon * task.stride
    environments = Environments(Training(task, model, horizon=steps), rng, -(-n // horizon))
    return np.concatenate([environments.step(act(environments.x)).x_next for _ in range(steps)][:: task.stride])


def jitter(task: Task, u: Array, rng: Rng, size: Array | float) -> Array:
    """Move each action a share `size` of the way to a random one."""
    points = task.embed(u)
    return task.project(points + size * (task.embed(task.random_actions(rng, len(u))) - points))


def near_the_limit(task: Task, model: Model, driver: Policy, brake: Policy | None, rng: Rng, n: int) -> Array:
    """States of a crude filter: `driver` acts until the margin falls to a level that varies by episode.

    Below that level `brake` acts, or random actions do if there is none yet.
    """
    room = np.median(np.abs(task.margin(task.start(rng, 100))))
    levels = rng.uniform(-0.25, 0.6, -(-n // EPISODE)) * room

    def act(x: Array) -> Array:
        held_back = task.random_actions(rng, len(x)) if brake is None else brake(x)
        u = np.where((task.margin(x) > levels)[:, None], driver(x), held_back)
        return jitter(task, u, rng, rng.uniform(0, 0.4, (len(x), 1)))

    return visit(task, model, act, rng, n)
