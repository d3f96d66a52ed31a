"""A network's score for each action, where higher is safer, and the critics that rest on one."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from shieldbench import Array, Policy, Rng, SafetyCritic, Task, stored_as
from shieldbench_plugins.numerics.network import Network, Scaler


@dataclass(frozen=True)
class Scores(ABC):
    """A Q network over pairs of a state and an action. Its methods take what `observe` makes of the states.

    Args:
        task: Gives the observations and the actions.
        scaler: Standardises the observations.
        network: Gives the scores.
        parts: Outputs for each pair. The first is its score, and any others only break ties: the safest action
            maximises their sum.
    """

    task: Task
    scaler: Scaler
    network: Network
    parts: int

    @staticmethod
    def random(task: Task, hidden: tuple[int, ...], rng: Rng, parts: int = 1) -> Scores:
        """Untrained, with layers of the widths `hidden`, and of the kind that suits the task's actions."""
        scaler = Scaler.fit(task.observe(task.states.sample(rng, 1000)))
        observation_size = len(scaler.mean)
        if task.choices is not None:
            network = Network.random(rng, (observation_size, *hidden, len(task.choices) * parts))
            return DiscreteScores(task, scaler, network, parts)
        network = Network.random(rng, (observation_size + task.actions.size, *hidden, parts))
        actor = Network.random(rng, (observation_size, *hidden, task.actions.size))
        return ContinuousScores(task, scaler, network, parts, actor)

    def observe(self, x: Array) -> Array:
        """From states, (n, state), to standardised observations, (n, observation)."""
        return self.scaler(self.task.observe(x))

    def copy(self) -> Self:
        """With a scoring network of its own; an actor stays shared."""
        return replace(self, network=self.network.copy())

    @abstractmethod
    def locate(self, observation: Array, u: Array) -> tuple[Array, Array]:
        """The network's inputs for each of n pairs, (n, inputs), and the pair's column of their `table`, (n,)."""

    @abstractmethod
    def safest(self, observation: Array) -> Array:
        """The action with the highest sum of parts, (n, action)."""

    def table(self, inputs: Array) -> Array:
        """The network's outputs, (n, columns, parts), for `inputs`, (n, inputs)."""
        columns = self.network.sizes[-1] // self.parts
        return self.network(inputs).reshape(len(inputs), columns, self.parts)

    def __call__(self, observation: Array, u: Array) -> Array:
        """The parts, (n, parts), of each pair of an observation, (n, observation), and an action, (n, action)."""
        inputs, columns = self.locate(observation, u)
        return np.asarray(self.table(inputs)[np.arange(len(inputs)), columns])

    def best(self, observation: Array) -> Array:
        """The most that any action gets of each part, as far as it is known, (n, parts)."""
        return self(observation, self.safest(observation))


@stored_as("critic.discrete_scores")
class DiscreteScores(Scores):
    """One column per discrete action."""

    def locate(self, observation: Array, u: Array) -> tuple[Array, Array]:
        squared_distances = ((u[:, None] - self.task.choices) ** 2).sum(axis=-1)
        return observation, squared_distances.argmin(axis=1)

    def safest(self, observation: Array) -> Array:
        indices = self.table(observation).sum(axis=2).argmax(axis=1)
        return np.asarray(np.asarray(self.task.choices)[indices])

    def best(self, observation: Array) -> Array:
        by_action = self.table(observation).swapaxes(0, 1).copy()  # NumPy reduces short rows slowly
        return np.asarray(by_action.max(axis=0))


@stored_as("critic.continuous_scores")
@dataclass(frozen=True)
class ContinuousScores(Scores):
    """A continuous action is an input, and `actor` learns to maximise the score, as in DDPG."""

    actor: Network

    def locate(self, observation: Array, u: Array) -> tuple[Array, Array]:
        bounds = self.task.actions
        unit = (2 * u - bounds.low - bounds.high) / (bounds.high - bounds.low)
        return np.hstack([observation, unit], dtype=np.float32), np.zeros(len(u), int)

    def safest(self, observation: Array) -> Array:
        return self.task.actions.from_unit(np.tanh(self.actor(observation)[0]))


@dataclass(frozen=True)
class NetworkCritic(SafetyCritic):
    """A safety critic whose value follows from the task's margin and a network's score."""

    scores: Scores
    threshold: float
    """The least value that a shield allows by default."""

    @abstractmethod
    def value(self, margin: Array, score: Array) -> Array:
        """Of each pair, from its state's margin and its score, which broadcast. It never falls as the score rises."""

    def __call__(self, x: Array, u: Array) -> Array:
        score = self.scores(self.scores.observe(x), u)[:, 0]
        return self.value(self.scores.task.margin(x), score.astype(float))

    def median_value(self, x: Array) -> float:
        """Of the safest action, over the states x, (n, state)."""
        return float(np.median(self(x, Safest(self.scores)(x))))


@stored_as("critic.safest_policy")
@dataclass(frozen=True)
class Safest(Policy):
    """The action that `scores` rates highest."""

    scores: Scores

    def __call__(self, x: Array) -> Array:
        return self.scores.safest(self.scores.observe(x))


def sigmoid(score: Array) -> Array:
    """The logistic function, in a form that cannot overflow."""
    return np.asarray(0.5 + 0.5 * np.tanh(score / 2))
