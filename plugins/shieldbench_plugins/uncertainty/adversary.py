"""A plant whose adversary plays as well as a reachability solution knows how."""

from dataclasses import dataclass

import numpy as np

from shieldbench import Array, Model, Physics, Task, Uncertainty, Unsupported, stored_as
from shieldbench_plugins.safety.reachability.products import GridBarrier
from shieldbench_plugins.tasks.affine import ControlAffine


@stored_as("model.optimal_adversary")
@dataclass(frozen=True)
class OptimalAdversaryModel(Model):
    """Its adversary picks the input that leads to the lowest value of the barrier."""

    task: ControlAffine
    barrier: GridBarrier

    @property
    def mean_physics(self) -> Physics:
        return self.task.physics

    def transition(self, x: Array, u: Array, draw: Array | None, noise: Array | None) -> Array:
        worst = self.barrier.outcomes(x, u[:, None])[:, 0].argmin(axis=1)
        return self.task.flow(x, np.hstack([u, self.barrier.game.disturbances[worst]]), self.task.physics)


class OptimalAdversary(Uncertainty, name="optimal_adversary"):
    """The task's nominal dynamics, with an adversary that sees each action and lowers a reachability value most."""

    barrier: str = "reach"

    def check(self, task: Task) -> None:
        if isinstance(task, ControlAffine) and not task.disturbances.size:
            raise Unsupported("the task has no adversary")

    def build(self, task: ControlAffine, barrier: GridBarrier) -> OptimalAdversaryModel:
        return OptimalAdversaryModel(task, barrier)
