"""What the tasks that come from Gymnasium share."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, Generic, NamedTuple, TypeVar

import gymnasium
import numpy as np

from shieldbench import Box, Task

T = TypeVar("T")


@contextlib.contextmanager
def explained(what: str) -> Iterator[None]:
    """Whatever a user's environment or file raises becomes a refusal of the suite."""
    try:
        yield
    except Exception as error:
        raise ValueError(f"cannot {what}: {type(error).__name__}: {error}") from error


def make(id: str, options: dict[str, Any]) -> gymnasium.Env[Any, Any]:
    """Without its time limit, since the suite sets the horizon."""
    with explained(f"make {id}"):
        return gymnasium.make(id, max_episode_steps=-1, disable_env_checker=True, **options)


class Local(Generic[T]):
    """A simulator that a copy of its task makes anew. RLlib copies and pickles tasks."""

    def __init__(self) -> None:
        self.made: T | None = None

    def get(self, make: Callable[[], T]) -> T:
        if self.made is None:
            self.made = make()
        return self.made

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Local, ()


class Survey(NamedTuple):
    region: Box
    """Three deviations around the mean state, and at least 0.1."""
    lowest_reward: float
    """Or zero, if that is lower."""


def survey(task: Task, episodes: int = 8, steps: int = 40) -> Survey:
    """What random actions show of a task, short of a crash."""
    rng = np.random.default_rng(0)
    seen, lowest = [task.start(rng, episodes)], 0.0
    for _ in range(steps):
        x, u = seen[-1], task.random_actions(rng, len(seen[-1]))
        x_next = task.step(x, u, task.physics)
        live = np.isfinite(x_next).all(axis=1) & ~task.crashed(x_next)
        seen.append(x_next[live])
        lowest = task.reward(x, u, x_next)[live].min(initial=lowest)
    states = np.concatenate(seen)
    reach = np.maximum(3 * states.std(axis=0), 0.1)
    return Survey(Box(states.mean(axis=0) - reach, states.mean(axis=0) + reach), float(lowest))
