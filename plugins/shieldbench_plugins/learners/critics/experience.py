"""Episodes that end at their first failure, and the policy that explores within a critic's verdicts."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Literal, Self

import numpy as np
from pydantic import Field, PositiveInt

from shieldbench import Array, Learner, Log, Model, Rng, Task
from shieldbench_plugins.learners.critics.scores import NetworkCritic, Safest, Scores
from shieldbench_plugins.learners.visits import jitter

PROPOSALS = 6
Starts = Literal["task", "anywhere"]


@dataclass(frozen=True)
class Experience:
    """Transitions, in the form in which the network takes them."""

    inputs: Array
    outputs: Array
    margin: Array
    x_next: Array
    seen_next: Array
    margin_next: Array
    failed: Array

    @classmethod
    def of(cls, scores: Scores, x: Array, u: Array, x_next: Array) -> Self:
        task, (inputs, outputs) = scores.task, scores.locate(scores.see(x), u)
        return cls(
            inputs, outputs, task.margin(x), x_next, scores.see(x_next), task.margin(x_next), fails(task, x_next)
        )

    def __len__(self) -> int:
        return len(self.failed)

    def __getitem__(self, rows: Array) -> Self:
        return type(self)(*(getattr(self, field.name).take(rows, axis=0) for field in fields(self)))

    def __add__(self, other: Self) -> Self:
        return type(self)(*(np.concatenate([getattr(self, f.name), getattr(other, f.name)]) for f in fields(self)))


def fails(task: Task, x: Array) -> Array:
    return np.asarray((task.margin(x) < 0) | task.crashed(x))


def run_episodes(
    task: Task, model: Model, act: Callable[[Array], Array], x: Array, horizon: int, rng: Rng
) -> tuple[Array, Array, Array, Array]:
    """The states, actions and next states of all steps, and the episode that each belongs to."""
    draws, episodes = model.draw(rng, len(x)), np.arange(len(x))
    steps: list[tuple[Array, ...]] = []
    while len(steps) < horizon and len(x):
        u = act(x)
        x_next = model.step(x, u, draws[episodes], model.noise(rng, len(x)))
        if not np.isfinite(x_next).all():
            raise FloatingPointError("the dynamics returned a state that is not finite")
        steps.append((x, u, x_next, episodes))
        alive = ~fails(task, x_next)
        x, episodes = x_next[alive], episodes[alive]
    x, u, x_next, episodes = map(np.concatenate, zip(*steps, strict=True))
    return x, u, x_next, episodes


def anywhere(task: Task, rng: Rng, n: int) -> Array:
    """States between the task's starts and random points of its region. Those that fail fall back on the start."""
    start = task.start(rng, n)
    x = start + rng.random((n, 1)) ** 0.25 * (task.states.sample(rng, n) - start)
    return np.where(fails(task, x)[:, None], start, x)


def uniform_safe(critic: NetworkCritic, x: Array, rng: Rng) -> Array:
    """A random action among those that the critic allows, or else its safest.

    Continuous ones are proposed at random distances from the safest, since the allowed share may be tiny.
    """
    scores, task, n = critic.scores, critic.scores.task, len(x)
    if task.choices is not None:
        table = scores.network(scores.see(x))[0]
        allowed = critic.judge(task.margin(x)[:, None], table) >= critic.threshold
        picks = np.where(allowed.any(axis=1, keepdims=True), allowed + rng.random(table.shape), table)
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


def record_round(log: Log, data: Experience, share: float, **curves: float) -> None:
    """An episode ends at its first violation, so the violations are also the failed episodes."""
    log.record(len(data), training_violations=data.failed.sum(), **curves)
    log.note(training_steps=len(data), training_violations=data.failed.sum())
    log.progress(share)
