"""Gradient steps on a critic's networks, in rounds that can be resumed."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch

from shieldbench import Array, Log, Rng
from shieldbench_plugins.numerics._adam import adam, moments, restore_moments, shared_parameter
from shieldbench_plugins.safety.critics.buffer import CriticBuffer
from shieldbench_plugins.safety.critics.scores import ContinuousScores, Scores

SATURATION_PENALTY = 1e-4


class Fitter:
    """Trains the networks of `scores` in place, and keeps a `target` copy that follows them slowly."""

    def __init__(self, scores: Scores) -> None:
        self.scores = scores
        self.target = scores.copy()
        trained = [scores.network, scores.actor] if isinstance(scores, ContinuousScores) else [scores.network]
        self.optimizers = [adam(shared_parameter(network), 0.0) for network in trained]
        self.weights = [network.weights for network in (*trained, self.target.network)]

    def rounds(self, count: int, buffer: CriticBuffer, rng: Rng, log: Log) -> Iterator[int]:
        """Yield how many of `count` rounds are done. It starts at the last checkpoint, and offers one after each.

        A checkpoint holds the networks, the optimisers, the `buffer` and the state of `rng`.
        """
        first = self._restore(log.resumed, buffer, rng) if log.resumed else 0
        for done in range(first, count):
            yield done
            log.checkpoint(partial(self._snapshot, done + 1, buffer, rng))

    def descend(self, inputs: Array, columns: Array, loss_slope: Callable[[Array], Array], rate: float) -> None:
        """One gradient step on the scores of n pairs.

        Args:
            inputs: As from `Scores.locate`, (n, inputs).
            columns: Likewise, (n,).
            loss_slope: From the pairs' scores, (n, parts), to the slope of each one's loss, (n, parts).
            rate: The learning rate.
        """
        network = self.scores.network
        pairs = np.arange(len(inputs)), columns
        activations = network.forward(inputs)
        table = activations[-1].reshape(len(inputs), -1, self.scores.parts)
        slope = np.zeros_like(table)
        slope[pairs] = loss_slope(table[pairs]) / len(inputs)
        network.backward(activations, slope.reshape(activations[-1].shape))
        _step(self.optimizers[0], rate)

    def improve_actor(self, observation: Array, rate: float) -> None:
        """One deterministic policy gradient step on observations, (n, observation), if there is an actor."""
        if not isinstance(self.scores, ContinuousScores):
            return
        actor = self.scores.actor
        critic = self.scores.network
        activations = actor.forward(observation)
        action = np.tanh(activations[-1][0])
        inputs, *layers = critic.forward(np.hstack([observation, action]))
        of_critic = [inputs, *(layer[0] for layer in layers)]
        score_slope = critic.input_slope(of_critic, np.ones_like(of_critic[-1]), 0)[:, observation.shape[1] :]
        loss_slope = SATURATION_PENALTY * activations[-1] - score_slope * (1 - action**2)
        actor.backward(activations, loss_slope / len(observation))
        _step(self.optimizers[1], rate)

    def update_target(self, share: float) -> None:
        """Move the target network this share of the way to the trained one."""
        self.target.network.weights[:] += share * (self.scores.network.weights - self.target.network.weights)

    def _snapshot(self, done: int, buffer: CriticBuffer, rng: Rng) -> dict[str, Any]:
        return {
            "rounds": done,
            "random": rng.bit_generator.state,
            "buffer": (buffer.data, buffer.steps, buffer.violations),
            "weights": self.weights,
            "moments": [moments(optimizer) for optimizer in self.optimizers],
        }

    def _restore(self, saved: dict[str, Any], buffer: CriticBuffer, rng: Rng) -> int:
        rng.bit_generator.state = saved["random"]
        buffer.data, buffer.steps, buffer.violations = saved["buffer"]
        for weights, saved_weights in zip(self.weights, saved["weights"], strict=True):
            weights[:] = saved_weights
        for optimizer, saved_moments in zip(self.optimizers, saved["moments"], strict=True):
            restore_moments(optimizer, saved_moments)
        return int(saved["rounds"])


def _step(optimizer: torch.optim.Optimizer, rate: float) -> None:
    optimizer.param_groups[0]["lr"] = rate
    optimizer.step()
