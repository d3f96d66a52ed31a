"""Acting in the training environments, and remembering what happened."""

from typing import Any

import numpy as np

from shieldbench import Array, Environments, Log, Rng, Training, Transitions
from shieldbench_plugins.numerics.network import Network, Scaler
from shieldbench_plugins.policies.sac.gradients import SquashedSample
from shieldbench_plugins.policies.sac.plugin import SoftActorCritic
from shieldbench_plugins.policies.sac.replay import Replay
from shieldbench_plugins.policies.sac.supervisor import Supervisor


class Experience:
    """Call `warm_up` or `restore` first."""

    def __init__(
        self, settings: SoftActorCritic, training: Training, supervisor: Supervisor, rng: Rng, log: Log
    ) -> None:
        self.settings, self.task, self.supervisor, self.rng, self.log = settings, training.task, supervisor, rng, log
        n = settings.environments
        self.environments = Environments(training, rng, n, supervisor.filter)
        observation = self.task.observe(self.environments.x).shape[1]
        self.replay = Replay(min(settings.steps + n, settings.replay), observation, self.task.actions.size)
        self.warmup_steps = n * -(-min(settings.warmup, settings.steps) // n)
        self.violations = 0

    @property
    def steps(self) -> int:
        return self.replay.added

    def warm_up(self) -> None:
        """Act at random, and take the observations' scale from what that shows."""
        n = self.settings.environments
        actions = self.rng.uniform(-1, 1, (self.warmup_steps // n, n, self.task.actions.size))
        outcomes = [self._apply(action) for action in actions]
        self.scaler = Scaler.fit(self.task.observe(np.concatenate([step.x_next for step, _ in outcomes])))
        for action, outcome in zip(actions, outcomes, strict=True):
            self._remember(action, *outcome)

    def explore(self, actor: Network) -> Transitions:
        """One step of every environment, with actions drawn from the actor."""
        noise = self.rng.standard_normal((self.settings.environments, self.task.actions.size), np.float32)
        action = SquashedSample(actor, self._observe(self.environments.x), noise).action
        step, cost = self._apply(action)
        self._remember(action, step, cost)
        return step

    def _apply(self, action: Array) -> tuple[Transitions, Array]:
        self.log.progress(self.steps / self.settings.steps)  # at every step, since a filter may be slow
        return self.supervisor.step(self.environments, self.task.actions.from_unit(action))

    def _observe(self, x: Array) -> Array:
        return self.scaler(self.task.observe(x))

    def _remember(self, action: Array, step: Transitions, cost: Array) -> None:
        """Under the action that SAC chose, whatever was applied: to SAC the supervisor is part of the environment."""
        discount = self.settings.discount
        reward = step.reward + discount / (1 - discount) * self.environments.crash_rewards(step)
        self.replay.add(
            self._observe(step.x), action, reward, discount * ~step.crashed, self._observe(step.x_next), cost
        )
        self.replay.price = self.supervisor.price
        self.violations += int(step.violated.sum())

    def snapshot(self) -> dict[str, Any]:
        environments, replay = self.environments, self.replay
        return {
            "episodes": (environments.loop.snapshot(), environments.age),
            "replay": (replay.rows[: replay.added], replay.costs[: replay.added], replay.added),
            "random": self.rng.bit_generator.state,
            "scaler": self.scaler,
            "tally": self.supervisor.tally,
            "violations": self.violations,
        }

    def restore(self, saved: dict[str, Any]) -> None:
        environments, replay = self.environments, self.replay
        episodes, age = saved["episodes"]
        environments.loop.restore(episodes)
        environments.age = np.array(age)
        rows, costs, replay.added = saved["replay"]
        replay.rows[: len(rows)], replay.costs[: len(costs)] = rows, costs
        self.rng.bit_generator.state = saved["random"]
        self.scaler, self.supervisor.tally, self.violations = saved["scaler"], saved["tally"], saved["violations"]
