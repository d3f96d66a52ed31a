"""The `mujoco` task."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np
from pydantic import Field, JsonValue, NonNegativeFloat, NonNegativeInt, PositiveInt, model_validator

from shieldbench import Array, File, Task, Unsupported, stored_as
from shieldbench_plugins.tasks.gymnasium.making import Unshared
from shieldbench_plugins.tasks.mujoco.quantities import Limit, Reward, RewardTerm, Thing
from shieldbench_plugins.tasks.mujoco.scenery import Movement, Placement
from shieldbench_plugins.tasks.mujoco.task import UPRIGHT, RobotTask

if TYPE_CHECKING:
    from shieldbench_plugins.tasks.mujoco._gauges import Gauge
    from shieldbench_plugins.tasks.mujoco._robot import Robot


@stored_as("mujoco.file")
class Mjcf(File):
    """A model's file, with all others that MuJoCo reads for it."""

    def parts(self) -> list[Path]:
        return list(self._parts)

    @cached_property
    def _parts(self) -> list[Path]:
        from shieldbench_plugins.tasks.mujoco._files import model_files

        return model_files(self.path)


class Mujoco(RobotTask, name="mujoco"):
    """A Gymnasium MuJoCo id or an MJCF file, with limits on distances, joints, speeds and sensors."""

    id: str | None = Field(None, description="such as Hopper-v5: gives the starts, reward, observation and falls")
    file: Mjcf | None = Field(None, description="an MJCF model; with an id, it replaces that environment's")
    limits: dict[str, Limit] = Field({}, description="by name, such as {speed: forward, max: 2}")
    rewards: Reward | None = Field(None, description="{terms, alive, control_cost}; default: the id's")
    after_crash: float | None = Field(
        None, description="reward of each step after a crash; default: low enough that it does not pay"
    )
    frame_skip: PositiveInt | None = Field(None, description="MuJoCo steps per action; default: the id's, or 5")
    start_noise: NonNegativeFloat | dict[str, NonNegativeFloat] | None = Field(
        None, description="one number, or by joint, such as {all: 0.1, elbow: 0.5}; default: the id's, or 0.01"
    )
    keyframe: str | NonNegativeInt | None = Field(None, description="of the file, to start from: its name or index")
    options: dict[str, JsonValue] = Field({}, description="for gymnasium.make")
    randomize: dict[str, Placement] = Field({}, description="by mocap body, {low, high}: its position in an episode")
    moving: dict[str, Movement] = Field({}, description="by mocap body, {velocity} or {to, period}")

    @model_validator(mode="after")
    def _fits_the_robot(self) -> Self:
        if self.id is None and self.file is None:
            raise ValueError("needs an id, a file or both")
        if self.id is None and self.rewards is None:
            raise ValueError("a file without an id needs rewards, such as {terms: [{speed: forward}]}")
        if self.id is None and self.options:
            raise ValueError("options are for gymnasium.make, so they need an id")
        if self.id is not None and self.keyframe is not None:
            raise ValueError("an id has its own starts, so it takes no keyframe")
        if self.id is not None and (self.randomize or self.moving or isinstance(self.start_noise, dict)):
            raise ValueError("an id has its own starts, so it takes no randomize, moving or start_noise by joint")
        if self.robot.can_fall and UPRIGHT in self.limits:
            raise ValueError(f"{self.id} has a constraint '{UPRIGHT}' already; name yours otherwise")
        if not self.constraints:
            raise ValueError("needs limits, such as {speed: {speed: forward, max: 2}}")
        _ = self.gauges, self._terms  # raise for a name that the robot lacks
        return self

    def load_robot(self) -> Robot:
        path = self.file and str(self.file.path)
        if self.id is None:
            from shieldbench_plugins.tasks.mujoco._file_robot import FileRobot

            noise = 0.01 if self.start_noise is None else self.start_noise
            within_ranges = any(limit.is_joint_ranges for limit in self.limits.values())
            substeps = self.frame_skip or 5
            return FileRobot(str(path), substeps, noise, self.keyframe, self.randomize, self.moving, within_ranges)
        from shieldbench_plugins.tasks.mujoco._ids import from_id

        given = {"xml_file": path, "frame_skip": self.frame_skip, "reset_noise_scale": self.start_noise}
        return from_id(self.id, self.options | {key: value for key, value in given.items() if value is not None})

    @property
    def named_limits(self) -> dict[str, Limit]:
        return self.limits

    def named_modules(self) -> tuple[str, ...]:
        return self.robot.modules

    def check(self, task: Task) -> None:
        if self._problem:
            raise Unsupported(self._problem)

    @cached_property
    def _problem(self) -> str | None:
        return self.start_problem() or self.robot.find_disagreement()

    @property
    def fixed_physics(self) -> dict[str, str]:
        """The factors that other models have and this one lacks, with the reason."""
        return dict(self.robot.factors.fixed)

    @cached_property
    def _unshared_terms(self) -> Unshared[list[tuple[RewardTerm, Gauge]]]:
        return Unshared()

    @property
    def _terms(self) -> list[tuple[RewardTerm, Gauge]]:
        terms = self.rewards.terms if self.rewards else ()
        return self._unshared_terms.get(lambda: [(term, term.gauge(self.robot)) for term in terms])

    @property
    def goal_gauge(self) -> Gauge | None:
        """Measures the first distance that the reward wants small, if there is one."""
        return next((gauge for term, gauge in self._terms if term.is_goal), None)

    @property
    def goal_things(self) -> tuple[Thing, Thing] | None:
        """The ends of that distance."""
        return next((term.distance for term, _ in self._terms if term.is_goal), None)

    def reward(self, x: Array, u: Array, x_next: Array) -> Array:
        if self.rewards is None:
            return super().reward(x, u, x_next)
        earned = sum(term.pay(gauge.after(x, x_next)) for term, gauge in self._terms)
        return np.asarray(earned + self.rewards.alive - self.rewards.control_cost * (u**2).sum(axis=1))

    @cached_property
    def crash_reward(self) -> float:
        if self.after_crash is not None:
            return self.after_crash
        pays_for_not_falling = self.robot.can_fall and self.rewards is None
        return 0.0 if pays_for_not_falling else self._survey.lowest_reward
