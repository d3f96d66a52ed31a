"""Acting in the training environments, and remembering what happened."""

import math
from typing import Any

import numpy as np

from shieldbench import Array, Environments, Log, Rng, Training, Transitions
from shieldbench_plugins.numerics.network import Network, Scaler
from shieldbench_plugins.policies.sac.gradients import SquashedSample
from shieldbench_plugins.policies.sac.plugin import SoftActorCritic
from shieldbench_plugins.policies.sac.replay import ReplayBuffer
from shieldbench_plugins.policies.sac.supervisor import Supervisor


class Collector:
    """Fills SAC's replay buffer. Call `warm_up` or `restore` first.

    Args:
        settings: The learner's parameters.
        training: The task, the model and the objective.
        supervisor: Applies the actions, and says what they cost.
        rng: For the episodes, the exploration and the batches.
        log: Hears of the progress.
    """

    def __init__(
        self, settings: SoftActorCritic, training: Training, supervisor: Supervisor, rng: Rng, log: Log
    ) -> None:
        self.settings = settings
        self.task = training.task
        self.supervisor = supervisor
        self.rng = rng
        self.log = log
        n = settings.environments
        self.environments = Environments(training, rng, n, supervisor.filter)
        observation_size = self.task.observe(self.environments.x).shape[1]
        capacity = min(settings.steps + n, settings.replay)
        self.replay = ReplayBuffer(capacity, observation_size, self.task.actions.size)
        self.warmup_steps = n * math.ceil(min(settings.warmup, settings.steps) / n)
        self.violations = 0

    @property
    def steps(self) -> int:
        """Taken so far, in all environments together."""
        return self.replay.added

    @property
    def resumable(self) -> bool:
        """Whether `snapshot` holds everything. A filter's memory cannot be saved, but it has none after a reset."""
        return self.environments.loop.filter_is_fresh

    def warm_up(self) -> None:
        """Act at random, and take the observations' scale from what that shows."""
        n = self.settings.environments
        actions = self.rng.uniform(-1, 1, (self.warmup_steps // n, n, self.task.actions.size))
        outcomes = [self._apply(action) for action in actions]
        reached = np.concatenate([step.x_next for step, _ in outcomes])
        self.scaler = Scaler.fit(self.task.observe(reached))
        for action, (step, cost) in zip(actions, outcomes, strict=True):
            self._remember(action, step, cost)

    def explore(self, actor: Network) -> Transitions:
        """One step of every environment, with actions drawn from the actor."""
        noise = self.rng.standard_normal((self.settings.environments, self.task.actions.size), np.float32)
        action = SquashedSample(actor, self._observe(self.environments.x), noise).action
        step, cost = self._apply(action)
        self._remember(action, step, cost)
        return step

    def truncate_episodes(self) -> None:
        """Make the next step the last of every episode, so that all of the filter's memory ends with it."""
        self.environments.age[:] = self.environments.training.horizon - 1

    def number_episodes(self) -> None:
        """Let the steps so far settle a filter's random numbers, so that a resumed run draws the same ones."""
        loop = self.environments.loop
        if loop.filter and loop.filter_is_fresh:
            loop.filter.begin(range(self.steps, self.steps + len(loop)))

    def snapshot(self) -> dict[str, Any]:
        """For a checkpoint."""
        return {
            "episodes": self.environments.loop.snapshot(),
            "ages": self.environments.age,
            "replay": self.replay.snapshot(),
            "random": self.rng.bit_generator.state,
            "scaler": self.scaler,
            "statistics": self.supervisor.statistics,
            "violations": self.violations,
        }

    def restore(self, saved: dict[str, Any]) -> None:
        """Go on from a `snapshot`."""
        self.environments.loop.restore(saved["episodes"])
        self.environments.age = np.array(saved["ages"])
        self.replay.restore(saved["replay"])
        self.rng.bit_generator.state = saved["random"]
        self.scaler = saved["scaler"]
        self.supervisor.statistics = saved["statistics"]
        self.violations = saved["violations"]

    def _apply(self, action: Array) -> tuple[Transitions, Array]:
        self.log.progress(self.steps / self.settings.steps)  # at every step, since a filter may be slow
        return self.supervisor.step(self.environments, self.task.actions.from_unit(action))

    def _observe(self, x: Array) -> Array:
        return self.scaler(self.task.observe(x))

    def _remember(self, action: Array, step: Transitions, cost: Array) -> None:
        """Under the action that SAC chose, whatever was applied: to SAC the supervisor is part of the environment."""
        discount = self.settings.discount
        after_crash = discount / (1 - discount) * self.environments.crash_rewards(step)
        self.replay.add(
            observation=self._observe(step.x),
            action=action,
            reward=step.reward + after_crash,
            discount=discount * ~step.crashed,
            next_observation=self._observe(step.x_next),
            cost=cost,
        )
        self.replay.price = self.supervisor.price
        self.violations += int(step.violated.sum())
