"""What can be measured on a robot, for its constraints and its reward."""

from typing import TYPE_CHECKING, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from shieldbench import Array, Function, Parameters, choices, stored_as
from shieldbench_plugins.tasks.limits import Bounds

if TYPE_CHECKING:
    from shieldbench_plugins.tasks.mujoco._gauges import Gauge
    from shieldbench_plugins.tasks.mujoco._robot import Robot

AXES = {"x": 0, "y": 1, "z": 2}
SPEEDS: dict[str, int | slice] = {"vx": 0, "vy": 1, "vz": 2, "planar_speed": slice(2), "speed": slice(3)}
OF_JOINT = ("position", "velocity")
OF_FRAME = (*AXES, "tilt", *SPEEDS)
SUBJECTS = ("speed", "joint", "body", "site", "distance", "sensor", "function")
ALL = "all"

Thing = str | tuple[str, ...]
"""The name of a geom, a site or a body, or several of them."""


class Quantity(Parameters):
    """One number. Speeds of the robot, a body or a site are means over the last step."""

    speed: Literal["forward", "planar"] | None = Field(None, description="of the robot, as in Gymnasium's info")
    joint: str | None = None
    body: str | None = None
    site: str | None = None
    of: str | None = Field(None, description=f"a joint's {' or '.join(OF_JOINT)}; else {', '.join(OF_FRAME)}")
    distance: tuple[Thing, Thing] | None = Field(None, description="least and signed, between geoms, sites or bodies")
    ignore: tuple[tuple[Thing, Thing], ...] = Field((), description="pairs that do not count in the distance")
    sensor: str | None = Field(None, description="of the file; a vector's length, unless 'of' is x, y or z")
    function: Function | None = Field(None, description="file.py:name, from MuJoCo's (model, data) to a number")

    @model_validator(mode="after")
    def _one_subject(self) -> Self:
        given = [subject for subject in SUBJECTS if getattr(self, subject) is not None]
        if len(given) != 1:
            raise ValueError(f"give one of {', '.join(SUBJECTS[:-1])} and {SUBJECTS[-1]}")
        if self.ignore and self.distance is None:
            raise ValueError("only a distance takes 'ignore'")
        if self.joint is not None:
            if self.of not in (None, *OF_JOINT):
                raise ValueError(f"a joint has no '{self.of}'; {choices(self.of, OF_JOINT)}")
        elif self.sensor is not None:
            if self.of not in (None, *AXES):
                raise ValueError(f"a sensor has no '{self.of}'; {choices(self.of, AXES)}")
        elif self.body is None and self.site is None:
            if self.of is not None:
                raise ValueError(f"{given[0]} takes no 'of'")
        elif self.of is None:
            raise ValueError(f"needs 'of': one of {', '.join(OF_FRAME)}")
        elif self.of not in OF_FRAME:
            raise ValueError(f"a body or site has no '{self.of}'; {choices(self.of, OF_FRAME)}")
        return self

    @property
    def is_mean(self) -> bool:
        """Whether it is a mean over the last step."""
        return self.speed is not None or self.of in SPEEDS

    def gauge(self, robot: Robot) -> Gauge:
        """What measures it on this robot. Raises ValueError for a name that the robot lacks."""
        from shieldbench_plugins.tasks.mujoco import _distances, _gauges

        if self.distance is not None:
            return _distances.DistanceGauge(robot, self.distance, self.ignore)
        if self.sensor is not None:
            return _gauges.sensor_gauge(robot, self.sensor, self.of)
        if self.function is not None:
            return _gauges.FunctionGauge(robot, self.function)
        if self.joint is not None:
            return _gauges.JointGauge(robot, self.joint, self.of)
        if self.speed is not None:
            return _gauges.MeanSpeedGauge(robot, None, "vx" if self.speed == "forward" else "planar_speed")
        kind = "site" if self.body is None else "body"
        frame = _gauges.FrameGauge(robot, kind, self.body or self.site or "", str(self.of))
        return _gauges.MeanSpeedGauge(robot, frame, str(self.of)) if self.is_mean else frame


@stored_as("mujoco.limit")
class Limit(Bounds, Quantity):
    """A quantity that must stay within bounds. `joint: all` takes them from the file."""

    fatal: bool = Field(False, description="a violation ends the episode, as a fall does")

    @property
    def is_joint_ranges(self) -> bool:
        """Whether it keeps every joint within its range."""
        return self.joint == ALL and self.of != "velocity"

    def needs_a_bound(self) -> bool:
        return not self.is_joint_ranges

    @model_validator(mode="after")
    def _ranges_are_the_files(self) -> Self:
        if self.is_joint_ranges and (self.min, self.max) != (None, None):
            raise ValueError("joint: all takes the file's ranges; name one joint to give it min or max")
        return self

    def gauge(self, robot: Robot) -> Gauge:
        from shieldbench_plugins.tasks.mujoco._gauges import AllJointsGauge

        gauge = AllJointsGauge(robot, self.of, self) if self.joint == ALL else super().gauge(robot)
        if gauge.records and not robot.can_be_watched:
            raise ValueError("an id from another package hides what happens within a step; give its file alone")
        return gauge


@stored_as("mujoco.reward_term")
class RewardTerm(Quantity):
    """Pays weight * value, or with a target, -weight * |value - target|."""

    weight: float = 1.0
    target: float | None = None

    @property
    def is_goal(self) -> bool:
        """Whether it pays for bringing two things together."""
        return self.distance is not None and bool(self.pay(np.zeros(1)) > self.pay(np.ones(1))) and not self.target

    def gauge(self, robot: Robot) -> Gauge:
        from shieldbench_plugins.tasks.mujoco._gauges import ForceSensorGauge

        gauge = super().gauge(robot)
        if isinstance(gauge, ForceSensorGauge):
            raise ValueError(f"the sensor '{self.sensor}' depends on forces, so it can be a limit but not a reward")
        return gauge

    def pay(self, value: Array) -> Array:
        """The reward for each of the quantity's values, (n,)."""
        return self.weight * (value if self.target is None else -np.abs(value - self.target))


@stored_as("mujoco.reward")
class Reward(Parameters):
    """The sum of the terms, plus `alive`, minus `control_cost` times the squared action."""

    terms: tuple[RewardTerm, ...] = ()
    alive: float = Field(0.0, description="paid for each step")
    control_cost: float = Field(0.0, ge=0, description="weight of the squared action")
