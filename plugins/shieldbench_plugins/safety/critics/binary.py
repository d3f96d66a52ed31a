"""The binary Bellman critic of the slides."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from shieldbench import Array, Log, Model, Policy, Rng, Task, Unsupported, stored_as
from shieldbench_plugins.policies.visits import fails
from shieldbench_plugins.safety.critics.buffer import CriticBatch, CriticBuffer
from shieldbench_plugins.safety.critics.episodes import CriticLearner, random_allowed_action, run_episodes
from shieldbench_plugins.safety.critics.scores import NetworkCritic, Scores, sigmoid

if TYPE_CHECKING:
    from shieldbench_plugins.safety.critics._fitting import Fitter

BATCH = 256
UPDATES_PER_PASS = 100
FIRST_SCORE = 4.0
"""Every pair begins with about these log-odds of being safe."""


@stored_as("critic.binary")
class ClassifierCritic(NetworkCritic):
    """1 - 2 b, where b is the network's belief that the pair is unsafe."""

    def value(self, margin: Array, score: Array) -> Array:
        values: Array = np.where(margin < 0, -1.0, np.tanh(score / 2))
        return values


class BinaryCritic(CriticLearner, name="binary_critic"):
    """The slides' critic: b(s, a) >= i(s') + (1 - i(s')) min b(s', .), grown from transitions known to be safe."""

    backup: str = Field("backup", description="a policy whose episodes from the task's starts are the safe data")
    hidden: tuple[PositiveInt, ...] = Field((32, 32), min_length=1)
    memory: PositiveInt = Field(100_000, description="transitions kept; each pass relabels them all")
    safe_episodes: PositiveInt = 20
    safe_horizon: PositiveInt = 50
    caution: NonNegativeFloat = Field(2.0, description="log-odds that a next state needs for its pair to be safe")
    passes: PositiveInt = Field(5, description="most passes of relabelling and 100 updates in a round")
    learning_rate: PositiveFloat = Field(1e-2, description="falls over the second half of the rounds")

    def check(self, task: Task) -> None:
        if task.choices is None:
            raise Unsupported("the binary critic needs discrete actions")

    def build(self, task: Task, belief: Model, backup: Policy, rng: Rng, log: Log) -> ClassifierCritic:
        from shieldbench_plugins.safety.critics._fitting import Fitter

        scores = Scores.random(task, self.hidden, rng)
        _, output_bias = scores.network.layers[-1]
        output_bias[:] = FIRST_SCORE
        critic = ClassifierCritic(scores, 0.0)
        known = self._known_safe(scores, belief, backup, rng)
        fitter = Fitter(scores)
        buffer = CriticBuffer(self.memory, rng, known)
        explore = partial(random_allowed_action, critic, rng=rng)
        for rounds_done in fitter.rounds(self.rounds, buffer, rng, log):
            starts = rng.choice(known.x_next, self.episodes)
            transitions = run_episodes(task, belief, explore, starts, self.horizon, rng)
            data = buffer.add(CriticBatch.of(scores, *transitions))
            rate = self.learning_rate * min(1, 2 * (1 - rounds_done / self.rounds))
            inconsistent = self._fit(fitter, data, len(known), rate, rng)
            buffer.record(log, inconsistent=inconsistent)
            log.note(inconsistent=inconsistent)
            log.progress((rounds_done + 1) / self.rounds)
        return critic

    def _known_safe(self, scores: Scores, belief: Model, backup: Policy, rng: Rng) -> CriticBatch:
        task = scores.task
        starts = task.start(rng, self.safe_episodes)
        x, u, x_next = run_episodes(task, belief, backup, starts, self.safe_horizon, rng)
        failed = fails(task, x_next).sum()
        if failed:
            raise ValueError(f"the policy '{self.backup}' failed in {failed} of {len(starts)} episodes of safe data")
        return CriticBatch.of(scores, x, u, x_next)

    def _fit(self, fitter: Fitter, data: CriticBatch, known: int, rate: float, rng: Rng) -> int:
        """Relabel and train until no allowed pair leads to a failure or a dead end. Returns how many still do.

        The first `known` transitions of `data` are labelled safe whatever follows them.
        """
        scores = fitter.scores
        for passes_done in range(self.passes + 1):
            score = scores.table(data.inputs)[np.arange(len(data)), data.columns, 0]
            next_score = np.where(data.failed, -np.inf, scores.best(data.next_observation)[:, 0])
            inconsistent = int(((score >= 0) & (next_score < 0)).sum())
            if passes_done == self.passes or (passes_done and not inconsistent):
                break
            safe = next_score >= self.caution
            safe[:known] = True
            # Most pairs are far from the edge and already fitted, so they are sampled by their error.
            chances = np.abs(sigmoid(score) - safe) + 0.01
            chances /= chances.sum()
            for rows in rng.choice(len(data), (UPDATES_PER_PASS, BATCH), p=chances):
                importance = 1 / (chances[rows, None] * len(data))
                loss_slope = partial(_cross_entropy_slope, safe[rows, None], importance)
                fitter.descend(data.inputs[rows], data.columns[rows], loss_slope, rate)
        return inconsistent


def _cross_entropy_slope(labels: Array, weights: Array, scores: Array) -> Array:
    return np.asarray(weights * (sigmoid(scores) - labels))
