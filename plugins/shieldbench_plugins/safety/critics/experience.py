"""The transitions that a critic has seen."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from shieldbench import Array, Log, Rng
from shieldbench_plugins.policies.visits import fails
from shieldbench_plugins.safety.critics.scores import Scores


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
