"""A barrier for a MuJoCo robot, derived from the limits of its task."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field, PositiveFloat

from shieldbench import Array, Barrier, Learner, Log, Model, Physics, Task, Unsupported, choices, stored_as
from shieldbench_plugins.safety.barriers.stopping import Stopping
from shieldbench_plugins.tasks.affine import physics_of
from shieldbench_plugins.tasks.gymnasium.making import Unshared
from shieldbench_plugins.tasks.mujoco.task import RobotTask

if TYPE_CHECKING:
    from shieldbench_plugins.safety.barriers._limit_faces import LimitFaces

ANTICIPATION = 0.1
STARTS = 4


@stored_as("barrier.limits")
@dataclass(frozen=True)
class StoppingBarrier(Barrier):
    """The least margin of some limits, now and once the robot has stopped.

    Args:
        task: Has the limits.
        limits: Their names.
        stopping: Says where the robot stops.
        ceilings: How high each face can be, (faces,).
    """

    task: RobotTask
    limits: tuple[str, ...]
    stopping: Stopping
    ceilings: Array

    @cached_property
    def _unshared_faces(self) -> Unshared[LimitFaces]:
        return Unshared()

    @property
    def faces(self) -> LimitFaces:
        """One for each pair of shapes, and for each other bound."""
        return self._unshared_faces.get(self._make_faces)

    def _make_faces(self) -> LimitFaces:
        from shieldbench_plugins.safety.barriers._limit_faces import LimitFaces

        return LimitFaces(self.task, self.limits, self.stopping)

    def margin_now(self, x: Array) -> Array:
        """The task's least margin on these limits, (n,), in the states x, (n, state)."""
        columns = [self.task.constraints.index(name) for name in self.limits]
        return np.asarray(self.task.margins(x)[:, columns].min(axis=1))

    def __call__(self, x: Array) -> Array:
        faces = self.faces
        return np.asarray(np.minimum(self.margin_now(x), [faces.values(state).min() for state in x]))


class LimitBarrier(Learner, name="limit_barrier"):
    """A barrier from the limits of a MuJoCo arm or multirotor: each must still hold where the robot would stop."""

    limits: tuple[str, ...] | None = Field(None, min_length=1, description="those to keep; default: all but forces")
    anticipation: PositiveFloat | None = Field(
        None, description="seconds of motion that count on top of the braking distance; default: 0.1, or two steps"
    )
    tilt: float = Field(0.6, gt=0, le=1, description="radians: how far a multirotor may tilt")

    def _names(self, task: RobotTask) -> tuple[str, ...]:
        """No barrier on states can keep a force. If the task limits nothing else, `check` says so."""
        from shieldbench_plugins.tasks.mujoco._gauges import ForceSensorGauge

        on_states = [name for name in task.named_limits if not isinstance(task.gauges[name], ForceSensorGauge)]
        return tuple(self.limits or on_states or task.named_limits)

    def check(self, task: Task) -> None:
        if not isinstance(task, RobotTask):
            return
        from shieldbench_plugins.safety.barriers._limit_faces import require_faces

        robot = task.robot
        if robot.can_fall or not robot.can_be_watched:
            raise Unsupported("barriers are derived for arms and multirotors; use a filter such as shielding")
        if robot.model.na or robot.model.nhistory:
            raise Unsupported(
                "the model has actuators with a state or a delay of their own, which raises the relative degree of "
                "each limit; use a filter that simulates a backup, such as shielding"
            )
        self._stopping(task, {})
        for name in self._names(task):
            if name not in task.named_limits:
                raise Unsupported(f"the task has no limit '{name}'; {choices(name, task.named_limits)}")
            require_faces(task, name)

    def check_belief(self, belief: Model) -> None:
        physics_of(belief)

    def build(self, task: RobotTask, belief: Model, log: Log) -> StoppingBarrier:
        from shieldbench_plugins.safety.barriers._limit_faces import LimitFaces, ceilings_of

        names = self._names(task)
        stopping = self._stopping(task, physics_of(belief))
        ceilings = ceilings_of(task, LimitFaces(task, names, stopping))
        log.note(faces=len(ceilings))
        left_out = [name for name in task.named_limits if name not in names]
        if left_out:
            log.note(limits_left_out=", ".join(left_out))
        return StoppingBarrier(task, names, stopping, ceilings)

    def _stopping(self, task: RobotTask, physics: Physics) -> Stopping:
        from shieldbench_plugins.safety.barriers._braking import stopping_of
        from shieldbench_plugins.safety.barriers._mean_robot import MeanRobot

        starts = task.start(np.random.default_rng(0), STARTS)
        anticipation = self.anticipation or max(ANTICIPATION, 2 * task.dt)
        return stopping_of(MeanRobot(task.robot, physics), starts, anticipation, self.tilt)
