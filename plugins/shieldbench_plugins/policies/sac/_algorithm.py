"""SAC's RLlib Algorithm: batched sampling, a flat replay buffer and the lean learner."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.rl_module.rl_module import RLModuleSpec

from shieldbench import Log, Rng, Training
from shieldbench_plugins.numerics.network import Network
from shieldbench_plugins.policies._rllib import local_learner, running
from shieldbench_plugins.policies.sac._learner import SacLearner, SacModule
from shieldbench_plugins.policies.sac.collector import Collector
from shieldbench_plugins.policies.sac.plugin import Sac, SoftActorCritic, SquashedPolicy
from shieldbench_plugins.policies.sac.supervisor import Supervisor

STEPS_PER_ITERATION = 4000
"""Or more, until a filter has no memory that a checkpoint would lose."""


class LeanSacConfig(AlgorithmConfig):  # type: ignore[misc]
    """RLlib's config, with the learner's parameters as `settings`."""

    def __init__(self, algo_class: Any = None, settings: SoftActorCritic | None = None) -> None:
        super().__init__(algo_class=algo_class or LeanSac)
        self.settings = settings or Sac()

    def get_default_rl_module_spec(self) -> RLModuleSpec:
        return RLModuleSpec(SacModule, model_config={"hidden": self.settings.hidden, "seed": self.seed})

    def get_default_learner_class(self) -> type[SacLearner]:
        return SacLearner


class LeanSac(Algorithm):  # type: ignore[misc]
    """An iteration alternates between one step of all environments and the updates that are due."""

    collector: Collector
    """Set after building, since RLlib copies whatever its config holds."""

    @classmethod
    def get_default_config(cls) -> LeanSacConfig:
        return LeanSacConfig(cls)

    def setup(self, config: LeanSacConfig) -> None:
        super().setup(config)
        self.learner: SacLearner = local_learner(self)
        self.actor: Network = self.learner.module[DEFAULT_MODULE_ID].actor

    def training_step(self) -> None:
        settings = self.config.settings
        collector = self.collector
        self.learner.scale_rate(min(1.0, 2 * (1 - collector.steps / settings.steps)))
        collector.number_episodes()
        goal = collector.steps + STEPS_PER_ITERATION
        # Episodes that began together end within this many steps. After a crash they may never end together again.
        overdue = goal + settings.episode_length * settings.environments
        rewards = []
        statistics: dict[str, float] = {}
        while collector.steps < settings.steps and (collector.steps < goal or not collector.resumable):
            if collector.steps >= overdue:
                collector.truncate_episodes()
            rewards.append(collector.explore(self.actor).reward)
            updates_due = (collector.steps - collector.warmup_steps) // settings.steps_per_update
            statistics |= self.learner.learn_until(updates_due, collector.replay, collector.rng)
        if not np.isfinite(self.actor.weights).all():
            raise FloatingPointError("SAC diverged; try a lower learning_rate")
        statistics["exploring_objective_per_step"] = float(np.mean(rewards))
        self.metrics.log_dict(statistics | collector.supervisor.statistics, key="sac", window=1)

    @property
    def policy(self) -> SquashedPolicy:
        """A copy of the actor as it is now."""
        return SquashedPolicy(self.collector.task, self.collector.scaler, self.actor.copy())


def train(
    settings: SoftActorCritic, training: Training, rng: Rng, log: Log, supervisor: Supervisor | None = None
) -> Iterator[tuple[int, SquashedPolicy]]:
    """Yield the step count and the policy after the warm-up, or on resuming, and after each iteration.

    Args:
        settings: The learner's parameters.
        training: The task, the model and the objective.
        rng: Gives the one seed that decides everything.
        log: Takes curves and checkpoints, and may hold one to resume from.
        supervisor: Applies the actions; by default as they are, at no cost.
    """
    seed = int(rng.integers(2**31))
    collector = Collector(settings, training, supervisor or Supervisor(), np.random.default_rng([seed, 1]), log)
    with running(LeanSacConfig(settings=settings), training, seed) as algorithm:
        algorithm.collector = collector
        if log.resumed is None:
            collector.warm_up()
        else:
            collector.restore(log.resumed["collector"])
            algorithm.learner.restore_snapshot(log.resumed["learner"])
        yield collector.steps, algorithm.policy
        while collector.steps < settings.steps:
            statistics = algorithm.train()["sac"]
            log.record(collector.steps, **statistics, training_violations=collector.violations)
            log.checkpoint(lambda: {"collector": collector.snapshot(), "learner": algorithm.learner.snapshot()})
            yield collector.steps, algorithm.policy
        log.note(training_steps=collector.steps, training_violations=collector.violations)
