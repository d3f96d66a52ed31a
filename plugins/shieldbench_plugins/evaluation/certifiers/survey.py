"""Looking over a value's level set by samples, which can only estimate."""

import numpy as np
from pydantic import Field

from shieldbench import Array, Certifier, Log, Model, Policy, Rng, Sample, Task, Unsupported, Value
from shieldbench_plugins.policies.visits import near_the_limit
from shieldbench_plugins.solvers.base import next_risk

LOW_DIMENSIONAL = 6
"""Up to this many state axes, uniform states are tried as well as visited ones."""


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


def next_values(sample: Sample, value: Value, x: Array, u: Array, log: Log) -> Array:
    """(n, members). A simulation that diverges counts as far outside."""

    def finite(values: Array) -> Array:
        log.progress(0)
        return np.fmin(values, 1e30)

    return next_risk(sample, value, finite, x, u)
