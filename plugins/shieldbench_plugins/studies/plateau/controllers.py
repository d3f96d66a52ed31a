"""The plateau's policies and value in closed form."""

from dataclasses import dataclass

import numpy as np
from pydantic import Field

from shieldbench import Array, Learner, Policy, Value, stored_as
from shieldbench_plugins.studies.plateau.task import Plateau
from shieldbench_plugins.tasks.smooth import SmoothPolicy


@stored_as("plateau.nominal")
@dataclass(frozen=True)
class Lap(Policy):
    """Aims `turn` radians ahead on the circle of radius `lane`."""

    task: Plateau
    lane: float
    turn: float

    def __call__(self, x: Array) -> Array:
        ahead = np.arctan2(x[:, 1], x[:, 0]) + self.turn
        return self.task.project(self.lane * np.column_stack([np.cos(ahead), np.sin(ahead)]) - x)


@stored_as("plateau.backup")
@dataclass(frozen=True)
class ToCentre(SmoothPolicy):
    """u = -push x, within the bounds."""

    task: Plateau

    @property
    def lipschitz(self) -> float:
        return self.task.push

    def __call__(self, x: Array) -> Array:
        return self.task.project(-self.task.push * x)


@stored_as("plateau.value")
@dataclass(frozen=True)
class RimDistance(Value):
    """The distance beyond the rim, negative within it."""

    task: Plateau

    def __call__(self, x: Array) -> Array:
        return -self.task.margins(x)[:, 0]


class PlateauNominal(Learner, name="plateau_nominal"):
    """Follows a circle that lies beyond the rim."""

    lane: float = Field(1.1, gt=0, description="the circle's radius")
    turn: float = Field(0.3, description="radians per step")

    def build(self, task: Plateau) -> Policy:
        return Lap(task, self.lane, self.turn)


class PlateauBackup(Learner, name="plateau_backup"):
    """Pushes towards the centre, in proportion to the distance."""

    def build(self, task: Plateau) -> Policy:
        return ToCentre(task)


class PlateauValue(Learner, name="plateau_value"):
    """The distance beyond the rim: the peak value of `plateau_backup`, as long as that outweighs the slope."""

    def build(self, task: Plateau) -> Value:
        return RimDistance(task, backup=ToCentre(task), threshold=0.0, lipschitz=1.0)
