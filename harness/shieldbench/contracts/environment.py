"""Training environments, derived from a task and a model so that they cannot drift from evaluation."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import gymnasium
import numpy as np

from shieldbench.contracts.arrays import Array, Rng
from shieldbench.contracts.model import Model
from shieldbench.contracts.task import Task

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
        if self.objective == "reward":
            return self.task.reward(x, u, x_next)
        if self.objective == "cost":  # the constant changes no optimal policy, and keeps the values near zero
            return self.task.unsafe_cost - self.task.cost(x_next)
        danger = -3 * self.task.margin(x_next) / self.room
        return np.asarray(-np.exp(np.minimum(danger, 0)) - np.maximum(danger, 0))

    @cached_property
    def room(self) -> float:
        """The typical margin at the start, as a scale for margins."""
        return float(np.median(np.abs(self.task.margin(self.task.start(np.random.default_rng(0), 100))))) or 1.0


@dataclass(frozen=True)
class Transitions:
    x: Array
    u: Array
    x_next: Array
    reward: Array
    """Under the training objective."""
    violated: Array
    crashed: Array
    ended: Array
    """By a crash or by the horizon."""


class Environments:
    """n episodes in lock-step. Each restarts by itself when it ends."""

    def __init__(self, training: Training, rng: Rng, n: int) -> None:
        self.training, self.rng = training, rng
        self.x, self.draws = self._begin(n)
        self.age = np.zeros(n, int)

    def _begin(self, n: int) -> tuple[Array, Array]:
        training, rng = self.training, self.rng
        x = training.task.start(rng, n)
        if training.starts is not None:
            x = np.where(rng.random((n, 1)) < training.start_share, rng.choice(training.starts, n), x)
        return x, training.model.draw(rng, n) if training.draws is None else rng.choice(training.draws, n)

    def step(self, u: Array) -> Transitions:
        training, task, x = self.training, self.training.task, self.x
        x_next = training.model.step(x, u, self.draws, training.model.noise(self.rng, len(x)))
        if not np.isfinite(x_next).all():
            raise FloatingPointError("the dynamics returned a state that is not finite")
        reward = training.reward(x, u, x_next)
        self.age += 1
        crashed = task.crashed(x_next)
        ended = crashed | (self.age >= training.horizon)
        self.x = x_next.copy()
        if ended.any():
            self.x[ended], self.draws[ended] = self._begin(int(ended.sum()))
            self.age[ended] = 0
        return Transitions(x, u, x_next, reward, (task.margin(x_next) < 0) | crashed, crashed, ended)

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
        crashed, info = bool(step.crashed[0]), {"violated": bool(step.violated[0])}
        return self._observe(step.x_next), float(reward), crashed, bool(step.ended[0]) and not crashed, info

    def _observe(self, x: Array) -> Array:
        return np.asarray(self.training.task.observe(x)[0], np.float32)
