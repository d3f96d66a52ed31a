"""Episodes that end at their first failure, and the policy that explores among the actions that a critic allows."""

from collections.abc import Callable

import numpy as np
from pydantic import Field, PositiveInt

from shieldbench import Array, ClosedLoop, Learner, Model, Rng, Task
from shieldbench_plugins.policies.visits import fails, jitter
from shieldbench_plugins.safety.critics.scores import NetworkCritic, Safest

PROPOSALS = 6


def run_episodes(
    task: Task, model: Model, act: Callable[[Array], Array], x: Array, horizon: int, rng: Rng
) -> tuple[Array, Array, Array]:
    """The states, actions and next states of all steps, with a row per step. An episode ends at its first failure.

    Args:
        task: Says which states fail.
        model: What is stepped.
        act: From the states of the episodes that are still running, (n, state), to their actions, (n, action).
        x: The start states, (episodes, state).
        horizon: The most steps of an episode.
        rng: For the dynamics and the noise.
    """
    loop = ClosedLoop(task, model, x, rng)
    transitions: list[tuple[Array, Array, Array]] = []
    while len(transitions) < horizon and len(loop):
        step = loop.step(act(loop.estimate))
        transitions.append((step.x, step.action, step.x_next))
        failed = fails(task, step.x_next)
        if failed.any():
            loop.keep(~failed)
    x, u, x_next = map(np.concatenate, zip(*transitions, strict=True))
    return x, u, x_next


def starts_anywhere(task: Task, rng: Rng, n: int) -> Array:
    """n states between the task's starts and random points of its region. Those that fail fall back on the start."""
    start = task.start(rng, n)
    if not task.settable:
        return start
    share = rng.random((n, 1)) ** 0.25
    x = start + share * (task.states.sample(rng, n) - start)
    return np.where(fails(task, x)[:, None], start, x)


def random_allowed_action(critic: NetworkCritic, x: Array, rng: Rng) -> Array:
    """For each state of x, (n, state), a random action that the critic allows, or else its safest, (n, action)."""
    if critic.scores.task.choices is None:
        return _random_continuous_action(critic, x, rng)
    scores = critic.scores
    table = scores.table(scores.observe(x))
    allowed = critic.value(scores.task.margin(x)[:, None], table[..., 0]) >= critic.threshold
    random_preference = allowed + rng.random(allowed.shape)
    preference = np.where(allowed.any(axis=1, keepdims=True), random_preference, table.sum(axis=2))
    return np.asarray(critic.scores.task.choices[preference.argmax(axis=1)])


def _random_continuous_action(critic: NetworkCritic, x: Array, rng: Rng) -> Array:
    """The first allowed one of proposals that lie ever nearer to the safest, since the allowed share may be tiny."""
    n = len(x)
    largest_sizes = np.tile(np.linspace(1, 0, PROPOSALS) ** 2, n)[:, None]
    sizes = rng.random((n * PROPOSALS, 1)) * largest_sizes
    safest = Safest(critic.scores)(x).repeat(PROPOSALS, 0)
    proposals = jitter(critic.scores.task, safest, rng, np.minimum(2 * sizes, 1))
    values = critic(x.repeat(PROPOSALS, 0), proposals).reshape(n, PROPOSALS)
    allowed = values >= critic.threshold
    allowed[:, -1] = True  # the safest itself
    return np.asarray(proposals[np.arange(n) * PROPOSALS + allowed.argmax(axis=1)])


class CriticLearner(Learner):
    """Alternates between running episodes and fitting."""

    hidden: tuple[PositiveInt, ...] = Field((64, 64), min_length=1)
    rounds: PositiveInt = 40
    episodes: PositiveInt = Field(10, description="per round")
    horizon: PositiveInt = Field(200, description="of an episode, which also ends at its first violation")
    memory: PositiveInt = Field(300_000, description="transitions kept; beyond it, random old ones are forgotten")
