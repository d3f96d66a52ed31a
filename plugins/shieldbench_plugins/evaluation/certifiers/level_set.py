"""Looking over a value's level set by samples, which can only estimate."""

from collections.abc import Callable

import numpy as np
from pydantic import Field

from shieldbench import Array, Certifier, Log, Model, Policy, Rng, Sample, Task, Unsupported, Value
from shieldbench_plugins.policies.visits import near_the_limit
from shieldbench_plugins.solvers.base import next_risk

LOW_DIMENSIONAL = 6
"""Up to this many state axes, uniform states are tried as well as visited ones."""
BISECTIONS = 30
ELITES = 10
FIRST_SPREAD = 0.2
"""Of a search around the elites, as a share of the sampled states' deviation."""
DIVERGED = 1e30
"""The value of a simulation that gives NaN."""


class SamplingCertifier(Certifier):
    """The settings of every certifier that samples states."""

    nominal: str = Field("nominal", description="leads to the states that are sampled")
    states: int = Field(400, ge=2, le=100_000, description="sampled from the level set, half of them on its edge")


def sample_region(task: Task, belief: Model, nominal: Policy, backup: Policy, rng: Rng, n: int) -> Array:
    """At least n states, (n or more, state), safe or not: those that the two policies visit, and uniform ones."""
    visited = near_the_limit(task, belief, nominal, backup, rng, n)
    if task.states.size > LOW_DIMENSIONAL:
        return visited
    return np.vstack([visited, task.states.sample(rng, n)])


def sample_level_set(task: Task, belief: Model, value: Value, nominal: Policy, rng: Rng, n: int) -> Array:
    """n states of the level set of xi-bar (eq. 9), (n, state). Half of them are moved to its edge."""
    pool = sample_region(task, belief, nominal, value.backup, rng, max(2 * n, 2000))
    inside = value(pool) <= value.threshold
    if not inside.any():
        raise Unsupported("no sampled state lies in the value's level set")
    states = rng.choice(pool[inside], n)
    if not inside.all():
        states[: n // 2] = _towards_edge(value, states[: n // 2], rng.choice(pool[~inside], 200))
        strayed = value(states) > value.threshold  # a network's rounding depends on the batch
        states[strayed] = rng.choice(pool[inside], strayed.sum())
    return states


def next_values(sample: Sample, value: Value, x: Array, u: Array, log: Log) -> Array:
    """V(x+), (n, members), for x, (n, state), and u, (n, action). A simulation that diverges counts as far outside."""

    def finite(values: Array) -> Array:
        log.progress(0)
        return np.asarray(np.fmin(values, DIVERGED))

    return next_risk(sample, value, finite, x, u)


def search_states(
    score: Callable[[Array], Array], allowed: Callable[[Array], Array], states: Array, rounds: int, rng: Rng
) -> Array:
    """The highest-scoring state, (state,), that an evolutionary search finds. Its spread halves with each round.

    Args:
        score: From states, (n, state), to (n,).
        allowed: Which of some states, (n, state), may be tried, (n,).
        states: The first population, (n, state).
        rounds: Further populations of that size.
        rng: Draws them.
    """

    def elites_of(population: Array) -> Array:
        return np.asarray(population[(-score(population)).argsort()[:ELITES]])

    spread = FIRST_SPREAD * states.std(axis=0)
    elites = elites_of(states)
    for done in range(rounds):
        parents = rng.choice(elites, len(states))
        children = parents + spread / 2**done * rng.standard_normal(states.shape)
        elites = elites_of(np.vstack([elites, children[allowed(children)]]))
    return np.asarray(elites[0])


def _towards_edge(value: Value, inside: Array, outside: Array) -> Array:
    """Bisect the way from each state inside the level set to the nearest of those outside."""
    distances = np.column_stack([((inside - state) ** 2).sum(axis=1) for state in outside])
    low = inside.copy()
    high = outside[distances.argmin(axis=1)]
    for _ in range(BISECTIONS):
        middle = (low + high) / 2
        within = value(middle) <= value.threshold
        low[within] = middle[within]
        high[~within] = middle[~within]
    return low
