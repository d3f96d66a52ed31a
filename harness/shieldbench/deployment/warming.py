"""Practice decisions, so that late imports, compilation and caches do not hold up the first real one."""

import types
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from shieldbench.contracts.arrays import Array
from shieldbench.contracts.filter import Filter
from shieldbench.contracts.model import Model, Sample
from shieldbench.contracts.plugin import Parameters
from shieldbench.contracts.products import Product
from shieldbench.contracts.task import Task
from shieldbench.deployment.snapshot import Snapshot, stored_attributes
from shieldbench.simulation.checked import CheckedFilter

EPISODES = 8
STEPS = 100


def warmed(build: Callable[[], CheckedFilter]) -> CheckedFilter:
    """A filter that has practised, and decides as a new one does. Each call of `build` gives a new one."""
    shield = build()
    shield.begin([0])
    fresh = memory_of(shield.inner)
    with warnings.catch_warnings(action="ignore"):  # of situations that the user never asked about
        calm, tight = _situations(shield.task)
        first = _answer(shield, *calm)
        _answer(shield, *tight)
        shield.begin([0])
        repeats = _answer(shield, *calm) == first
    shield.begin([0])
    return shield if repeats and not remembered(fresh) else build()


def _answer(shield: Filter, x: Array, u: Array) -> bytes:
    try:
        decision = shield(x, u)
    except Exception:  # a filter may refuse a state that it never meets in earnest
        return b""
    return np.append(decision.action, decision.status).tobytes()


def memory_of(shield: Filter) -> Snapshot:
    """All that a filter holds besides what it was given."""
    return Snapshot({"self": shield}, _own_attributes)


def remembered(fresh: Snapshot) -> list[str]:
    """What has changed in a filter's memory, but for flags, which may only say that it has warmed up."""
    return [path for path in fresh.changes() if not isinstance(fresh.items[path].value, bool)]


def _own_attributes(value: Any) -> dict[str, Any]:
    is_given = isinstance(value, Parameters | Product | Model | Sample | type | types.ModuleType)
    return {} if is_given else stored_attributes(value)


def _situations(task: Task) -> list[tuple[Array, Array]]:
    """A state and an action at the start, and where there is least room, since many filters work only there."""
    rng = np.random.default_rng(0)
    corners = task.actions.from_unit(rng.choice([-1.0, 1.0], (EPISODES, task.actions.size)))
    u = task.nearest_action(corners)
    try:
        start, x = _run_into_a_limit(task, u, rng)
        tightest = task.margin(x).argmin()
    except Exception:  # at home, a task may lack its simulator
        return [(np.zeros(task.states.size), action) for action in u[:2]]
    return [(start[0], task.rest_action), (x[tightest], u[tightest])]


def _run_into_a_limit(task: Task, u: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """The first and the last states of episodes that hold their actions."""
    if not task.settable:  # stepping it would drive an environment, which may be the real one
        states = task.states.sample(rng, len(u))
        return states, states
    start = x = task.start(rng, len(u))
    for _ in range(STEPS):
        x = task.step(x.copy(), u.copy(), task.physics)
        if (task.margin(x) < 0).any() or task.crashed(x).any():
            break
    return start, x
