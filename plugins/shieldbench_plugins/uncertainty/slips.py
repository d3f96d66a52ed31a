"""Moves on a gridworld that go sideways by chance."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from pydantic import Field

from shieldbench import Array, Rng, Uncertainty, stored_as
from shieldbench_plugins.tasks.classic.gridworld import Gridworld
from shieldbench_plugins.tasks.finite import FiniteModel


@stored_as("model.slips")
@dataclass(frozen=True)
class SlipModel(FiniteModel):
    """Its noise is the number of quarter turns that are added to the move."""

    task: Gridworld
    probability: float

    def noise(self, rng: Rng, n: int) -> Array:
        chance = rng.random((n, 1))
        return np.where(chance < self.probability / 2, -1.0, chance < self.probability)

    def transition(self, x: Array, u: Array, draw: Array | None, noise: Array | None) -> Array:
        task = self.task
        turns = 0 if noise is None else noise[:, 0].astype(int)
        moves = (task.action_index(u) + turns) % 4
        following: Array = task.cells[task.successors[task.index(x), moves]]
        return following

    @cached_property
    def kernel(self) -> Array:
        intended = np.eye(len(self.task.cells))[self.task.successors]
        sideways = (np.roll(intended, 1, axis=1) + np.roll(intended, -1, axis=1)) / 2
        return np.asarray((1 - self.probability) * intended + self.probability * sideways)


class Slips(Uncertainty, name="slips"):
    """A gridworld's move turns left or right by chance, each way equally often."""

    probability: float = Field(0.1, ge=0, le=1, description="of a slip to either side")

    def build(self, task: Gridworld) -> SlipModel:
        return SlipModel(task, self.probability)
