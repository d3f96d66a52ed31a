"""SAC's RLlib Algorithm: batched sampling, a flat replay buffer and the lean learner."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.rl_module.rl_module import RLModuleSpec

from shieldbench import Array, Environments, Log, Rng, Training, Transitions
from shieldbench_plugins.learners._rllib import running
from shieldbench_plugins.learners.network import Scaler
from shieldbench_plugins.learners.sac._learner import SacLearner, SacModule
from shieldbench_plugins.learners.sac.gradients import SquashedSample
from shieldbench_plugins.learners.sac.lagrangian import LagrangianSac, Multiplier, step_and_count
from shieldbench_plugins.learners.sac.plugin import Sac, SquashedPolicy
from shieldbench_plugins.learners.sac.replay import Replay

STEPS_PER_ITERATION = 4000


class LeanSacConfig(AlgorithmConfig):  # type: ignore[misc]
    def __init__(self, algo_class: Any = None, settings: Sac | None = None) -> None:
        super().__init__(algo_class=algo_class or LeanSac)
        self.settings = settings or Sac()

    def get_default_rl_module_spec(self) -> RLModuleSpec:
        return RLModuleSpec(SacModule, model_config={"hidden": self.settings.hidden, "seed": self.seed})

    def get_default_learner_class(self) -> type[SacLearner]:
        return SacLearner


class LeanSac(Algorithm):  # type: ignore[misc]
    @classmethod
    def get_default_config(cls) -> LeanSacConfig:
        return LeanSacConfig(cls)

    def setup(self, config: LeanSacConfig) -> None:
        super().setup(config)
        self.settings: Sac = self.config.settings
        training: Training = self.config.env_config["training"]
        self.task, self.rng = training.task, np.random.default_rng([self.config.seed, 1])
        self.environments = Environments(training, self.rng, self.settings.environments)
        (learner,) = self.learner_group.foreach_learner(lambda learner: learner).result_or_errors
        self.learner: SacLearner = learner.get()
        self.actor = self.learner.module[DEFAULT_MODULE_ID].actor
        capacity = min(self.settings.steps + self.settings.environments, self.settings.replay)
        self.replay = Replay(capacity, self.actor.sizes[0], self.task.actions.size)
        self.violations = 0
        self.multiplier = Multiplier(self.settings) if isinstance(self.settings, LagrangianSac) else None
        self._warm_up()

    def _warm_up(self) -> None:
        """Act at random, and take the observations' scale from what that shows."""
        n = self.settings.environments
        rounds = -(-min(self.settings.warmup, self.settings.steps) // n)
        actions = self.rng.uniform(-1, 1, (rounds, n, self.task.actions.size))
        steps = [self.environments.step(self.task.actions.from_unit(action)) for action in actions]
        self.scaler = Scaler.fit(self.task.observe(np.concatenate([step.x_next for step in steps])))
        for action, step in zip(actions, steps, strict=True):
            self._remember(action, step)
        self.warmup_steps = self.replay.added

    def _observe(self, x: Array) -> Array:
        return self.scaler(self.task.observe(x))

    def _remember(self, action: Array, step: Transitions) -> None:
        discount = self.settings.discount
        reward = step.reward + discount / (1 - discount) * self.environments.crash_rewards(step)
        cost = step.violated + discount / (1 - discount) * step.crashed
        self.replay.add(
            self._observe(step.x), action, reward, discount * ~step.crashed, self._observe(step.x_next), cost
        )
        self.violations += int(step.violated.sum())

    def training_step(self) -> None:
        settings, rewards = self.settings, []
        statistics: dict[str, float] = {}
        self.learner.scale_rate(min(1.0, 2 * (1 - self.replay.added / settings.steps)))
        goal = min(self.replay.added + STEPS_PER_ITERATION, settings.steps)
        while self.replay.added < goal:
            noise = self.rng.standard_normal((settings.environments, self.task.actions.size), np.float32)
            action = SquashedSample(self.actor, self._observe(self.environments.x), noise).action
            step, violations = step_and_count(self.environments, self.task.actions.from_unit(action))
            self._remember(action, step)
            if self.multiplier:
                self.multiplier.update(violations)
                self.replay.price = self.multiplier.price
                statistics |= {"multiplier": self.multiplier.price, "exploring_violation_rate": self.multiplier.rate}
            rewards.append(step.reward.mean())
            due = (self.replay.added - self.warmup_steps) // settings.steps_per_update
            statistics |= self.learner.learn_until(due, self.replay, self.rng)
        if not np.isfinite(self.actor.weights).all():
            raise FloatingPointError("SAC diverged; try a lower learning_rate")
        statistics |= {"exploring_objective_per_step": float(np.mean(rewards))}
        self.metrics.log_dict(statistics, key="sac", window=1)

    @property
    def policy(self) -> SquashedPolicy:
        return SquashedPolicy(self.task, self.scaler, self.actor.copy())


def train(settings: Sac, training: Training, rng: Rng, log: Log) -> Iterator[tuple[int, SquashedPolicy]]:
    """Yield the step count and the policy after the warm-up and after each iteration."""
    with running(LeanSacConfig(settings=settings), training, int(rng.integers(2**31))) as algorithm:
        yield algorithm.replay.added, algorithm.policy
        while algorithm.replay.added < settings.steps:
            statistics = algorithm.train()["sac"]
            log.record(algorithm.replay.added, **statistics, training_violations=algorithm.violations)
            log.progress(algorithm.replay.added / settings.steps)
            yield algorithm.replay.added, algorithm.policy
        log.note(training_steps=algorithm.replay.added, training_violations=algorithm.violations)
