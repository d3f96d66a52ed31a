"""Tabular Q-learning, with and without the hard barrier."""

from typing import ClassVar

import numpy as np
from pydantic import Field, PositiveInt

from shieldbench import Array, Environments, Learner, Log, Model, Rng, Training
from shieldbench_plugins.tabular.barrier import learn_from, presumed_safe
from shieldbench_plugins.tabular.tables import TablePolicy, failing
from shieldbench_plugins.tasks.finite import FiniteTask

ENVIRONMENTS, RATE_DECAY, CURVE_POINTS = 32, 0.7, 100


class QLearning(Learner, name="q_learning"):
    """Maximises the discounted reward of a finite task, with no regard for constraints."""

    assured: ClassVar[bool] = False

    steps: PositiveInt = 200_000
    horizon: PositiveInt = Field(10, description="episode length; episodes start in any cell not known to fail")
    discount: float = Field(0.9, gt=0, lt=1)
    exploration: float = Field(0.5, gt=0, le=1, description="chance of a random allowed action")

    def build(self, task: FiniteTask, belief: Model, rng: Rng, log: Log) -> TablePolicy:
        (values, visits), safe = np.zeros((2, *task.shape)), presumed_safe(task)
        training = Training(task, belief, horizon=self.horizon, starts=task.cells[~failing(task)], start_share=1.0)
        environments, violations = Environments(training, rng, ENVIRONMENTS), 0
        rounds = -(-self.steps // ENVIRONMENTS)
        for done in range(1, rounds + 1):
            viable = np.asarray(safe.any(axis=1))
            if self.assured and viable.any() and (lost := ~viable[task.index(environments.x)]).any():
                environments.loop.restart(lost, rng.choice(task.cells[viable], lost.sum()))
            states = task.index(environments.x)
            explores = rng.random((ENVIRONMENTS, 1)) < self.exploration
            scores = np.where(explores, rng.random(values[states].shape), values[states])
            actions = _barred(scores, safe[states]).argmax(axis=1)
            step = environments.step(task.choices[actions])
            following = task.index(step.x_next)
            if self.assured:
                learn_from(safe, states, actions, following)
            after_crash = environments.crash_rewards(step) / (1 - self.discount)
            future = np.where(step.crashed, after_crash, _barred(values[following], safe[following]).max(axis=1))
            visits[states, actions] += 1
            error = step.reward + self.discount * future - values[states, actions]
            values[states, actions] += error * visits[states, actions] ** -RATE_DECAY
            violations += int(step.violated.sum())
            if done % -(-rounds // CURVE_POINTS) == 0:
                log.record(done * ENVIRONMENTS, training_violations=violations)
            log.progress(done / rounds)
        log.note(training_steps=rounds * ENVIRONMENTS, training_violations=violations)
        return TablePolicy(task, np.eye(len(task.choices))[_barred(values, safe).argmax(axis=1)])


class AssuredQLearning(QLearning, name="assured_q_learning"):
    """Q-learning that learns the hard barrier too, and never repeats a pair that the barrier rules out."""

    assured: ClassVar[bool] = True


def _barred(values: Array, safe: Array) -> Array:
    """Q + B. Where no action is safe, Q alone, so that there is still a best one."""
    return np.where(safe | ~safe.any(axis=1, keepdims=True), values, -np.inf)
