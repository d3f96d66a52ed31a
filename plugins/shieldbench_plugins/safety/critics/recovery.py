"""A risk critic and its recovery policy, after Recovery RL (Thananjeyan et al., 2021)."""

from dataclasses import dataclass

import numpy as np
from pydantic import Field

from shieldbench import Array, Learner, Log, Model, Policy, Rng, Task, stored_as
from shieldbench_plugins.safety.critics.episodes import uniform_safe
from shieldbench_plugins.safety.critics.experience import Experience
from shieldbench_plugins.safety.critics.scores import NetworkCritic, Safest, Scores, sigmoid
from shieldbench_plugins.safety.critics.temporal import TemporalLearner


@stored_as("critic.risk")
@dataclass(frozen=True)
class Risk(NetworkCritic):
    """The tolerance minus the discounted chance of failing. The score is the log-odds against that chance."""

    tolerance: float

    def judge(self, margin: Array, score: Array) -> Array:
        return np.asarray(self.tolerance - np.where(margin < 0, 1.0, sigmoid(-score)))


class RiskCritic(TemporalLearner, name="risk_critic"):
    """Recovery RL's critic: the discounted chance of a violation under the nominal policy and its recovery."""

    nominal: str = "nominal"
    discount: float = Field(0.95, gt=0, lt=1)
    tolerance: float = Field(0.03, gt=0, lt=1, description="the risk above which the recovery policy takes over")

    def build(self, task: Task, belief: Model, nominal: Policy, rng: Rng, log: Log) -> Risk:
        critic = Risk(Scores.random(task, self.hidden, rng), 0.0, self.tolerance)

        def behave(x: Array) -> Array:
            u = nominal.act(x, rng.random(len(x)))
            return np.where(critic(x, u)[:, None] >= 0, u, uniform_safe(critic, x, rng))

        def slope(target: Scores, batch: Experience, done: float, scores: Array) -> Array:
            risk = sigmoid(-target(batch.seen_next, nominal.act(batch.x_next, rng.random(len(batch)))))
            if (recovers := risk[:, 0] > self.tolerance).any():
                risk[recovers] = sigmoid(-target.best(batch.seen_next[recovers]))
            labels = np.where(batch.failed[:, None], 1, self.discount * risk)
            return np.asarray(labels - sigmoid(-scores))  # the slope of the cross-entropy

        self.train(critic.scores, belief, behave, slope, rng, log)
        return critic


class RecoveryPolicy(Learner, name="recovery_policy"):
    """The action that a learned critic holds safest: its best discrete one, or its actor's."""

    critic: str = "critic"

    def build(self, critic: NetworkCritic) -> Policy:
        return Safest(critic.scores)
