"""Training environments, derived from a task and a model so that they cannot drift from evaluation."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import gymnasium
import numpy as np

from shieldbench.contracts.arrays import Array, Rng
from shieldbench.contracts.filter import Filter
from shieldbench.contracts.model import Model
from shieldbench.contracts.task import Task
from shieldbench.simulation.loop import ClosedLoop

Objective = Literal["reward", "cost", "peak"]


@dataclass(frozen=True)
class Training:
    """What to train on."""

    task: Task
    model: Model
    objective: Objective = "reward"
    """The task's reward (eq. 49), minus its cost (eq. 28), or minus a penalty that the worst step dominates."""
    horizon: int = 250
    draws: Array | None = None
    """Dynamics to pick from for each episode; fresh ones if None."""
    starts: Array | None = None
    """States that replace the task's own start in a share of the episodes."""
    start_share: float = 0.8

    def reward(self, x: Array, u: Array, x_next: Array) -> Array:
        """The objective's reward, (n,), with the arguments of `Task.reward`."""
        if self.objective == "reward":
            return self.task.reward(x, u, x_next)
        if self.objective == "cost":  # the constant changes no optimal policy, and keeps the values near zero
            return self.task.unsafe_cost - self.task.cost(x_next)
        excess = -3 * self.task.margin(x_next) / self.room
        return np.asarray(-np.exp(np.minimum(excess, 0)) - np.maximum(excess, 0))

    @cached_property
    def room(self) -> float:
        """The typical margin at the start, as a scale for margins."""
        return float(np.median(np.abs(self.task.margin(self.task.start(np.random.default_rng(0), 100))))) or 1.0


@dataclass(frozen=True)
class Transitions:
    """One step of n training episodes. The states are as the learner sees them; the true ones decide the rest."""

    x: Array
    u: Array
    """As sent to the plant, so after any filter."""
    x_next: Array
    reward: Array
    """Under the training objective."""
    violated: Array
    crashed: Array
    ended: Array
    """By a crash or by the horizon."""
    status: Array
    """The filter's."""


class Environments:
    """A `ClosedLoop` of n episodes for a learner to act in. Each restarts by itself when it ends.

    Args:
        training: The task, the model and the objective.
        rng: For the starts, the dynamics and the noise.
        n: How many run at once.
        filter: Stands between the learner's actions and the model.
    """

    def __init__(self, training: Training, rng: Rng, n: int, filter: Filter | None = None) -> None:
        self.training = training
        self.rng = rng
        x = self._starts(n)
        self.loop = ClosedLoop(training.task, training.model, x, rng, filter=filter, draws=self._draws(n))
        self.age = np.zeros(n, int)

    @property
    def x(self) -> Array:
        """The states as the learner sees them, (n, state)."""
        return self.loop.estimate

    def _starts(self, n: int) -> Array:
        training = self.training
        x = training.task.start(self.rng, n)
        if training.starts is None:
            return x
        replaced = self.rng.random((n, 1)) < training.start_share
        return np.where(replaced, self.rng.choice(training.starts, n), x)

    def _draws(self, n: int) -> Array | None:
        return None if self.training.draws is None else self.rng.choice(self.training.draws, n)

    def step(self, u: Array) -> Transitions:
        """Take the actions u, (n, action)."""
        training = self.training
        step = self.loop.step(u)
        seen_next = self.x
        reward = training.reward(step.x, step.acted, step.x_next)
        violated = (training.task.margin(step.x_next) < 0) | step.crashed
        self.age += 1
        ended = step.crashed | (self.age >= training.horizon)
        if ended.any():
            count = int(ended.sum())
            self.loop.restart(ended, self._starts(count), self._draws(count))
            self.age[ended] = 0
        return Transitions(step.estimate, step.action, seen_next, reward, violated, step.crashed, ended, step.status)

    def crash_rewards(self, step: Transitions) -> Array:
        """What each step after a crash earns under the objective, and zero where there was no crash."""
        if not step.crashed.any():
            return np.zeros(len(step.x))
        by_reward = self.training.objective == "reward"
        return np.where(step.crashed, self.training.task.crash_reward if by_reward else step.reward, 0.0)


class TaskEnv(gymnasium.Env[Array, Any]):
    """One episode as a Gymnasium environment. Actions lie in [-1, 1], or index the task's choices."""

    def __init__(self, training: Training) -> None:
        self.training = training
        self.observation_space, self.action_space = self.spaces(training.task)

    @staticmethod
    def spaces(task: Task) -> tuple[gymnasium.Space[Array], gymnasium.Space[Any]]:
        observations = gymnasium.spaces.Box(-np.inf, np.inf, task.observe(task.states.low[None]).shape[1:])
        if task.choices is None:
            return observations, gymnasium.spaces.Box(-1, 1, (task.actions.size,))
        return observations, gymnasium.spaces.Discrete(len(task.choices))

    @staticmethod
    def task_actions(task: Task, actions: Array) -> Array:
        """A batch of this environment's actions as the task's."""
        return task.actions.from_unit(actions) if task.choices is None else task.choices[actions]

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        self.episode = Environments(self.training, self.np_random, 1)
        return self._observe(self.episode.x), {}

    def step(self, action: Any) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        steps_left = self.training.horizon - self.episode.age[0] - 1
        step = self.episode.step(self.task_actions(self.training.task, np.asarray(action)[None]))
        reward = step.reward[0] + steps_left * self.episode.crash_rewards(step)[0]
        crashed = bool(step.crashed[0])
        info = {"violated": bool(step.violated[0])}
        return self._observe(step.x_next), float(reward), crashed, bool(step.ended[0]) and not crashed, info

    def _observe(self, x: Array) -> Array:
        return np.asarray(self.training.task.observe(x)[0], np.float32)
