"""A first filter: slide towards the backup action until the next state looks safe on every sampled model."""

from dataclasses import dataclass

import numpy as np

import shieldbench as sb


@dataclass
class Blend(sb.SimpleFilter):
    task: sb.Task
    models: sb.Sample
    value: sb.Value
    steps: int

    def choose(self, x: sb.Array, u: sb.Array) -> tuple[sb.Array, bool]:
        """For one state, (state,), and action, (action,): the action to apply, and whether it is safe."""
        backup = self.value.backup(x[None])[0]
        between = np.linspace(self.task.embed(u), self.task.embed(backup), self.steps)[1:]
        for action in (u, *self.task.project(between)):
            outcomes = self.models.step(x[None], action[None])[0]  # a next state per model
            if self.value(outcomes).max() <= self.value.threshold:
                return action, True
        return backup, False


class Brake(sb.FilterPlugin):
    steps: int = 10

    def build(self, task: sb.Task, belief: sb.Model, value: sb.Value, rng: sb.Rng) -> sb.Filter:
        return Blend(task, belief.sample(rng, 20), value, self.steps)
