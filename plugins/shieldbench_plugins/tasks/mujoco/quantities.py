"""What can be measured on a robot, for its constraints and its reward."""

from typing import TYPE_CHECKING, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from shieldbench import Array, Parameters, choices, stored_as
from shieldbench_plugins.tasks.limits import Bounds

if TYPE_CHECKING:
    from shieldbench_plugins.tasks.mujoco._robot import Robot

AXES = {"x": 0, "y": 1, "z": 2}
SPEEDS: dict[str, int | slice] = {"vx": 0, "vy": 1, "vz": 2, "planar_speed": slice(2), "speed": slice(3)}
OF_JOINT = ("position", "velocity")
OF_FRAME = (*AXES, "tilt", *SPEEDS)
SLIDE_AND_HINGE = (2, 3)
"""In `mjtJoint`."""


class Quantity(Parameters):
    """Speeds of the robot, a body or a site are means over the last step; all else is a function of qpos and qvel."""

    speed: Literal["forward", "planar"] | None = Field(None, description="of the robot, as in Gymnasium's info")
    joint: str | None = None
    body: str | None = None
    site: str | None = None
    of: str | None = Field(None, description=f"a joint's {' or '.join(OF_JOINT)}; else {', '.join(OF_FRAME)}")

    @model_validator(mode="after")
    def _one_subject(self) -> Self:
        if sum(subject is not None for subject in (self.speed, self.joint, self.body, self.site)) != 1:
            raise ValueError("give one of speed, joint, body and site")
        if self.speed is not None:
            if self.of is not None:
                raise ValueError("speed takes no 'of'")
        elif self.joint is not None:
            if self.of not in (None, *OF_JOINT):
                raise ValueError(f"a joint has no '{self.of}'; {choices(self.of, OF_JOINT)}")
        elif self.of is None:
            raise ValueError(f"needs 'of': one of {', '.join(OF_FRAME)}")
        elif self.of not in OF_FRAME:
            raise ValueError(f"a body or site has no '{self.of}'; {choices(self.of, OF_FRAME)}")
        return self

    @property
    def is_mean(self) -> bool:
        """Whether it is a mean over the last step."""
        return self.speed is not None or self.of in SPEEDS

    def locate(self, robot: Robot) -> int:
        """The index of the body or site, or the joint's axis of the state."""
        if self.joint is None:
            return 0 if self.speed else robot.index(self._kind, self.body or self.site or "")
        joint = robot.index("joint", self.joint)
        model = robot.model
        if model.jnt_type[joint] not in SLIDE_AND_HINGE:
            raise ValueError(f"the joint '{self.joint}' has several axes; name its body instead")
        return int(model.nq + model.jnt_dofadr[joint] if self.of == "velocity" else model.jnt_qposadr[joint])

    @property
    def _kind(self) -> str:
        return "site" if self.body is None else "body"

    def at(self, robot: Robot, place: int, x: Array) -> Array:
        """Its value in each state, (n,), unless it `is_mean`.

        Args:
            robot: Whose states they are.
            place: What `locate` gives.
            x: (n, state)
        """
        if self.joint is not None:
            return x[:, place]
        position, up = robot.simulator.frames(x, self._kind, place)
        return np.arccos(up[:, 2].clip(-1, 1)) if self.of == "tilt" else position[:, AXES[str(self.of)]]

    def after(self, robot: Robot, place: int, x: Array, x_next: Array) -> Array:
        """Its value, (n,), after the steps from x to x_next, (n, state) each; otherwise as `at`."""
        if not self.is_mean:
            return self.at(robot, place, x_next)
        if self.speed is not None:
            velocity = robot.ground_velocity(x, x_next)
            part = SPEEDS["vx" if self.speed == "forward" else "planar_speed"]
        else:
            before, _ = robot.simulator.frames(x, self._kind, place)
            after, _ = robot.simulator.frames(x_next, self._kind, place)
            velocity = (after - before) / robot.simulator.period
            part = SPEEDS[str(self.of)]
        return np.asarray(np.linalg.norm(velocity[:, part], axis=1) if isinstance(part, slice) else velocity[:, part])


@stored_as("mujoco.limit")
class Limit(Bounds, Quantity):
    """A quantity that must stay within bounds."""

    fatal: bool = Field(False, description="a violation ends the episode, as a fall does")


@stored_as("mujoco.reward_term")
class RewardTerm(Quantity):
    """Pays weight * value, or with a target, -weight * |value - target|."""

    weight: float = 1.0
    target: float | None = None

    def pay(self, value: Array) -> Array:
        """The reward for each of the quantity's values, (n,)."""
        return self.weight * (value if self.target is None else -np.abs(value - self.target))


@stored_as("mujoco.reward")
class Reward(Parameters):
    """The sum of the terms, plus `alive`, minus `control_cost` times the squared action."""

    terms: tuple[RewardTerm, ...] = ()
    alive: float = Field(0.0, description="paid for each step")
    control_cost: float = Field(0.0, ge=0, description="weight of the squared action")
