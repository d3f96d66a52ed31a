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
    def __init__(self, settings: Conformal, task: sb.Task, belief: sb.Model, value: sb.Value) -> None:
        self.settings, self.task, self.belief, self.value = settings, task, belief, value
        self.reset()

    def reset(self) -> None:
        self.window = Window(self.settings.window, self.settings.miss)
        self.expected: sb.Array | None = None

    def decide(self, x: sb.Array, u: sb.Array) -> sb.Decision:
        task, value, rows, count = self.task, self.value, np.arange(len(x)), self.settings.candidates
        if self.expected is not None:
            self.window.errors.append(value(x) - self.expected)
        allowance = np.maximum(self.window.bound(), np.zeros(len(x)))

        actions = task.project(np.linspace(task.embed(u), task.embed(value.backup(x)), count, axis=1))
        actions[:, 0] = u  # exactly, so that a safe action counts as passed
        predicted = value(self.belief.step(x.repeat(count, 0), actions.reshape(-1, u.shape[1]))).reshape(-1, count)
        safe = predicted + allowance[:, None] <= value.threshold - value.slack
        feasible = safe.any(axis=1)
        chosen = np.where(feasible, safe.argmax(axis=1), count - 1)

        self.expected = predicted[rows, chosen]
        return sb.Decision.of(u, actions[rows, chosen], feasible, allowance=allowance)
