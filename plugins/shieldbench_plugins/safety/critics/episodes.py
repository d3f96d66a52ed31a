"""Episodes that end at their first failure, and the policy that explores within a critic's verdicts."""

from collections.abc import Callable

import numpy as np
from pydantic import Field, PositiveInt

from shieldbench import Array, Learner, Model, Rng, Task
from shieldbench_plugins.policies.visits import fails, jitter
from shieldbench_plugins.safety.critics.scores import NetworkCritic, Safest

PROPOSALS = 6


def run_episodes(
    task: Task, model: Model, act: Callable[[Array], Array], x: Array, horizon: int, rng: Rng
) -> tuple[Array, Array, Array]:
    """The states, actions and next states of all steps."""
    draws = model.draw(rng, len(x))
    steps: list[tuple[Array, ...]] = []
    while len(steps) < horizon and len(x):
        u = act(x)
        x_next = model.step(x, u, draws, model.noise(rng, len(x)))
        if not np.isfinite(x_next).all():
            raise FloatingPointError("the dynamics returned a state that is not finite")
        steps.append((x, u, x_next))
        alive = ~fails(task, x_next)
        x, draws = x_next[alive], draws[alive]
    x, u, x_next = map(np.concatenate, zip(*steps, strict=True))
    return x, u, x_next


def anywhere(task: Task, rng: Rng, n: int) -> Array:
    """States between the task's starts and random points of its region. Those that fail fall back on the start."""
    start = task.start(rng, n)
    if not task.settable:
        return start
    x = start + rng.random((n, 1)) ** 0.25 * (task.states.sample(rng, n) - start)
    return np.where(fails(task, x)[:, None], start, x)


def uniform_safe(critic: NetworkCritic, x: Array, rng: Rng) -> Array:
    """A random action among those that the critic allows, or else its safest.

    Continuous ones are proposed at random distances from the safest, since the allowed share may be tiny.
    """
    scores, task, n = critic.scores, critic.scores.task, len(x)
    if task.choices is not None:
        table = scores.table(scores.see(x))
        allowed = critic.judge(task.margin(x)[:, None], table[..., 0]) >= critic.threshold
        picks = np.where(allowed.any(axis=1, keepdims=True), allowed + rng.random(allowed.shape), table.sum(axis=2))
        return np.asarray(task.choices[picks.argmax(axis=1)])
    sizes = rng.random((n * PROPOSALS, 1)) * np.tile(np.linspace(1, 0, PROPOSALS) ** 2, n)[:, None]
    proposals = jitter(task, Safest(scores)(x).repeat(PROPOSALS, 0), rng, np.minimum(2 * sizes, 1))
    allowed = (critic(x.repeat(PROPOSALS, 0), proposals) >= critic.threshold).reshape(n, PROPOSALS)
    allowed[:, -1] = True  # the safest itself
    return np.asarray(proposals[np.arange(n) * PROPOSALS + allowed.argmax(axis=1)])


class CriticLearner(Learner):
    """Alternates between running episodes and fitting."""

    hidden: tuple[PositiveInt, ...] = Field((64, 64), min_length=1)
    rounds: PositiveInt = 40
    episodes: PositiveInt = Field(10, description="per round")
    horizon: PositiveInt = Field(200, description="of an episode, which also ends at its first violation")
    memory: PositiveInt = Field(300_000, description="transitions kept; beyond it, random old ones are forgotten")
