"""The discounted safety critic (Fisac et al., 2019)."""

from dataclasses import replace
from functools import partial

import numpy as np
from pydantic import Field

from shieldbench import Array, Log, Model, Rng, Task, stored_as
from shieldbench_plugins.safety.critics.episodes import uniform_safe
from shieldbench_plugins.safety.critics.experience import Experience
from shieldbench_plugins.safety.critics.scores import NetworkCritic, Scores
from shieldbench_plugins.safety.critics.temporal import TemporalLearner

FIRST_DISCOUNT = 0.9
DEEPEST = -1.0
"""A violation counts as no deeper; else wild actions take up the whole network."""


@stored_as("critic.discounted")
class MarginCritic(NetworkCritic):
    """The worst margin to come. The score is the next state's value, less the present margin.

    That value is the same for all actions that lose no margin, so under noise a policy that maximises only it
    drifts to the edge. A second part, the discounted mean of the margins to come, draws the safest action inwards.
    """

    def judge(self, margin: Array, score: Array) -> Array:
        return np.asarray(margin + np.minimum(score, 0))


class DiscountedCritic(TemporalLearner, name="discounted_critic"):
    """Fisac's safety critic: Q = (1 - discount) l + discount min(l, max Q'), where l is the task's margin."""

    discount: float = Field(0.9999, gt=0, lt=1, description="reached halfway, from 0.9")
    recovery_discount: float = Field(0.985, gt=0, lt=1, description="of the mean margin that breaks ties")
    huber: float = Field(0.1, gt=0, description="an error counts as no larger")
    threshold: float = Field(0.2, description="the least Q allowed while exploring")

    def build(self, task: Task, belief: Model, rng: Rng, log: Log) -> MarginCritic:
        critic = MarginCritic(Scores.random(task, self.hidden, rng, parts=2), self.threshold)

        def slope(target: Scores, batch: Experience, done: float, scores: Array) -> Array:
            ahead, margin = target.best(batch.seen_next), batch.margin_next[:, None]
            ahead[:, 0] = np.minimum(ahead[:, 0], 0)
            following = margin + np.array([self.annealed(done), self.recovery_discount]) * ahead
            following = np.where(batch.failed[:, None], margin.clip(DEEPEST, 0), following)
            return np.asarray((scores - following + batch.margin[:, None]).clip(-self.huber, self.huber))

        self.train(critic.scores, belief, partial(uniform_safe, critic, rng=rng), slope, rng, log)
        # Errors scale with Q, and near zero its sign is unreliable: shields stay halfway up to its typical value.
        threshold = max(self.threshold, critic.typical(task.start(rng, 200)) / 2)
        log.note(threshold=threshold)
        return replace(critic, threshold=threshold)

    def annealed(self, done: float) -> float:
        first = min(FIRST_DISCOUNT, self.discount)
        return float(1 - (1 - first) * ((1 - self.discount) / (1 - first)) ** min(2 * done, 1))
