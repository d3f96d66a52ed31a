"""Gradient steps on a critic's networks."""

from collections.abc import Callable

import numpy as np

from shieldbench import Array
from shieldbench_plugins.learners._adam import adam, shared_parameter
from shieldbench_plugins.learners.critics.scores import ActorCritic, Scores

SATURATION_PENALTY = 1e-4


class Fitter:
    def __init__(self, scores: Scores) -> None:
        self.scores = scores
        self.adam = adam(shared_parameter(scores.network), 0.0)
        if isinstance(scores, ActorCritic):
            self.actor_adam = adam(shared_parameter(scores.actor), 0.0)

    def descend(self, inputs: Array, columns: Array, slope_of: Callable[[Array], Array], rate: float) -> None:
        """One step, given the loss's slope as a function of the pairs' scores, (n, parts)."""
        network, chosen = self.scores.network, (np.arange(len(inputs)), columns)
        activations = network.forward(inputs)
        table = activations[-1].reshape(len(inputs), -1, self.scores.parts)
        slope = np.zeros_like(table)
        slope[chosen] = slope_of(table[chosen]) / len(inputs)
        network.backward(activations, slope.reshape(activations[-1].shape))
        self.adam.param_groups[0]["lr"] = rate
        self.adam.step()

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
        self.actor_adam.param_groups[0]["lr"] = rate
        self.actor_adam.step()
