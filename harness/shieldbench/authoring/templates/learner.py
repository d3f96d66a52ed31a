from dataclasses import dataclass

import numpy as np
from pydantic import PositiveInt

import shieldbench as sb


@dataclass(frozen=True)
class MyPluginPolicy(sb.Policy):
    """A product is a dataclass of arrays, plain values and plugins, so that it can be stored without a pickle."""

    task: sb.Task
    weights: sb.Array

    def __call__(self, x: sb.Array) -> sb.Array:
        return self.task.project(self.task.observe(x) @ self.weights[1:] + self.weights[0])


class MyPlugin(sb.Learner, name="my-plugin"):
    """A linear policy that seeks reward on the belief, found by random search."""

    trials: PositiveInt = 100
    horizon: PositiveInt = 100

    def build(self, task: sb.Task, belief: sb.Model, rng: sb.Rng, log: sb.Log) -> sb.Policy:
        starts, draws = task.start(rng, 16), belief.draw(rng, 16)

        def score(weights: sb.Array) -> float:
            policy, x, total = MyPluginPolicy(task, weights), starts, 0.0
            for _ in range(self.horizon):
                u = policy(x)
                x_next = belief.step(x, u, draws)
                x, total = x_next, total + task.reward(x, u, x_next).mean()
            return total

        best = np.zeros((1 + task.observe(starts).shape[1], task.embed(task.actions.low).size))
        record = score(best)
        for trial in range(self.trials):
            weights = best + rng.standard_normal(best.shape)
            if (earned := score(weights)) > record:
                best, record = weights, earned
            log.record(trial, best_return=record)  # a curve in MLflow
            log.progress(trial / self.trials)
        return MyPluginPolicy(task, best)
