"""Hand-written barriers: the curves along which full braking just suffices."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from shieldbench import Learner, Model, stored_as
from shieldbench_plugins.safety.barriers.faceted import ClosedFormBarrier, Faceted
from shieldbench_plugins.tasks.affine import Components, physics_of
from shieldbench_plugins.tasks.classic.double_integrator import DoubleIntegrator
from shieldbench_plugins.tasks.classic.pendulum import GRAVITY, Pendulum


@stored_as("barrier.braking_distance")
@dataclass(frozen=True)
class BrakingDistanceBarrier(ClosedFormBarrier):
    """The task's margin at the point where the mass would come to rest, for each wall.

    Args:
        wall: The distance of each from the origin.
        deceleration: Under full braking, against the worst disturbance.
    """

    wall: float
    deceleration: float

    def formulas(self, x: Components) -> Components:
        position, velocity = x
        travel = velocity * abs(velocity) / (2 * self.deceleration)
        furthest_right = position + np.maximum(travel, 0)
        furthest_left = np.maximum(-travel, 0) - position
        return 1 - furthest_right / self.wall, 1 - furthest_left / self.wall


@stored_as("barrier.braking_speed")
@dataclass(frozen=True)
class BrakingSpeedBarrier(ClosedFormBarrier):
    """How much faster the pendulum could move to either side and still be stopped, and the task's margin.

    Under full braking, v^2 / 2 + gravity cos(angle) + braking angle is constant. The edge of the safe set is the
    path that ends at rest where the torque just balances gravity. Speeds are in units of sqrt(gravity).
    """

    gravity: float
    braking: float
    """Both as angular accelerations."""

    def formulas(self, x: Components) -> Components:
        angle, angular_velocity = x
        speed = angular_velocity / np.sqrt(self.gravity)
        tilt = angle / (np.pi / 2)
        return self._highest_speed(angle) - speed, self._highest_speed(-angle) + speed, 1 - tilt, 1 + tilt

    def _highest_speed(self, angle: Any) -> Any:
        ratio = self.braking / self.gravity
        balance = np.arcsin(min(1.0, ratio))
        energy = np.maximum(0, np.cos(balance) - np.cos(angle) + ratio * (balance - angle))
        return np.sign(balance - angle) * np.sqrt(2 * energy)


class BrakingBarrier(Learner, name="braking_barrier"):
    """The largest safe set of the pendulum or the double integrator in closed form, on the belief's mean."""

    def check_belief(self, belief: Model) -> None:
        physics_of(belief)

    def build(self, task: Pendulum | DoubleIntegrator, belief: Model) -> Faceted:
        physics = physics_of(belief)
        if isinstance(task, DoubleIntegrator):
            return BrakingDistanceBarrier(task.wall, (task.max_force - task.disturbance) / physics["mass"])
        inertia = physics["mass"] * physics["length"] ** 2
        return BrakingSpeedBarrier(GRAVITY / physics["length"], task.max_torque / inertia)
