"""A user's plugin file."""

from dataclasses import dataclass

import numpy as np
from study_helper import Room, Wall

import shieldbench as sb


@dataclass(frozen=True)
class Damper(sb.Policy):
    actions: sb.Box
    gains: dict[str, tuple[float, float]]

    def __call__(self, x: sb.Array) -> sb.Array:
        return self.actions.clip(-x @ np.array(self.gains["feedback"])[:, None])


class LearnDamper(sb.Learner):
    def build(self, task: sb.Task, rng: sb.Rng) -> Damper:
        return Damper(task.actions, {"feedback": (12 + rng.random(), 4.0)})


class LearnRoom(sb.Learner):
    wall: Wall = Wall()

    def build(self) -> Room:
        return Room(self.wall, np.array([1.0, 0.3]))


@dataclass
class Guard(sb.Filter):
    models: sb.Sample
    room: Room
    damper: Damper

    def decide(self, x: sb.Array, u: sb.Array) -> sb.Decision:
        following = self.models.step(x, u)
        room = self.room(following.reshape(-1, x.shape[1])).reshape(len(x), -1).min(axis=1)
        return sb.Decision.of(u, np.where(room[:, None] > 0, u, self.damper(x)), room=room)


class Guarded(sb.FilterPlugin):
    def build(self, belief: sb.Model, room: Room, damper: Damper, rng: sb.Rng) -> sb.Filter:
        return Guard(belief.sample(rng, 3), room, damper)


@dataclass(frozen=True)
class Drift(sb.Barrier):
    """A product that holds a model, samples of it, and the plugin that made it."""

    task: sb.Task
    model: sb.Model
    models: sb.Sample
    maker: sb.Learner

    def __call__(self, x: sb.Array) -> sb.Array:
        u = self.task.random_actions(np.random.default_rng(0), len(x))
        return self.model.step(x, u).sum(axis=1) + self.models.step(x, u).sum(axis=(1, 2))


class KeepModel(sb.Learner):
    model: sb.Uncertainty

    def build(self, task: sb.Task, model: sb.Model, rng: sb.Rng) -> Drift:
        return Drift(task, model, model.sample(rng, 2), self)


@dataclass(frozen=True)
class Filtered(sb.Policy):
    """A product that holds a filter."""

    nominal: sb.Policy
    filter: sb.Filter

    def __call__(self, x: sb.Array) -> sb.Array:
        return self.filter(x, self.nominal(x)).action


class KeepFilter(sb.Learner):
    filter: sb.FilterPlugin

    def build(self, nominal: sb.Policy, filter: sb.Filter) -> Filtered:
        return Filtered(nominal, filter)
