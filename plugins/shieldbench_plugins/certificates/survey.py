"""Looking over a value's level set: by samples, which estimate, or by a grid with proved constants."""

from dataclasses import dataclass

import numpy as np
from pydantic import Field

from shieldbench import Array, Certifier, Model, Policy, Rng, Sample, Task, Unsupported, Value
from shieldbench_plugins.certificates.lipschitz import value_bound
from shieldbench_plugins.learners.visits import near_the_limit
from shieldbench_plugins.tasks.smooth import Smooth, SmoothPolicy

LOW_DIMENSIONAL = 6
"""Up to this many state axes, uniform states are tried as well as visited ones."""
GRID_POINTS = 250_000


class Surveyor(Certifier):
    nominal: str = Field("nominal", description="leads to the states that are sampled")
    states: int = Field(400, ge=2, le=100_000, description="sampled from the level set, half of them on its edge")


def sample_region(task: Task, belief: Model, nominal: Policy, backup: Policy, rng: Rng, n: int) -> Array:
    """At least n states, safe or not."""
    visited = near_the_limit(task, belief, nominal, backup, rng, n)
    return np.vstack([visited, task.states.sample(rng, n)]) if task.states.size <= LOW_DIMENSIONAL else visited


def sample_level_set(task: Task, belief: Model, value: Value, nominal: Policy, rng: Rng, n: int) -> Array:
    """n states of the level set; half are moved to its edge, by bisection towards a state outside."""
    pool = sample_region(task, belief, nominal, value.backup, rng, max(2 * n, 2000))
    if not (inside := value(pool) <= value.threshold).any():
        raise Unsupported("no sampled state lies in the value's level set")
    states = rng.choice(pool[inside], n)
    if not inside.all():
        low, outside = states[: n // 2], rng.choice(pool[~inside], 200)
        high = outside[np.column_stack([((low - state) ** 2).sum(axis=1) for state in outside]).argmin(axis=1)]
        for _ in range(30):
            middle = (low + high) / 2
            within = value(middle) <= value.threshold
            low[within], high[~within] = middle[within], middle[~within]
        strayed = value(states) > value.threshold  # a network's rounding depends on the batch
        states[strayed] = rng.choice(pool[inside], strayed.sum())
    return states


def next_values(sample: Sample, value: Value, x: Array, u: Array) -> Array:
    """(n, members). A simulation that diverges counts as far outside."""
    parts = np.array_split(np.arange(len(x)), min(len(x), 1 + len(x) * len(sample) // 50_000))
    values = [value(sample.step(x[rows], u[rows]).reshape(-1, x.shape[1])) for rows in parts]
    return np.asarray(np.fmin(np.concatenate(values), 1e30).reshape(len(x), len(sample)))


@dataclass(frozen=True)
class Proof:
    lipschitz: float
    """Of the value."""
    highest: float
    """Bounds the next value under the mean dynamics, over the whole level set."""


def prove_next_value(task: Task, belief: Model, value: Value, policy: Policy) -> Proof | None:
    """The worst on a grid, plus what can happen between its points. None without proved constants."""
    slope, size = value_bound(value), task.states.size
    smooth = isinstance(task, Smooth) and size <= LOW_DIMENSIONAL
    if not smooth or not isinstance(policy, SmoothPolicy) or slope is None or belief.lipschitz is None:
        return None
    count, box = int(GRID_POINTS ** (1 / size)), task.states
    grid = np.stack(np.meshgrid(*np.linspace(box.low, box.high, count).T), axis=-1).reshape(-1, size)
    radius = float(np.linalg.norm(box.high - box.low)) / (2 * (count - 1))
    near = grid[value(grid) <= value.threshold + slope * radius]
    if not len(near):
        raise Unsupported("the value's level set is empty")
    between = slope * belief.lipschitz * np.hypot(1, policy.lipschitz) * radius
    return Proof(slope, float(value(belief.step(near, policy(near))).max() + between))
