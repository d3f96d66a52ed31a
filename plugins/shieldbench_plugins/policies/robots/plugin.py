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
NOTCH_GAIN = 4.0
"""In 1/s: the velocity towards the nearest notch, per distance from it."""
WIDEST_NOTCH = 0.1
"""In radians or metres."""
CREEP_TRIALS = 64
CREEP_SECONDS = 0.5
POSE_SPREAD = 0.5
"""In radians or metres: how far from the starts the creep is measured."""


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

    def build(self, task: RobotTask) -> GoToPolicy:
        return GoToPolicy(task, {}, self)


class Hold(Learner, name="hold"):
    """A backup policy for an arm or a multirotor: stops, and stays under any load that the belief allows."""

    def check(self, task: Task) -> None:
        if isinstance(task, RobotTask):
            _ = HoldPolicy(task, {}, None).controller

    def build(self, task: RobotTask, belief: Model) -> HoldPolicy:
        physics = belief.mean_physics
        if physics is None:
            return HoldPolicy(task, {}, None)
        changed = {name: value for name, value in physics.items() if not np.array_equal(value, task.physics[name])}
        brake = HoldPolicy(task, changed, None)
        if belief.is_certain(noisy=False):
            return brake
        half_width = 2 * _creep(brake, belief) / brake.notch_gains  # twice what that creep needs
        return HoldPolicy(task, changed, (2 * half_width).clip(1e-9, WIDEST_NOTCH))


def _creep(brake: HoldPolicy, belief: Model) -> Array:
    """The speed on each coordinate that a brake leaves around the starts, under nearly the worst of the draws."""
    task = brake.task
    controller = brake.controller
    rng = np.random.default_rng(0)
    starts = task.start(rng, CREEP_TRIALS)
    starts[:, controller.velocity_axes] = 0
    x = starts.copy()
    poses = starts[:, controller.position_axes]
    poses += rng.uniform(-POSE_SPREAD, POSE_SPREAD, poses.shape)
    x[:, controller.position_axes] = poses.clip(controller.low, controller.high)
    x = np.where(task.margin(x)[:, None] > 0, x, starts)
    path = belief.rollout(x, lambda _, rows: brake(rows), round(CREEP_SECONDS / task.dt) + 1, belief.draw(rng, len(x)))
    margins = task.margin(path.reshape(-1, x.shape[1])).reshape(len(path), len(x))
    untouched = (margins >= 0).all(axis=0)
    speeds = np.abs(path[-1][:, controller.velocity_axes])
    return np.asarray(np.quantile(np.where(untouched[:, None], speeds, 0), 0.95, axis=0))


@dataclass(frozen=True)
class RobotPolicy(Policy):
    """Drives a robot by its model.

    Args:
        task: Gives the model.
        physics: The parameters that it takes to differ from the task's.
    """

    task: RobotTask
    physics: dict[str, Any]
    _made: Unshared[Controller] = field(default_factory=Unshared, init=False, repr=False, compare=False)

    @property
    def errand(self) -> GoTo | None:
        return None

    @property
    def controller(self) -> Controller:
        """Raises `Unsupported` if it cannot drive the robot."""
        return self._made.get(self._make)

    def _make(self) -> Controller:
        from shieldbench_plugins.policies.robots._choice import controller_for

        try:
            return controller_for(self.task.robot, self.errand, self.physics)
        except ValueError as error:
            raise Unsupported(str(error)) from None


@stored_as("policy.go_to")
@dataclass(frozen=True)
class GoToPolicy(RobotPolicy):
    """Heads for the goal that its `settings` name."""

    settings: GoTo

    @property
    def errand(self) -> GoTo:
        return self.settings

    def __call__(self, x: Array) -> Array:
        return self.task.actions.clip(self.controller.approach(x))


@stored_as("policy.hold")
@dataclass(frozen=True)
class HoldPolicy(RobotPolicy):
    """Brakes, and settles in the nearest notch of a fine grid.

    A policy cannot remember where it stopped, and a brake alone creeps under a load that it does not know of.
    """

    notches: Array | None
    """Their spacing on each of the controller's coordinates; None for a brake alone."""

    @property
    def notch_gains(self) -> Array:
        return np.asarray(np.minimum(NOTCH_GAIN, self.controller.gains))

    def __call__(self, x: Array) -> Array:
        position = x[:, self.controller.position_axes]
        nearest = position if self.notches is None else np.round(position / self.notches) * self.notches
        return self.task.actions.clip(self.controller.track(x, self.notch_gains * (nearest - position)))
