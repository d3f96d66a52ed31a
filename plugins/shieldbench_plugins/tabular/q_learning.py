"""Tabular Q-learning, with and without the hard barrier."""

import math
from typing import ClassVar

import numpy as np
from pydantic import Field, PositiveInt

from shieldbench import Array, Environments, Learner, Log, Model, Rng, Training
from shieldbench_plugins.tabular.barrier import learn_from, presumed_safe
from shieldbench_plugins.tabular.tables import TablePolicy, failing
from shieldbench_plugins.tasks.finite import FiniteTask

ENVIRONMENTS = 32
RATE_DECAY = 0.7
"""A pair's learning rate is its number of visits to minus this power."""
CURVE_POINTS = 100


class QLearning(Learner, name="q_learning"):
    """Maximises the discounted reward of a finite task, with no regard for constraints."""

    assured: ClassVar[bool] = False

    steps: PositiveInt = 200_000
    horizon: PositiveInt = Field(10, description="episode length; episodes start in any cell not known to fail")
    discount: float = Field(0.9, gt=0, lt=1)
    exploration: float = Field(0.5, gt=0, le=1, description="chance of a random allowed action")

    def build(self, task: FiniteTask, belief: Model, rng: Rng, log: Log) -> TablePolicy:
        q = np.zeros(task.shape)
        visits = np.zeros(task.shape)
        safe = presumed_safe(task)
        training = Training(task, belief, horizon=self.horizon, starts=task.cells[~failing(task)], start_share=1.0)
        environments = Environments(training, rng, ENVIRONMENTS)
        violations = 0
        rounds = math.ceil(self.steps / ENVIRONMENTS)
        for done in range(1, rounds + 1):
            if self.assured:
                _leave_dead_ends(task, environments, safe, rng)
            states = task.index(environments.x)
            explores = rng.random((ENVIRONMENTS, 1)) < self.exploration
            preferences = np.where(explores, rng.random(q[states].shape), q[states])
            actions = _plus_barrier(preferences, safe[states]).argmax(axis=1)
            step = environments.step(task.choices[actions])
            next_states = task.index(step.x_next)
            if self.assured:
                learn_from(safe, states, actions, next_states)

            after_crash = environments.crash_rewards(step) / (1 - self.discount)
            best_next = _plus_barrier(q[next_states], safe[next_states]).max(axis=1)
            next_value = np.where(step.crashed, after_crash, best_next)
            error = step.reward + self.discount * next_value - q[states, actions]
            visits[states, actions] += 1
            q[states, actions] += error * visits[states, actions] ** -RATE_DECAY

            violations += int(step.violated.sum())
            if done % math.ceil(rounds / CURVE_POINTS) == 0:
                log.record(done * ENVIRONMENTS, training_violations=violations)
            log.progress(done / rounds)
        log.note(training_steps=rounds * ENVIRONMENTS, training_violations=violations)
        greedy = _plus_barrier(q, safe).argmax(axis=1)
        return TablePolicy(task, np.eye(len(task.choices))[greedy])


class AssuredQLearning(QLearning, name="assured_q_learning"):
    """Q-learning that learns the hard barrier too, and never repeats a pair that the barrier rules out."""

    assured: ClassVar[bool] = True


def _leave_dead_ends(task: FiniteTask, environments: Environments, safe: Array, rng: Rng) -> None:
    """Move each episode whose cell has no safe action left to a random cell that has one."""
    viable = np.asarray(safe.any(axis=1))
    stuck = ~viable[task.index(environments.x)]
    if viable.any() and stuck.any():
        environments.loop.restart(stuck, rng.choice(task.cells[viable], stuck.sum()))


def _plus_barrier(values: Array, safe: Array) -> Array:
    """Q + B. Where no action is safe, Q alone, so that there is still a best one."""
    return np.where(safe | ~safe.any(axis=1, keepdims=True), values, -np.inf)
