"""Episodes that end at their first failure, and the policy that explores within a critic's verdicts."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Self

import numpy as np
from pydantic import Field, PositiveInt

from shieldbench import Array, Learner, Log, Model, Rng, Task
from shieldbench_plugins.learners.critics.scores import NetworkCritic, Safest, Scores
from shieldbench_plugins.learners.visits import jitter

PROPOSALS = 6


@dataclass(frozen=True)
class Experience:
    """Transitions, in the form in which the network takes them."""

    inputs: Array
    columns: Array
    margin: Array
    x_next: Array
    seen_next: Array
    margin_next: Array
    failed: Array

    @classmethod
    def of(cls, scores: Scores, x: Array, u: Array, x_next: Array) -> Self:
        task, (inputs, columns) = scores.task, scores.locate(scores.see(x), u)
        return cls(
            inputs, columns, task.margin(x), x_next, scores.see(x_next), task.margin(x_next), fails(task, x_next)
        )

    def __len__(self) -> int:
        return len(self.failed)

    def __getitem__(self, rows: Array) -> Self:
        return type(self)(*(getattr(self, field.name).take(rows, axis=0) for field in fields(self)))

    def __add__(self, other: Self) -> Self:
        return type(self)(*(np.concatenate([getattr(self, f.name), getattr(other, f.name)]) for f in fields(self)))


class Replay:
    """What was seen so far. The `known` transitions come first, and are never forgotten."""

    def __init__(self, capacity: int, rng: Rng, known: Experience | None = None) -> None:
        self.capacity, self.rng, self.data = capacity, rng, known
        self.known = self.steps = len(known or ())
        self.violations = 0

    def add(self, fresh: Experience) -> Experience:
        """Returns all that is kept."""
        self.steps, self.violations = self.steps + len(fresh), self.violations + int(fresh.failed.sum())
        if self.data and (surplus := len(self.data) + len(fresh) - self.capacity) > 0:
            kept = self.known + self.rng.permutation(len(self.data) - self.known)[surplus:]
            self.data = self.data[np.concatenate([np.arange(self.known), np.sort(kept)])]
        self.data = self.data + fresh if self.data else fresh
        return self.data

    def record(self, log: Log, **curves: float) -> None:
        """An episode ends at its first violation, so the violations are also the failed episodes."""
        log.record(self.steps, training_violations=self.violations, **curves)
        log.note(training_steps=self.steps, belief_steps=self.steps, training_violations=self.violations)


def fails(task: Task, x: Array) -> Array:
    return np.asarray((task.margin(x) < 0) | task.crashed(x))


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
