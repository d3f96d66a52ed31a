"""The filter: it decides for a whole batch at once, has a memory, and reports a diagnostic."""

import numpy as np
from pydantic import Field

import shieldbench as sb
from shieldbench_conformal.window import Window


class Conformal(sb.FilterPlugin, name="conformal"):
    """Predicts the next value on the belief's mean, and keeps as much room as its recent errors call for."""

    value: str = "value"
    miss: float = Field(0.02, gt=0, lt=1, description="share of the errors that may exceed the allowance")
    window: int = Field(100, ge=1, description="errors remembered")
    candidates: int = Field(10, ge=2, description="actions tried, from the proposed one to the backup's")

    def build(self, task: sb.Task, belief: sb.Model, value: sb.Value) -> sb.Filter:
        return ConformalFilter(self, task, belief, value)


class ConformalFilter(sb.Filter):
    """Takes the first action, on the way from the proposed one to the backup's, whose predicted value leaves room."""

    def __init__(self, settings: Conformal, task: sb.Task, belief: sb.Model, value: sb.Value) -> None:
        self.settings = settings
        self.task = task
        self.belief = belief
        self.value = value
        self.reset()

    def reset(self) -> None:
        self.window = Window(self.settings.window, self.settings.miss)
        self.expected: sb.Array | None = None
        """The values that the last decision predicted for the present states, (n,)."""

    def decide(self, x: sb.Array, u: sb.Array) -> sb.Decision:
        """For states, (n, state), and proposed actions, (n, action). A row is an episode."""
        if self.expected is not None:
            self.window.errors.append(self.value(x) - self.expected)
        allowance = np.maximum(self.window.bound(), np.zeros(len(x)))

        actions = self._candidates(x, u)
        predicted = self._next_values(x, actions)
        safe = predicted + allowance[:, None] <= self.value.threshold - self.value.slack
        feasible = safe.any(axis=1)
        backup = self.settings.candidates - 1
        chosen = np.where(feasible, safe.argmax(axis=1), backup)

        rows = np.arange(len(x))
        self.expected = predicted[rows, chosen]
        return sb.Decision.of(u, actions[rows, chosen], feasible, allowance=allowance)

    def _candidates(self, x: sb.Array, u: sb.Array) -> sb.Array:
        """From the proposed action to the backup's, (n, candidates, action)."""
        first = self.task.embed(u)
        last = self.task.embed(self.value.backup(x))
        actions = self.task.project(np.linspace(first, last, self.settings.candidates, axis=1))
        actions[:, 0] = u  # exactly, so that a safe action counts as passed
        return actions

    def _next_values(self, x: sb.Array, actions: sb.Array) -> sb.Array:
        """After each candidate, (n, candidates)."""
        n, count, size = actions.shape
        x_next = self.belief.step(x.repeat(count, axis=0), actions.reshape(-1, size))
        return self.value(x_next).reshape(n, count)
