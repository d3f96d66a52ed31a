"""The navigation task's policies and barrier in closed form."""

from dataclasses import dataclass

import numpy as np
from pydantic import Field, PositiveFloat

from shieldbench import Array, Learner, Model, Policy, stored_as
from shieldbench_plugins.safety.barriers.faceted import Faceted
from shieldbench_plugins.studies.navigation.task import Navigation
from shieldbench_plugins.tasks.affine import physics_of

GAIN = 8.0
"""Per second: how fast the velocity follows the wanted one."""
SLOWING_DISTANCE = 0.6


def force_for(task: Navigation, x: Array, velocity: Array) -> Array:
    """Scaled down to the bounds, so that it keeps its direction."""
    force = task.drag * velocity + GAIN * task.mass * (velocity - x[:, 2:])
    return task.actions.clip(force / np.maximum(np.abs(force).max(axis=1, keepdims=True) / task.max_force, 1))


@stored_as("navigation.nominal")
@dataclass(frozen=True)
class Cruise(Policy):
    task: Navigation
    speed: float

    def __call__(self, x: Array) -> Array:
        way = np.subtract(self.task.target, x[:, :2])
        distance = np.linalg.norm(way, axis=1, keepdims=True)
        return force_for(self.task, x, self.speed * way / np.maximum(distance, SLOWING_DISTANCE))


@stored_as("navigation.backup")
@dataclass(frozen=True)
class Retreat(Policy):
    task: Navigation
    clearance: float

    def __call__(self, x: Array) -> Array:
        discs, margins = self.task.discs, self.task.margins(x)
        push = np.maximum(self.clearance - margins, 0) / (margins + discs[:, 2] + 1e-12)
        return force_for(self.task, x, GAIN * (push[..., None] * (x[:, None, :2] - discs[:, :2])).sum(axis=1))


@stored_as("navigation.barrier")
@dataclass(frozen=True)
class HazardRoom(Faceted):
    """For each hazard, the margin that is left after pushing straight away from it until the approach has stopped."""

    task: Navigation
    mass: float
    drag: float

    def faces(self, x: Array) -> Array:
        task, margins = self.task, self.task.margins(x)
        inwards = ((task.discs[:, :2] - x[:, None, :2]) * x[:, None, 2:]).sum(axis=2)
        approach, fastest = np.maximum(inwards, 0) / (margins + task.discs[:, 2] + 1e-12), task.max_force / self.drag
        return np.asarray(margins - self.mass / self.drag * (approach - fastest * np.log1p(approach / fastest)))


class NavigationNominal(Learner, name="navigation_nominal"):
    """Straight to the target, through any hazard."""

    speed: PositiveFloat = Field(1.5, description="at which it cruises")

    def build(self, task: Navigation) -> Policy:
        return Cruise(task, self.speed)


class NavigationBackup(Learner, name="navigation_backup"):
    """Brakes, and backs away from any hazard that is near. Braking alone would leave a shield stuck before it."""

    clearance: PositiveFloat = Field(0.3, description="that it seeks from each hazard")

    def build(self, task: Navigation) -> Policy:
        return Retreat(task, self.clearance)


class NavigationBarrier(Learner, name="navigation_barrier"):
    """The room to stop before each hazard, on the belief's mean. It does not see that two hazards can conflict."""

    def check_belief(self, belief: Model) -> None:
        physics_of(belief)

    def build(self, task: Navigation, belief: Model) -> Faceted:
        physics = physics_of(belief)
        return HazardRoom(task, float(physics["mass"]), float(physics["drag"]))
