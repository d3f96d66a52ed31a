"""Hand-written barriers: the curves along which full braking just suffices."""

from dataclasses import dataclass

import numpy as np

from shieldbench import Array, Learner, Model, stored_as
from shieldbench_plugins.safety.barriers.faceted import Faceted
from shieldbench_plugins.tasks.affine import join, physics_of, split
from shieldbench_plugins.tasks.classic.double_integrator import DoubleIntegrator
from shieldbench_plugins.tasks.classic.pendulum import GRAVITY, Pendulum


@stored_as("barrier.braking_distance")
@dataclass(frozen=True)
class StoppingRoom(Faceted):
    """The task's margin at the point where the mass would come to rest, for each wall."""

    wall: float
    deceleration: float

    def faces(self, x: Array) -> Array:
        position, velocity = split(x)
        travel = velocity * velocity / (2 * self.deceleration)
        ends = position + travel * (velocity > 0), travel * (velocity < 0) - position
        return join([1 - end / self.wall for end in ends], len(x))


@stored_as("barrier.braking_speed")
@dataclass(frozen=True)
class SpareSpeed(Faceted):
    """How much faster the pendulum could move to either side and still be stopped, and the task's margin.

    Under full braking, v^2 / 2 + gravity cos(angle) + braking angle is constant. The edge of the safe set is the
    path that ends at rest where the torque just balances gravity. Speeds are in units of sqrt(gravity).
    """

    gravity: float
    braking: float
    """Both as angular accelerations."""

    def faces(self, x: Array) -> Array:
        ratio = self.braking / self.gravity
        balance, sides = np.arcsin(min(1.0, ratio)), np.array([1.0, -1.0])
        angle, speed = x[:, :1] * sides, x[:, 1:] * sides / np.sqrt(self.gravity)
        energy = np.maximum(0, np.cos(balance) - np.cos(angle) + ratio * (balance - angle))
        return np.hstack([np.sign(balance - angle) * np.sqrt(2 * energy) - speed, 1 - angle / (np.pi / 2)])


class BrakingBarrier(Learner, name="braking_barrier"):
    """The largest safe set of the pendulum or the double integrator in closed form, on the belief's mean."""

    def check_belief(self, belief: Model) -> None:
        physics_of(belief)

    def build(self, task: Pendulum | DoubleIntegrator, belief: Model) -> Faceted:
        physics = physics_of(belief)
        if isinstance(task, DoubleIntegrator):
            return StoppingRoom(task.wall, (task.max_force - task.disturbance) / physics["mass"])
        return SpareSpeed(GRAVITY / physics["length"], task.max_torque / (physics["mass"] * physics["length"] ** 2))
