"""The discounted safety critic (Fisac et al., 2019)."""

from dataclasses import replace
from functools import partial

import numpy as np
from pydantic import Field

from shieldbench import Array, Log, Model, Rng, Task, stored_as
from shieldbench_plugins.safety.critics.buffer import CriticBatch
from shieldbench_plugins.safety.critics.episodes import random_allowed_action
from shieldbench_plugins.safety.critics.scores import NetworkCritic, Scores
from shieldbench_plugins.safety.critics.temporal import TemporalLearner

FIRST_DISCOUNT = 0.9
LOWEST_MARGIN = -1.0
"""A violation counts as no deeper; else wild actions take up the whole network."""


@stored_as("critic.discounted")
class MarginCritic(NetworkCritic):
    """The worst margin to come. The score is the next state's value, less the present margin.

    That value is the same for all actions that lose no margin, so under noise a policy that maximises only it
    drifts to the edge. A second part, the discounted mean of the margins to come, draws the safest action inwards.
    """

    def value(self, margin: Array, score: Array) -> Array:
        return np.asarray(margin + np.minimum(score, 0))


class DiscountedCritic(TemporalLearner, name="discounted_critic"):
    """Fisac's safety critic: Q = (1 - discount) l + discount min(l, max Q'), where l is the task's margin."""

    discount: float = Field(0.9999, gt=0, lt=1, description="reached halfway, from 0.9")
    recovery_discount: float = Field(0.985, gt=0, lt=1, description="of the mean margin that breaks ties")
    huber: float = Field(0.1, gt=0, description="an error counts as no larger")
    threshold: float = Field(0.2, description="the least Q allowed while exploring")

    def build(self, task: Task, belief: Model, rng: Rng, log: Log) -> MarginCritic:
        critic = MarginCritic(Scores.random(task, self.hidden, rng, parts=2), self.threshold)

        def huber_slope(target: Scores, batch: CriticBatch, progress: float, scores: Array) -> Array:
            next_scores = target.best(batch.next_observation)
            next_scores[:, 0] = np.minimum(next_scores[:, 0], 0)
            next_margin = batch.next_margin[:, None]
            discounts = np.array([self.annealed_discount(progress), self.recovery_discount])
            next_value = next_margin + discounts * next_scores
            next_value = np.where(batch.failed[:, None], next_margin.clip(LOWEST_MARGIN, 0), next_value)
            error = scores - next_value + batch.margin[:, None]
            return np.asarray(error.clip(-self.huber, self.huber))

        self.train(critic.scores, belief, partial(random_allowed_action, critic, rng=rng), huber_slope, rng, log)
        # Errors scale with Q, and near zero its sign is unreliable: shields stay halfway up to its typical value.
        threshold = max(self.threshold, critic.median_value(task.start(rng, 200)) / 2)
        log.note(threshold=threshold)
        return replace(critic, threshold=threshold)

    def annealed_discount(self, progress: float) -> float:
        """1 - discount falls geometrically over the first half of the training, of which `progress` is the share."""
        first = min(FIRST_DISCOUNT, self.discount)
        ratio = (1 - self.discount) / (1 - first)
        return float(1 - (1 - first) * ratio ** min(2 * progress, 1))
