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
from shieldbench_plugins.policies._rllib import running
from shieldbench_plugins.policies.sac._learner import SacLearner, SacModule
from shieldbench_plugins.policies.sac.experience import Experience
from shieldbench_plugins.policies.sac.plugin import Sac, SoftActorCritic, SquashedPolicy
from shieldbench_plugins.policies.sac.supervisor import Supervisor

STEPS_PER_ITERATION = 4000
"""Or more, until the supervisor allows a checkpoint."""


class LeanSacConfig(AlgorithmConfig):  # type: ignore[misc]
    def __init__(self, algo_class: Any = None, settings: SoftActorCritic | None = None) -> None:
        super().__init__(algo_class=algo_class or LeanSac)
        self.settings = settings or Sac()

    def get_default_rl_module_spec(self) -> RLModuleSpec:
        return RLModuleSpec(SacModule, model_config={"hidden": self.settings.hidden, "seed": self.seed})

    def get_default_learner_class(self) -> type[SacLearner]:
        return SacLearner


class LeanSac(Algorithm):  # type: ignore[misc]
    experience: Experience
    """Set after building, since RLlib copies whatever its config holds."""

    @classmethod
    def get_default_config(cls) -> LeanSacConfig:
        return LeanSacConfig(cls)

    def setup(self, config: LeanSacConfig) -> None:
        super().setup(config)
        (learner,) = self.learner_group.foreach_learner(lambda learner: learner).result_or_errors
        self.learner: SacLearner = learner.get()
        self.actor: Network = self.learner.module[DEFAULT_MODULE_ID].actor

    def training_step(self) -> None:
        settings, experience, rewards = self.config.settings, self.experience, []
        statistics: dict[str, float] = {}
        self.learner.scale_rate(min(1.0, 2 * (1 - experience.steps / settings.steps)))
        goal = experience.steps + STEPS_PER_ITERATION
        while experience.steps < settings.steps and (experience.steps < goal or not experience.supervisor.resumable):
            rewards.append(experience.explore(self.actor).reward)
            due = (experience.steps - experience.warmup_steps) // settings.steps_per_update
            statistics |= self.learner.learn_until(due, experience.replay, experience.rng)
        if not np.isfinite(self.actor.weights).all():
            raise FloatingPointError("SAC diverged; try a lower learning_rate")
        statistics |= {"exploring_objective_per_step": float(np.mean(rewards))}
        self.metrics.log_dict(statistics | experience.supervisor.tally, key="sac", window=1)

    @property
    def policy(self) -> SquashedPolicy:
        actor = Network(self.actor.sizes, 1, self.actor.weights.copy())
        return SquashedPolicy(self.experience.task, self.experience.scaler, actor)


def train(
    settings: SoftActorCritic, training: Training, rng: Rng, log: Log, supervisor: Supervisor | None = None
) -> Iterator[tuple[int, SquashedPolicy]]:
    """Yield the step count and the policy after the warm-up, or on resuming, and after each iteration."""
    seed = int(rng.integers(2**31))
    experience = Experience(settings, training, supervisor or Supervisor(), np.random.default_rng([seed, 1]), log)
    with running(LeanSacConfig(settings=settings), training, seed) as algorithm:
        algorithm.experience = experience
        if log.resumed is None:
            experience.warm_up()
        else:
            experience.restore(log.resumed["experience"])
            algorithm.learner.restore_snapshot(log.resumed["learner"])
        yield experience.steps, algorithm.policy
        while experience.steps < settings.steps:
            statistics = algorithm.train()["sac"]
            log.record(experience.steps, **statistics, training_violations=experience.violations)
            log.checkpoint(lambda: {"experience": experience.snapshot(), "learner": algorithm.learner.snapshot()})
            yield experience.steps, algorithm.policy
        log.note(training_steps=experience.steps, training_violations=experience.violations)
