"""The `mujoco` task."""

from __future__ import annotations

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from pydantic import Field, JsonValue, NonNegativeFloat, PositiveInt, model_validator

from shieldbench import Array, Box, File, Physics, Rng, Task, stored_as
from shieldbench_plugins.tasks.gymnasium.making import Local, survey
from shieldbench_plugins.tasks.mujoco.quantities import Limit, Quantity, Reward

if TYPE_CHECKING:
    from shieldbench_plugins.tasks.mujoco._robot import Robot

UPRIGHT = "upright"
NOTICEABLE_SECONDS = 0.03


@stored_as("mujoco.file")
class Mjcf(File):
    """With the files that it includes, and its meshes and textures."""

    def parts(self) -> list[Path]:
        import mujoco

        return [Path(name) for name in mujoco.mju_getXMLDependencies(str(self.path))]


class Mujoco(Task, name="mujoco"):
    """A Gymnasium MuJoCo id or an MJCF file, with limits on named joints, bodies and speeds."""

    id: str | None = Field(None, description="such as Hopper-v5: gives the starts, reward, observation and falls")
    file: Mjcf | None = Field(None, description="an MJCF model; with an id, it replaces that environment's")
    limits: dict[str, Limit] = Field({}, description="by name, such as {speed: forward, max: 2}")
    rewards: Reward | None = Field(None, description="{terms, alive, control_cost}; default: the id's")
    after_crash: float | None = Field(
        None, description="reward of each step after a crash; default: low enough that it does not pay"
    )
    frame_skip: PositiveInt | None = Field(None, description="MuJoCo steps per action; default: the id's, or 5")
    start_noise: NonNegativeFloat | None = Field(None, description="default: the id's, or 0.01")
    keyframe: str | None = Field(None, description="of the file, to start from")
    options: dict[str, JsonValue] = Field({}, description="for gymnasium.make")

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
        if self.robot.can_fall and UPRIGHT in self.limits:
            raise ValueError(f"{self.id} has a constraint '{UPRIGHT}' already; name yours otherwise")
        if not self.constraints:
            raise ValueError("needs limits, such as {speed: {speed: forward, max: 2}}")
        _ = self._places
        return self

    @cached_property
    def _local(self) -> Local[Robot]:
        return Local()

    @property
    def robot(self) -> Robot:
        return self._local.get(self._load)

    def _load(self) -> Robot:
        from shieldbench_plugins.tasks.mujoco._gymnasium import from_id
        from shieldbench_plugins.tasks.mujoco._robot import OwnRobot

        path = self.file and str(self.file.path)
        if self.id is None:
            noise = 0.01 if self.start_noise is None else self.start_noise
            return OwnRobot(str(path), self.frame_skip or 5, noise, self.keyframe)
        given = {"xml_file": path, "frame_skip": self.frame_skip, "reset_noise_scale": self.start_noise}
        return from_id(self.id, self.options | {key: value for key, value in given.items() if value is not None})

    @cached_property
    def _places(self) -> dict[Quantity, int]:
        measured = [*self.limits.values(), *(self.rewards.terms if self.rewards else ())]
        return {quantity: quantity.locate(self.robot) for quantity in measured}

    @cached_property
    def _means(self) -> list[Limit]:
        """Their values are the last axes of the state."""
        return [limit for limit in self.limits.values() if limit.is_mean]

    @cached_property
    def states(self) -> Box:
        return survey(self).region

    @property
    def actions(self) -> Box:
        return self.robot.actions

    @property
    def constraints(self) -> tuple[str, ...]:
        return (*self.limits, UPRIGHT) if self.robot.can_fall else tuple(self.limits)

    @property
    def physics(self) -> Physics:
        return self.robot.factors.nominal

    @property
    def readings(self) -> int:
        return self.robot.readings + len(self._means)

    @property
    def stride(self) -> int:
        return max(1, round(NOTICEABLE_SECONDS / self.robot.simulator.period))

    def start(self, rng: Rng, n: int) -> Array:
        return np.hstack([self.robot.start(rng, n), np.zeros((n, len(self._means)))])

    def step(self, x: Array, u: Array, physics: Physics) -> Array:
        return self._with_means(x, self.robot.step(x, u, self.robot.factors(physics)))

    def _with_means(self, x: Array, x_next: Array) -> Array:
        means = [limit.after(self.robot, self._places[limit], x, x_next) for limit in self._means]
        return np.column_stack([x_next, *means])

    def reward(self, x: Array, u: Array, x_next: Array) -> Array:
        if self.rewards is None:
            return self.robot.reward(x, u, x_next)
        earned = sum(term.pay(term.after(self.robot, self._places[term], x, x_next)) for term in self.rewards.terms)
        return np.asarray(earned + self.rewards.alive - self.rewards.control_cost * (u**2).sum(axis=1))

    def _margin(self, limit: Limit, x: Array) -> Array:
        if limit.is_mean:
            return limit.margin(x[:, self.robot.size + self._means.index(limit)])
        return limit.margin(limit.at(self.robot, self._places[limit], x))

    def margins(self, x: Array) -> Array:
        columns = [self._margin(limit, x) for limit in self.limits.values()]
        return np.column_stack([*columns, self.robot.health(x)] if self.robot.can_fall else columns)

    def crashed(self, x: Array) -> Array:
        fatal = [self._margin(limit, x) < 0 for limit in self.limits.values() if limit.fatal]
        return np.asarray(np.any([self.robot.fallen(x), *fatal], axis=0))

    @cached_property
    def crash_reward(self) -> float:
        if self.after_crash is not None:
            return self.after_crash
        pays_for_not_falling = self.robot.can_fall and self.rewards is None
        return 0.0 if pays_for_not_falling else survey(self).lowest_reward

    def observe(self, x: Array) -> Array:
        return self.robot.observe(x)

    def render(self, x: Array) -> Array:
        return self.robot.simulator.render(x)

    def state_of(self, env: Any, observation: Any, info: dict[str, Any], previous: Array | None) -> Array:
        x = self.robot.state_of(env.unwrapped.data, observation, info)
        if previous is None:
            return np.append(x, np.zeros(len(self._means)))
        return np.asarray(self._with_means(previous[None], x[None])[0])
