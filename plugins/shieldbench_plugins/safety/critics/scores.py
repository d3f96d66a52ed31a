"""A network's score for each action, where higher is safer, and the critics that rest on one."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from shieldbench import Array, Policy, Rng, SafetyCritic, Task, stored_as
from shieldbench_plugins.numerics.network import Network, Scaler


@dataclass(frozen=True)
class Scores(ABC):
    """Its methods take what `see` makes of the states.

    A pair may have further `parts` after its score. They only break ties: the safest action maximises their sum.
    """

    task: Task
    scaler: Scaler
    network: Network
    parts: int

    @staticmethod
    def random(task: Task, hidden: tuple[int, ...], rng: Rng, parts: int = 1) -> "Scores":
        scaler = Scaler.fit(task.observe(task.states.sample(rng, 1000)))
        seen, size = len(scaler.mean), task.actions.size
        if task.choices is not None:
            return Heads(task, scaler, Network.random(rng, (seen, *hidden, len(task.choices) * parts)), parts)
        critic = Network.random(rng, (seen + size, *hidden, parts))
        return ActorCritic(task, scaler, critic, parts, Network.random(rng, (seen, *hidden, size)))

    def see(self, x: Array) -> Array:
        return self.scaler(self.task.observe(x))

    def copy(self) -> Self:
        """With a scoring network of its own; an actor stays shared."""
        return replace(self, network=self.network.copy())

    @abstractmethod
    def locate(self, seen: Array, u: Array) -> tuple[Array, Array]:
        """The network's inputs for each pair, and its column of their `table`."""

    @abstractmethod
    def safest(self, seen: Array) -> Array:
        """The action with the highest sum of parts."""

    def table(self, inputs: Array) -> Array:
        """(n, columns, parts)."""
        return self.network(inputs).reshape(len(inputs), self.network.sizes[-1] // self.parts, self.parts)

    def __call__(self, seen: Array, u: Array) -> Array:
        """(n, parts)."""
        inputs, columns = self.locate(seen, u)
        return np.asarray(self.table(inputs)[np.arange(len(inputs)), columns])

    def best(self, seen: Array) -> Array:
        """The most that any action gets of each part, as far as it is known."""
        return self(seen, self.safest(seen))


@stored_as("critic.discrete_scores")
class Heads(Scores):
    """One column per discrete action."""

    def locate(self, seen: Array, u: Array) -> tuple[Array, Array]:
        return seen, ((u[:, None] - self.task.choices) ** 2).sum(axis=-1).argmin(axis=1)

    def safest(self, seen: Array) -> Array:
        return np.asarray(self.task.choices)[self.table(seen).sum(axis=2).argmax(axis=1)]  # type: ignore[no-any-return]

    def best(self, seen: Array) -> Array:
        return np.asarray(self.table(seen).swapaxes(0, 1).copy().max(axis=0))  # NumPy reduces short rows slowly


@stored_as("critic.continuous_scores")
@dataclass(frozen=True)
class ActorCritic(Scores):
    """A continuous action is an input, and an actor learns to maximise the score."""

    actor: Network

    def locate(self, seen: Array, u: Array) -> tuple[Array, Array]:
        box = self.task.actions
        unit = (2 * u - box.low - box.high) / (box.high - box.low)
        return np.hstack([seen, unit], dtype=np.float32), np.zeros(len(u), int)

    def safest(self, seen: Array) -> Array:
        return self.task.actions.from_unit(np.tanh(self.actor(seen)[0]))


@dataclass(frozen=True)
class NetworkCritic(SafetyCritic):
    scores: Scores
    threshold: float
    """The least value that a shield allows by default."""

    @abstractmethod
    def judge(self, margin: Array, score: Array) -> Array:
        """The value of a pair, from its state's margin and its score. It never falls as the score rises."""

    def __call__(self, x: Array, u: Array) -> Array:
        return self.judge(self.scores.task.margin(x), self.scores(self.scores.see(x), u)[:, 0].astype(float))

    def typical(self, x: Array) -> float:
        """The median value of the safest action."""
        return float(np.median(self(x, Safest(self.scores)(x))))


@stored_as("critic.safest_policy")
@dataclass(frozen=True)
class Safest(Policy):
    scores: Scores

    def __call__(self, x: Array) -> Array:
        return self.scores.safest(self.scores.see(x))


def sigmoid(score: Array) -> Array:
    return np.asarray(0.5 + 0.5 * np.tanh(score / 2))
