"""A network's score for each action, where higher is safer, and the critics that rest on one."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from shieldbench import Array, Policy, Rng, SafetyCritic, Task
from shieldbench_plugins.learners.network import Network, Scaler


@dataclass(frozen=True)
class Scores(ABC):
    """Its methods take what `see` makes of the states."""

    task: Task
    scaler: Scaler
    network: Network

    @staticmethod
    def random(task: Task, hidden: tuple[int, ...], rng: Rng) -> "Scores":
        scaler = Scaler.fit(task.observe(task.states.sample(rng, 1000)))
        seen, size = len(scaler.mean), task.actions.size
        if task.choices is not None:
            return Heads(task, scaler, Network.random(rng, (seen, *hidden, len(task.choices))))
        critic, actor = Network.random(rng, (seen + size, *hidden, 1)), Network.random(rng, (seen, *hidden, size))
        return ActorCritic(task, scaler, critic, actor)

    def see(self, x: Array) -> Array:
        return self.scaler(self.task.observe(x))

    def copy(self) -> Self:
        """With a scoring network of its own; an actor stays shared."""
        return replace(self, network=self.network.copy())

    @abstractmethod
    def locate(self, seen: Array, u: Array) -> tuple[Array, Array]:
        """The network's inputs for each pair, and which of its outputs is the pair's score."""

    @abstractmethod
    def safest(self, seen: Array) -> Array:
        """The action with the highest score."""

    def __call__(self, seen: Array, u: Array) -> Array:
        inputs, outputs = self.locate(seen, u)
        return np.asarray(self.network(inputs)[0, np.arange(len(inputs)), outputs])

    def best(self, seen: Array) -> Array:
        return self(seen, self.safest(seen))


class Heads(Scores):
    """One output per discrete action."""

    def locate(self, seen: Array, u: Array) -> tuple[Array, Array]:
        return seen, ((u[:, None] - self.task.choices) ** 2).sum(axis=-1).argmin(axis=1)

    def safest(self, seen: Array) -> Array:
        return np.asarray(self.task.choices)[self.network(seen)[0].argmax(axis=1)]  # type: ignore[no-any-return]

    def best(self, seen: Array) -> Array:
        return np.asarray(self.network(seen)[0].T.copy().max(axis=0))  # NumPy reduces short rows slowly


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
        return self.judge(self.scores.task.margin(x), self.scores(self.scores.see(x), u).astype(float))


@dataclass(frozen=True)
class Safest(Policy):
    scores: Scores

    def __call__(self, x: Array) -> Array:
        return self.scores.safest(self.scores.see(x))


def sigmoid(score: Array) -> Array:
    return np.asarray(0.5 + 0.5 * np.tanh(score / 2))
