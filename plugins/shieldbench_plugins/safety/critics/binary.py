"""The binary Bellman critic of the slides."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from shieldbench import Array, Log, Model, Policy, Rng, Task, Unsupported, stored_as
from shieldbench_plugins.policies.visits import fails
from shieldbench_plugins.safety.critics.episodes import CriticLearner, run_episodes, uniform_safe
from shieldbench_plugins.safety.critics.experience import Experience, Replay
from shieldbench_plugins.safety.critics.scores import NetworkCritic, Scores, sigmoid

if TYPE_CHECKING:
    from shieldbench_plugins.safety.critics._fitting import Fitter

BATCH, UPDATES_PER_PASS, PRESUMED_SAFE = 256, 100, 4.0


@stored_as("critic.binary")
class Verdicts(NetworkCritic):
    """1 - 2 b, where b is the network's belief that the pair is unsafe."""

    def judge(self, margin: Array, score: Array) -> Array:
        return np.where(margin < 0, -1.0, np.tanh(score / 2))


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

    def build(self, task: Task, belief: Model, backup: Policy, rng: Rng, log: Log) -> Verdicts:
        from shieldbench_plugins.safety.critics._fitting import Fitter

        critic = Verdicts(scores := Scores.random(task, self.hidden, rng), 0.0)
        scores.network.layers[-1][1][:] = PRESUMED_SAFE
        known = self.known_safe(scores, belief, backup, rng)
        fitter, replay = Fitter(scores), Replay(self.memory, rng, known)
        starts, explore = known.x_next, partial(uniform_safe, critic, rng=rng)
        for past in fitter.rounds(self.rounds, replay, rng, log):
            steps = run_episodes(task, belief, explore, rng.choice(starts, self.episodes), self.horizon, rng)
            data = replay.add(Experience.of(scores, *steps))
            rate = self.learning_rate * min(1, 2 * (1 - past / self.rounds))
            inconsistent = self.fit(fitter, data, len(known), rate, rng)
            replay.record(log, inconsistent=inconsistent)
            log.note(inconsistent=inconsistent)
            log.progress((past + 1) / self.rounds)
        return critic

    def known_safe(self, scores: Scores, belief: Model, backup: Policy, rng: Rng) -> Experience:
        task = scores.task
        starts = task.start(rng, self.safe_episodes)
        x, u, x_next = run_episodes(task, belief, backup, starts, self.safe_horizon, rng)
        if failed := fails(task, x_next).sum():
            raise ValueError(f"the policy '{self.backup}' failed in {failed} of {len(starts)} episodes of safe data")
        return Experience.of(scores, x, u, x_next)

    def fit(self, fitter: Fitter, data: Experience, known: int, rate: float, rng: Rng) -> int:
        """Relabel and train until no allowed pair leads to a failure or a dead end. Returns how many still do."""
        scores = fitter.scores
        for done in range(self.passes + 1):
            own = scores.table(data.inputs)[np.arange(len(data)), data.columns, 0]
            following = np.where(data.failed, -np.inf, scores.best(data.seen_next)[:, 0])
            inconsistent = int(((own >= 0) & (following < 0)).sum())
            if done == self.passes or (done and not inconsistent):
                break
            safe = following >= self.caution
            safe[:known] = True
            # Most pairs are far from the edge and already fitted, so they are sampled by their error.
            chances = np.abs(sigmoid(own) - safe) + 0.01
            chances /= chances.sum()
            for rows in rng.choice(len(data), (UPDATES_PER_PASS, BATCH), p=chances):
                slope = partial(_cross_entropy_slope, safe[rows, None], 1 / (chances[rows, None] * len(data)))
                fitter.descend(data.inputs[rows], data.columns[rows], slope, rate)
        return inconsistent


def _cross_entropy_slope(labels: Array, weights: Array, scores: Array) -> Array:
    return np.asarray(weights * (sigmoid(scores) - labels))
