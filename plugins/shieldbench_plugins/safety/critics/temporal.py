"""Off-policy temporal-difference learning, which the discounted and the risk critic share."""

from collections.abc import Callable
from functools import partial
from typing import Literal

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from shieldbench import Array, Log, Model, Rng
from shieldbench_plugins.policies.visits import jitter
from shieldbench_plugins.safety.critics.episodes import CriticLearner, anywhere, run_episodes
from shieldbench_plugins.safety.critics.experience import Experience, Replay
from shieldbench_plugins.safety.critics.scores import Scores

BATCH, ACTOR_EVERY, TAU = 256, 2, 0.05
Slope = Callable[[Scores, Experience, float, Array], Array]
"""From the target network, a batch, the share of the training that is done and the batch's scores, (n, parts)."""


class TemporalLearner(CriticLearner):
    episodes: PositiveInt = Field(250, description="per round")
    horizon: PositiveInt = Field(30, description="of an episode, which also ends at its first violation")
    starts: Literal["task", "anywhere"] = Field(
        "anywhere", description="anywhere in the task's region, or only at the task's own starts"
    )
    exploration: float = Field(0.2, ge=0, le=1, description="chance of an action that the critic has not vetted")
    updates: PositiveInt = Field(300, description="per round")
    learning_rate: PositiveFloat = Field(3e-3, description="falls to zero over the rounds")

    def train(
        self, scores: Scores, belief: Model, behave: Callable[[Array], Array], slope: Slope, rng: Rng, log: Log
    ) -> None:
        from shieldbench_plugins.safety.critics._fitting import Fitter

        task, fitter, replay = scores.task, Fitter(scores), Replay(self.memory, rng)

        def act(x: Array) -> Array:
            u = behave(x)
            unvetted = jitter(task, u, rng, 1.0 if task.choices is not None else rng.random((len(x), 1)) ** 2)
            return np.where(rng.random((len(x), 1)) < self.exploration, unvetted, u)

        for past in fitter.rounds(self.rounds, replay, rng, log):
            x = anywhere(task, rng, self.episodes) if self.starts == "anywhere" else task.start(rng, self.episodes)
            data = replay.add(Experience.of(scores, *run_episodes(task, belief, act, x, self.horizon, rng)))
            for update in range(self.updates):
                done, batch = (past + update / self.updates) / self.rounds, data[rng.integers(len(data), size=BATCH)]
                rate = self.learning_rate * (1 - done)
                fitter.descend(batch.inputs, batch.columns, partial(slope, fitter.target, batch, done), rate)
                if update % ACTOR_EVERY == 0:
                    fitter.improve_actor(batch.seen_next, rate / 2)
                    fitter.update_target(TAU)
                log.progress(done)
            if not np.isfinite(scores.network.weights).all():
                raise FloatingPointError("the critic diverged; try a lower learning_rate")
            replay.record(log)
