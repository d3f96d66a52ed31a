"""`go_to` and `hold`. Neither knows of the task's obstacles."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import Field, PositiveFloat

from shieldbench import Array, Learner, Model, Policy, Task, Unsupported, stored_as
from shieldbench_plugins.tasks.gymnasium.making import Unshared
from shieldbench_plugins.tasks.mujoco.scenery import Vector
from shieldbench_plugins.tasks.mujoco.task import RobotTask

if TYPE_CHECKING:
    from shieldbench_plugins.policies.robots._control import Controller

GOALS_CHECKED = 24


class GoTo(Learner, name="go_to"):
    """A nominal policy for an arm or a multirotor: takes a site straight to a target, through anything."""

    site: str = Field(description="on the robot; a body or a geom will do too")
    target: str | Vector = Field(description="a body, site or geom, or a position")
    speed: PositiveFloat | None = Field(None, description="in m/s; default: 0.5 for an arm, 1.5 for a multirotor")
    gain: PositiveFloat = Field(4.0, description="speed per metre left, in 1/s; less where a multirotor cannot follow")

    def check(self, task: Task) -> None:
        if isinstance(task, RobotTask):
            starts = task.start(np.random.default_rng(0), GOALS_CHECKED)
            self.build(task).controller.check_reach(starts)

    def build(self, task: RobotTask) -> "RobotPolicy":
        return RobotPolicy(task, self, {})


class Hold(Learner, name="hold"):
    """A backup policy for an arm or a multirotor: stops and stays, by the belief's mean physics."""

    def check(self, task: Task) -> None:
        if isinstance(task, RobotTask):
            _ = RobotPolicy(task, None, {}).controller

    def build(self, task: RobotTask, belief: Model) -> "RobotPolicy":
        physics = belief.mean_physics or {}
        changed = {name: value for name, value in physics.items() if not np.array_equal(value, task.physics[name])}
        return RobotPolicy(task, None, changed)


@stored_as("policy.robot")
@dataclass(frozen=True)
class RobotPolicy(Policy):
    """Tracks a velocity: towards a goal, or zero.

    Args:
        task: Gives the model.
        goal: None to stop.
        physics: The parameters that it takes to differ from the task's.
    """

    task: RobotTask
    goal: GoTo | None
    physics: dict[str, Any]
    _made: "Unshared[Controller]" = field(default_factory=Unshared, init=False, repr=False, compare=False)

    @property
    def controller(self) -> "Controller":
        """Raises `Unsupported` if it cannot drive the robot."""
        return self._made.get(self._make)

    def _make(self) -> "Controller":
        from shieldbench_plugins.policies.robots._choice import controller_for

        try:
            return controller_for(self.task.robot, self.goal, self.physics)
        except ValueError as error:
            raise Unsupported(str(error)) from None

    def __call__(self, x: Array) -> Array:
        return self.task.actions.clip(self.controller(x))
