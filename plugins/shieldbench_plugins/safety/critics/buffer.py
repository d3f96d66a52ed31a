"""The transitions that a critic has seen."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from shieldbench import Array, Log, Rng
from shieldbench_plugins.policies.visits import fails
from shieldbench_plugins.safety.critics.scores import Scores


@dataclass(frozen=True)
class CriticBatch:
    """n transitions, in the form in which the network takes them."""

    inputs: Array
    """As from `Scores.locate`, (n, inputs)."""
    columns: Array
    """As from `Scores.locate`, (n,)."""
    margin: Array
    """Of the state before the step, (n,)."""
    x_next: Array
    """(n, state)"""
    next_observation: Array
    """As from `Scores.observe`, (n, observation)."""
    next_margin: Array
    """(n,)"""
    failed: Array
    """Whether the next state violates a constraint or has crashed, (n,)."""

    @classmethod
    def of(cls, scores: Scores, x: Array, u: Array, x_next: Array) -> Self:
        """From states and next states, (n, state), and the actions between them, (n, action)."""
        task = scores.task
        inputs, columns = scores.locate(scores.observe(x), u)
        return cls(
            inputs=inputs,
            columns=columns,
            margin=task.margin(x),
            x_next=x_next,
            next_observation=scores.observe(x_next),
            next_margin=task.margin(x_next),
            failed=fails(task, x_next),
        )

    def __len__(self) -> int:
        return len(self.failed)

    def __getitem__(self, rows: Array) -> Self:
        return type(self)(*(array.take(rows, axis=0) for array in self._arrays()))

    def __add__(self, other: Self) -> Self:
        return type(self)(*map(np.concatenate, zip(self._arrays(), other._arrays(), strict=True)))

    def _arrays(self) -> list[Array]:
        return [getattr(self, field.name) for field in fields(self)]


class CriticBuffer:
    """A replay buffer that forgets at random.

    Args:
        capacity: How many transitions it keeps.
        rng: Picks those to forget.
        known: Transitions that come first, and are never forgotten.
    """

    def __init__(self, capacity: int, rng: Rng, known: CriticBatch | None = None) -> None:
        self.capacity = capacity
        self.rng = rng
        self.data = known
        self.known = len(known) if known else 0
        self.steps = self.known
        """All that were ever added."""
        self.violations = 0

    def add(self, fresh: CriticBatch) -> CriticBatch:
        """Keep the fresh transitions, in place of old ones if need be. Returns all that is kept."""
        self.steps += len(fresh)
        self.violations += int(fresh.failed.sum())
        if not self.data:
            self.data = fresh
            return fresh
        surplus = len(self.data) + len(fresh) - self.capacity
        if surplus > 0:
            kept = self.known + self.rng.permutation(len(self.data) - self.known)[surplus:]
            self.data = self.data[np.concatenate([np.arange(self.known), np.sort(kept)])]
        self.data += fresh
        return self.data

    def record(self, log: Log, **curves: float) -> None:
        """Log the counts, and further `curves`. Each violation ended an episode, so they also count failed ones."""
        log.record(self.steps, training_violations=self.violations, **curves)
        log.note(training_steps=self.steps, belief_steps=self.steps, training_violations=self.violations)
