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
    """The force, (n, 2), that takes states, (n, 4), to a velocity, (n, 2); scaled to the bounds, not clipped."""
    force = task.drag * velocity + GAIN * task.mass * (velocity - x[:, 2:])
    overload = np.abs(force).max(axis=1, keepdims=True) / task.max_force
    return task.actions.clip(force / np.maximum(overload, 1))


@stored_as("navigation.nominal")
@dataclass(frozen=True)
class Cruise(Policy):
    """Heads for the target at `speed`, and slows down near it."""

    task: Navigation
    speed: float

    def __call__(self, x: Array) -> Array:
        way = np.subtract(self.task.target, x[:, :2])
        distance = np.linalg.norm(way, axis=1, keepdims=True)
        return force_for(self.task, x, self.speed * way / np.maximum(distance, SLOWING_DISTANCE))


@stored_as("navigation.backup")
@dataclass(frozen=True)
class Retreat(Policy):
    """Moves away from each hazard in proportion to how far it is within `clearance`."""

    task: Navigation
    clearance: float

    def __call__(self, x: Array) -> Array:
        discs = self.task.discs
        margins = self.task.margins(x)
        outwards = x[:, None, :2] - discs[:, :2]
        push = np.maximum(self.clearance - margins, 0) / (margins + discs[:, 2] + 1e-12)
        return force_for(self.task, x, GAIN * (push[..., None] * outwards).sum(axis=1))


@stored_as("navigation.barrier")
@dataclass(frozen=True)
class HazardBarrier(Faceted):
    """For each hazard, the margin that is left after pushing straight away from it until the approach has stopped."""

    task: Navigation
    mass: float
    drag: float

    def faces(self, x: Array) -> Array:
        task = self.task
        margins = task.margins(x)
        inwards = ((task.discs[:, :2] - x[:, None, :2]) * x[:, None, 2:]).sum(axis=2)
        approach_speed = np.maximum(inwards, 0) / (margins + task.discs[:, 2] + 1e-12)
        top_speed = task.max_force / self.drag
        braking_distance = self.mass / self.drag * (approach_speed - top_speed * np.log1p(approach_speed / top_speed))
        return np.asarray(margins - braking_distance)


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
        return HazardBarrier(task, float(physics["mass"]), float(physics["drag"]))
