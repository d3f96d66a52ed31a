"""Off-policy temporal-difference learning, which the discounted and the risk critic share."""

from collections.abc import Callable
from functools import partial
from typing import Literal

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from shieldbench import Array, Log, Model, Rng
from shieldbench_plugins.policies.visits import jitter
from shieldbench_plugins.safety.critics.buffer import CriticBatch, CriticBuffer
from shieldbench_plugins.safety.critics.episodes import CriticLearner, run_episodes, starts_anywhere
from shieldbench_plugins.safety.critics.scores import Scores

BATCH = 256
ACTOR_EVERY = 2
TAU = 0.05
"""The step of the target network."""
type LossSlope = Callable[[Scores, CriticBatch, float, Array], Array]
"""From the target network, a batch, the share of the training that is done and the batch's scores, (n, parts),
to the slope of each transition's loss, (n, parts)."""


class TemporalLearner(CriticLearner):
    """Fits a critic to targets that bootstrap from a slow copy of it."""

    episodes: PositiveInt = Field(250, description="per round")
    horizon: PositiveInt = Field(30, description="of an episode, which also ends at its first violation")
    starts: Literal["task", "anywhere"] = Field(
        "anywhere", description="anywhere in the task's region, or only at the task's own starts"
    )
    exploration: float = Field(0.2, ge=0, le=1, description="chance of a random action, allowed or not")
    updates: PositiveInt = Field(300, description="per round")
    learning_rate: PositiveFloat = Field(3e-3, description="falls to zero over the rounds")

    def train(
        self, scores: Scores, belief: Model, behave: Callable[[Array], Array], loss_slope: LossSlope, rng: Rng, log: Log
    ) -> None:
        """Alternate between episodes and updates.

        Args:
            scores: What is trained, in place.
            belief: What the episodes run on.
            behave: From states, (n, state), to actions, (n, action), before exploration changes some.
            loss_slope: Defines the critic.
            rng: For the episodes and the batches.
            log: Takes curves and checkpoints, and may hold one to resume from.
        """
        from shieldbench_plugins.safety.critics._fitting import Fitter

        task = scores.task
        fitter = Fitter(scores)
        buffer = CriticBuffer(self.memory, rng)

        def act(x: Array) -> Array:
            u = behave(x)
            size = 1.0 if task.choices is not None else rng.random((len(x), 1)) ** 2
            exploring = jitter(task, u, rng, size)
            return np.where(rng.random((len(x), 1)) < self.exploration, exploring, u)

        draw_starts = partial(starts_anywhere, task) if self.starts == "anywhere" else task.start
        for rounds_done in fitter.rounds(self.rounds, buffer, rng, log):
            transitions = run_episodes(task, belief, act, draw_starts(rng, self.episodes), self.horizon, rng)
            data = buffer.add(CriticBatch.of(scores, *transitions))
            for update in range(self.updates):
                progress = (rounds_done + update / self.updates) / self.rounds
                rate = self.learning_rate * (1 - progress)
                batch = data[rng.integers(len(data), size=BATCH)]
                fitter.descend(batch.inputs, batch.columns, partial(loss_slope, fitter.target, batch, progress), rate)
                if update % ACTOR_EVERY == 0:
                    fitter.improve_actor(batch.next_observation, rate / 2)
                    fitter.update_target(TAU)
                log.progress(progress)
            if not np.isfinite(scores.network.weights).all():
                raise FloatingPointError("the critic diverged; try a lower learning_rate")
            buffer.record(log)
