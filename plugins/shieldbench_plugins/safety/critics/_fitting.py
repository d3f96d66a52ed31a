"""Gradient steps on a critic's networks, in rounds that can be resumed."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from shieldbench import Array, Log, Rng
from shieldbench_plugins.numerics._adam import adam, moments, restore_moments, shared_parameter
from shieldbench_plugins.safety.critics.experience import Replay
from shieldbench_plugins.safety.critics.scores import ActorCritic, Scores

SATURATION_PENALTY = 1e-4


class Fitter:
    def __init__(self, scores: Scores) -> None:
        self.scores, self.target = scores, scores.copy()
        trained = [scores.network, scores.actor] if isinstance(scores, ActorCritic) else [scores.network]
        self.adams = [adam(shared_parameter(network), 0.0) for network in trained]
        self.weights = [network.weights for network in (*trained, self.target.network)]

    def rounds(self, count: int, replay: Replay, rng: Rng, log: Log) -> Iterator[int]:
        """Counts the rounds that are past. It starts at the last checkpoint, and offers one after each round."""

        def snapshot(done: int) -> tuple[Any, ...]:
            seen = replay.data, replay.steps, replay.violations
            return done, rng.bit_generator.state, seen, self.weights, [moments(own) for own in self.adams]

        first = 0
        if log.resumed:
            first, rng.bit_generator.state, seen, weights, accumulated = log.resumed
            replay.data, replay.steps, replay.violations = seen
            for own, saved in zip(self.weights, weights, strict=True):
                own[:] = saved
            for optimizer, saved in zip(self.adams, accumulated, strict=True):
                restore_moments(optimizer, saved)
        for past in range(first, count):
            yield past
            log.checkpoint(partial(snapshot, past + 1))

    def descend(self, inputs: Array, columns: Array, slope_of: Callable[[Array], Array], rate: float) -> None:
        """One step, given the loss's slope as a function of the pairs' scores, (n, parts)."""
        network, chosen = self.scores.network, (np.arange(len(inputs)), columns)
        activations = network.forward(inputs)
        table = activations[-1].reshape(len(inputs), -1, self.scores.parts)
        slope = np.zeros_like(table)
        slope[chosen] = slope_of(table[chosen]) / len(inputs)
        network.backward(activations, slope.reshape(activations[-1].shape))
        self._step(0, rate)

    def improve_actor(self, seen: Array, rate: float) -> None:
        """One deterministic policy gradient step, if there is an actor."""
        if not isinstance(self.scores, ActorCritic):
            return
        actor, critic = self.scores.actor, self.scores.network
        activations = actor.forward(seen)
        action = np.tanh(activations[-1][0])
        inputs, *layers = critic.forward(np.hstack([seen, action]))
        slope = critic.input_slope([inputs, *(layer[0] for layer in layers)], np.ones_like(layers[-1][0]), 0)
        descent = SATURATION_PENALTY * activations[-1] - slope[:, seen.shape[1] :] * (1 - action**2)
        actor.backward(activations, descent / len(seen))
        self._step(1, rate)

    def update_target(self, share: float) -> None:
        self.target.network.weights[:] += share * (self.scores.network.weights - self.target.network.weights)

    def _step(self, network: int, rate: float) -> None:
        self.adams[network].param_groups[0]["lr"] = rate
        self.adams[network].step()
