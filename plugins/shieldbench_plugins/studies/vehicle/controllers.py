"""The vehicle's policies and value in closed form (section V-A)."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from pydantic import Field

from shieldbench import Array, CostToGo, Learner, Policy, stored_as
from shieldbench_plugins.studies.vehicle.task import Vehicle


@stored_as("vehicle.nominal")
@dataclass(frozen=True)
class ToGoal(Policy):
    """Eq. 86."""

    task: Vehicle

    def __call__(self, x: Array) -> Array:
        return self.task.project(np.subtract(self.task.goal, x))


@stored_as("vehicle.backup")
@dataclass(frozen=True)
class FromObstacle(Policy):
    """Eq. 88."""

    task: Vehicle

    def __call__(self, x: Array) -> Array:
        return np.column_stack([np.full(len(x), self.task.max_speed), np.arctan2(x[:, 0], x[:, 1])])


@stored_as("vehicle.value")
@dataclass(frozen=True)
class RetreatCost(CostToGo):
    """The sum of discount^i (depth - i * speed) over the steps that it takes to leave the cost's disc (eq. 89)."""

    task: Vehicle

    @cached_property
    def sums(self) -> tuple[Array, Array]:
        """For each number of steps, the sums of discount^i and of discount^i * i * speed."""
        steps = np.arange(int(self.task.cost_radius / self.task.max_speed) + 1)
        return np.cumsum(self.discount**steps), np.cumsum(self.discount**steps * steps * self.task.max_speed)

    def __call__(self, x: Array) -> Array:
        depth = self.task.cost(x)
        weights, travelled = self.sums
        steps = np.minimum((depth / self.task.max_speed).astype(int), len(weights) - 1)
        return np.asarray(depth * weights[steps] - travelled[steps])


class VehicleNominal(Learner, name="vehicle_nominal"):
    """Straight to the goal (eq. 86)."""

    def build(self, task: Vehicle) -> Policy:
        return ToGoal(task)


class VehicleBackup(Learner, name="vehicle_backup"):
    """Straight away from the obstacle, at full speed (eq. 88)."""

    def build(self, task: Vehicle) -> Policy:
        return FromObstacle(task)


class VehicleValue(Learner, name="vehicle_value"):
    """The cost-to-go of `vehicle_backup` (eq. 89), with its value on the obstacle's edge as the threshold."""

    discount: float = Field(0.999, gt=0, lt=1)

    def build(self, task: Vehicle) -> CostToGo:
        value = RetreatCost(task, discount=self.discount, backup=FromObstacle(task), threshold=0.0)
        steepest = float(value.sums[0][-1])
        threshold = float(value(np.array([[task.radius, 0.0]]))[0])
        return replace(value, threshold=threshold, slack=1e-3 * threshold, lipschitz=steepest)
