"""A risk critic and its recovery policy, after Recovery RL (Thananjeyan et al., 2021)."""

from dataclasses import dataclass

import numpy as np
from pydantic import Field

from shieldbench import Array, Learner, Log, Model, Policy, Rng, Task, stored_as
from shieldbench_plugins.safety.critics.buffer import CriticBatch
from shieldbench_plugins.safety.critics.episodes import random_allowed_action
from shieldbench_plugins.safety.critics.scores import NetworkCritic, Safest, Scores, sigmoid
from shieldbench_plugins.safety.critics.temporal import TemporalLearner


@stored_as("critic.risk")
@dataclass(frozen=True)
class FailureRiskCritic(NetworkCritic):
    """The tolerance minus the discounted chance of failing. The score is the log-odds against that chance."""

    tolerance: float

    def value(self, margin: Array, score: Array) -> Array:
        risk = np.where(margin < 0, 1.0, sigmoid(-score))
        return np.asarray(self.tolerance - risk)


class RiskCritic(TemporalLearner, name="risk_critic"):
    """Recovery RL's critic: the discounted chance of a violation under the nominal policy and its recovery."""

    nominal: str = "nominal"
    discount: float = Field(0.95, gt=0, lt=1)
    tolerance: float = Field(0.03, gt=0, lt=1, description="the risk above which the recovery policy takes over")

    def build(self, task: Task, belief: Model, nominal: Policy, rng: Rng, log: Log) -> FailureRiskCritic:
        critic = FailureRiskCritic(Scores.random(task, self.hidden, rng), 0.0, self.tolerance)

        def behave(x: Array) -> Array:
            u = nominal.act(x, rng.random(len(x)))
            return np.where(critic(x, u)[:, None] >= 0, u, random_allowed_action(critic, x, rng))

        def cross_entropy_slope(target: Scores, batch: CriticBatch, progress: float, scores: Array) -> Array:
            next_action = nominal.act(batch.x_next, rng.random(len(batch)))
            next_risk = sigmoid(-target(batch.next_observation, next_action))
            recovers = next_risk[:, 0] > self.tolerance
            if recovers.any():
                next_risk[recovers] = sigmoid(-target.best(batch.next_observation[recovers]))
            labels = np.where(batch.failed[:, None], 1, self.discount * next_risk)
            return np.asarray(labels - sigmoid(-scores))

        self.train(critic.scores, belief, behave, cross_entropy_slope, rng, log)
        return critic


class RecoveryPolicy(Learner, name="recovery_policy"):
    """The action that a learned critic holds safest: its best discrete one, or its actor's."""

    critic: str = "critic"

    def build(self, critic: NetworkCritic) -> Policy:
        return Safest(critic.scores)
