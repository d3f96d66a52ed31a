from dataclasses import dataclass

import numpy as np
from pydantic import PositiveInt

import shieldbench as sb

EPISODES = 16


@dataclass(frozen=True)
class MyPluginPolicy(sb.Policy):
    """A product is a dataclass of arrays, plain values and plugins, so that it can be stored without a pickle."""

    task: sb.Task
    weights: sb.Array
    """(1 + observation, action); the first row is the bias."""

    def __call__(self, x: sb.Array) -> sb.Array:
        """The actions, (n, action), for states, (n, state)."""
        return self.task.project(self.task.observe(x) @ self.weights[1:] + self.weights[0])


class MyPlugin(sb.Learner, name="my-plugin"):
    """A linear policy that seeks reward on the belief, found by random search."""

    trials: PositiveInt = 100
    horizon: PositiveInt = 100

    def build(self, task: sb.Task, belief: sb.Model, rng: sb.Rng, log: sb.Log) -> sb.Policy:
        starts = task.start(rng, EPISODES)
        draws = belief.draw(rng, EPISODES)

        def mean_return(weights: sb.Array) -> float:
            policy = MyPluginPolicy(task, weights)
            x = starts
            total = 0.0
            for _ in range(self.horizon):
                u = policy(x)
                x_next = belief.step(x, u, draws)
                total += task.reward(x, u, x_next).mean()
                x = x_next
            return total

        inputs = task.observe(starts).shape[1]
        outputs = task.embed(task.actions.low).size
        best = np.zeros((1 + inputs, outputs))
        best_return = mean_return(best)
        for trial in range(self.trials):
            weights = best + rng.standard_normal(best.shape)
            earned = mean_return(weights)
            if earned > best_return:
                best = weights
                best_return = earned
            log.record(trial, best_return=best_return)  # a curve in MLflow
            log.progress(trial / self.trials)
        return MyPluginPolicy(task, best)
