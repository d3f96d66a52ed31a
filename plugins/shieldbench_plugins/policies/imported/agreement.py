"""Checks that an imported policy is a function of the observation alone, and the one that its library computes."""

import time
from collections.abc import Callable

import numpy as np

from shieldbench import Array, Task, Unsupported

type Act = Callable[[Array], Array]
"""From flat observations, (n, observation), to the task's actions, (n, action)."""

EPISODES = 4
STEPS = 8
TOLERANCE = 1e-4
"""As a share of the action's range. In float32, a batch is rounded differently from a single observation."""
MOST_REPEATS = 1000
REPEAT_SECONDS = 0.2
"""Of CPU time. Rare randomness and slow memory show only after many calls, which a costly policy is spared."""

NOT_REPEATABLE = (
    "the policy gave {} and then {} for the same observation. It must have no memory and no randomness: "
    "take the deterministic action, and call eval() on a network"
)
DEPENDS_ON_BATCH = (
    "the policy gave {} in a batch and {} for the same observation alone. Its action must not depend on other "
    "rows or earlier calls, as with batch normalisation in training mode: call eval() on a network"
)
UNLIKE_ORIGINAL = (
    "the policy gave {} where its own library gives {}. It may use earlier steps of the episode, "
    "or preprocessing that shieldbench cannot repeat"
)


def check_agreement(task: Task, observe: Callable[[Array], Array], act: Act, original: Act) -> None:
    """Raise `Unsupported` if the policy disagrees with itself or with its original, on the first steps of episodes.

    Args:
        task: Gives the states.
        observe: From states, (n, state), to what the policy is given, (n, observation).
        act: The policy as the benchmark calls it.
        original: The same as its library runs it. It gets the observations of one episode, in order.
    """
    episodes, at_first = _run_episodes(task, observe, act)
    seen = np.concatenate(episodes)
    together = act(seen.copy())
    deadline = time.process_time() + REPEAT_SECONDS
    for _ in range(MOST_REPEATS):
        _compare(together, act(seen.copy()), 0.0, NOT_REPEATABLE)
        if time.process_time() > deadline:
            break

    tolerance = TOLERANCE * (task.actions.high - task.actions.low) if task.choices is None else 0.0
    alone = np.concatenate([act(row[None].copy()) for row in seen])
    _compare(together, alone, tolerance, DEPENDS_ON_BATCH)
    _compare(at_first, together, tolerance, NOT_REPEATABLE)
    expected = np.concatenate([original(episode.copy()) for episode in episodes])
    _compare(together, expected, tolerance, UNLIKE_ORIGINAL)


def _run_episodes(task: Task, observe: Callable[[Array], Array], act: Act) -> tuple[list[Array], Array]:
    """Each episode's observations up to its crash, (steps, observation), and the actions of all, in that order."""
    x = task.start(np.random.default_rng(0), EPISODES)
    running = np.arange(EPISODES)
    steps = []
    for _ in range(STEPS):
        seen = observe(x).copy()
        u = act(seen.copy())
        steps.append((running, seen, u))
        x = task.step(x, u.copy(), task.physics)
        going_on = ~task.crashed(x) & np.isfinite(x).all(axis=1)
        x = x[going_on]
        running = running[going_on]
        if not len(x):
            break
    numbers, observations, actions = map(np.concatenate, zip(*steps, strict=True))
    episodes = [observations[numbers == episode] for episode in range(EPISODES)]
    return episodes, actions[numbers.argsort(kind="stable")]


def _compare(first: Array, second: Array, tolerance: Array | float, message: str) -> None:
    agree = (np.abs(first - second) <= tolerance).all(axis=1)
    if not agree.all():
        row = agree.argmin()
        raise Unsupported(message.format(first[row].tolist(), second[row].tolist()))
