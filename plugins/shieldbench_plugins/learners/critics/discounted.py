"""The discounted safety critic (Fisac et al., 2019)."""

from dataclasses import replace
from functools import partial

import numpy as np
from pydantic import Field

from shieldbench import Array, Log, Model, Rng, Task
from shieldbench_plugins.learners.critics.experience import Experience, uniform_safe
from shieldbench_plugins.learners.critics.scores import NetworkCritic, Safest, Scores
from shieldbench_plugins.learners.critics.temporal import TemporalLearner

FIRST_DISCOUNT = 0.9


class MarginCritic(NetworkCritic):
    """The worst margin to come. The score is how far that lies under the present margin."""

    def judge(self, margin: Array, score: Array) -> Array:
        return np.asarray(margin + np.minimum(score, 0))


class DiscountedCritic(TemporalLearner, name="discounted_critic"):
    """Fisac's safety critic: Q = (1 - discount) l + discount min(l, max Q'), where l is the task's margin."""

    discount: float = Field(0.9999, gt=0, lt=1, description="reached halfway, from 0.9")
    threshold: float = Field(0.2, description="the least Q allowed while exploring")

    def build(self, task: Task, belief: Model, rng: Rng, log: Log) -> MarginCritic:
        critic = MarginCritic(Scores.random(task, self.hidden, rng), self.threshold)

        def slope(target: Scores, batch: Experience, done: float, scores: Array) -> Array:
            ahead = critic.judge(batch.margin_next, target.best(batch.seen_next))
            following = np.where(batch.failed, np.minimum(batch.margin_next, 0), ahead)
            return np.asarray(scores - self.annealed(done) * np.minimum(following - batch.margin, 0))

        self.train(critic.scores, belief, partial(uniform_safe, critic, rng=rng), slope, rng, log)
        # Errors scale with Q, and near zero its sign is unreliable: shields stay halfway up to its typical value.
        starts = task.start(rng, 200)
        threshold = max(self.threshold, float(np.median(critic(starts, Safest(critic.scores)(starts)))) / 2)
        log.note(threshold=threshold)
        return replace(critic, threshold=threshold)

    def annealed(self, done: float) -> float:
        first = min(FIRST_DISCOUNT, self.discount)
        return float(1 - (1 - first) * ((1 - self.discount) / (1 - first)) ** min(2 * done, 1))
