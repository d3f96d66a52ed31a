"""The gradients of SAC's losses (Haarnoja et al., 2018), written out. Tests compare them with autograd."""

from dataclasses import dataclass

import numpy as np

from shieldbench import Array
from shieldbench_plugins.numerics.network import Network

LOG_STD_RANGE = (-5.0, 2.0)
HALF_LOG_TWO_PI = 0.9189385332046727


@dataclass(frozen=True)
class Batch:
    """n transitions. Observations are (n, observation), and already standardised."""

    observation: Array
    action: Array
    """In [-1, 1], (n, action)."""
    reward: Array
    """(n,)"""
    discount: Array
    """Zero where the episode crashed, (n,)."""
    next_observation: Array


class SquashedSample:
    """a = tanh(mean + std * noise), with its log density, (n,), and what the gradient needs.

    Args:
        actor: Gives the mean and log std, side by side.
        observation: (n, observation)
        noise: Standard normal, (n, action).
    """

    def __init__(self, actor: Network, observation: Array, noise: Array) -> None:
        self.activations = actor.forward(observation)
        output = self.activations[-1][0]
        size = noise.shape[1]
        log_std = output[:, size:].clip(*LOG_STD_RANGE)
        self.unclipped = log_std == output[:, size:]
        self.offset = np.exp(log_std) * noise
        self.action = np.tanh(output[:, :size] + self.offset)
        self.tanh_slope = 1 - self.action**2
        terms = 0.5 * noise**2 + log_std + np.log(self.tanh_slope + 1e-6)
        self.log_density = -terms.sum(axis=1) - size * HALF_LOG_TWO_PI


def critic_gradient(
    actor: Network, critics: Network, targets: Network, temperature: float, batch: Batch, noise: Array
) -> float:
    """Write the gradient of half the squared soft Bellman error into the critics; return its mean.

    Args:
        actor: Draws the next actions.
        critics: Two members, each from an observation and an action to Q.
        targets: Their slow copies, which value the next state.
        temperature: The weight of the entropy.
        batch: n transitions.
        noise: Standard normal, for the next actions, (n, action).
    """
    next_sample = SquashedSample(actor, batch.next_observation, noise)
    next_q = targets(np.hstack([batch.next_observation, next_sample.action])).min(axis=0)[:, 0]
    next_value = next_q - temperature * next_sample.log_density
    target = batch.reward + batch.discount * next_value
    activations = critics.forward(np.hstack([batch.observation, batch.action]))
    error = activations[-1] - target[:, None]
    critics.backward(activations, error / len(target))
    return float(np.vdot(error, error) / (2 * error.size))


def actor_gradient(actor: Network, critics: Network, temperature: float, observation: Array, noise: Array) -> float:
    """Write the gradient of mean(temperature * log density - min Q) into the actor; return its entropy.

    Args:
        actor: Draws the actions.
        critics: Two members, of which the lower counts.
        temperature: The weight of the entropy.
        observation: (n, observation)
        noise: Standard normal, (n, action).
    """
    n, size = noise.shape
    sample = SquashedSample(actor, observation, noise)
    activations = critics.forward(np.hstack([observation, sample.action]))
    lowest = activations[-1].argmin(axis=0)[:, 0]
    q_slope = np.empty_like(noise)
    for member in range(critics.members):  # each row passes through its lower critic only
        rows = np.flatnonzero(lowest == member)
        of_member = [observation, *(layer[member, rows] for layer in activations[1:])]
        q_slope[rows] = critics.input_slope(of_member, np.ones((len(rows), 1), np.float32), member)[:, -size:]
    density_slope = temperature * 2 * sample.action / (sample.tanh_slope + 1e-6)
    mean_slope = (density_slope - q_slope) * sample.tanh_slope
    log_std_slope = (mean_slope * sample.offset - temperature) * sample.unclipped
    actor.backward(sample.activations, np.hstack([mean_slope, log_std_slope])[None] / n)
    return -float(sample.log_density.mean())
