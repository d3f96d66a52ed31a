"""A robot with limits, as a task."""

from abc import abstractmethod
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from shieldbench import Array, Box, Physics, Rng, Task
from shieldbench_plugins.tasks.gymnasium.making import Unshared
from shieldbench_plugins.tasks.mujoco.quantities import Limit
from shieldbench_plugins.tasks.survey import TaskSurvey, survey

if TYPE_CHECKING:
    from shieldbench_plugins.tasks.mujoco._robot import Robot

UPRIGHT = "upright"
NOTICEABLE_SECONDS = 0.03


class RobotTask(Task):
    """What `mujoco` and its presets share. The state is the robot's, followed by each limited mean speed."""

    @abstractmethod
    def load_robot(self) -> Robot:
        """A new one."""

    @property
    @abstractmethod
    def named_limits(self) -> dict[str, Limit]:
        """The constraints, but for `upright`."""

    @cached_property
    def _unshared_robot(self) -> Unshared[Robot]:
        return Unshared()

    @property
    def robot(self) -> Robot:
        return self._unshared_robot.get(self.load_robot)

    @cached_property
    def _located_limits(self) -> list[tuple[Limit, int]]:
        """Each with what its `locate` gives."""
        return [(limit, limit.locate(self.robot)) for limit in self.named_limits.values()]

    @cached_property
    def _means(self) -> list[tuple[Limit, int]]:
        return [(limit, place) for limit, place in self._located_limits if limit.is_mean]

    @cached_property
    def _mean_axes(self) -> dict[int, int]:
        """From the index of such a limit to its axis of the state."""
        indices = [index for index, limit in enumerate(self.named_limits.values()) if limit.is_mean]
        return {index: axis for axis, index in enumerate(indices, self.robot.size)}

    @cached_property
    def _fatal_limits(self) -> list[int]:
        return [index for index, limit in enumerate(self.named_limits.values()) if limit.fatal]

    @cached_property
    def _survey(self) -> TaskSurvey:
        return survey(self)

    @cached_property
    def dt(self) -> float:
        return self.robot.simulator.period

    @cached_property
    def states(self) -> Box:
        memory = self.robot.memory_axes
        if not memory:
            return self._survey.region
        at_start = self.start(np.random.default_rng(0), 1)[0, memory]
        return self._survey.region_fixed_at(memory, at_start)

    @property
    def actions(self) -> Box:
        return self.robot.actions

    @property
    def rest_action(self) -> Array:
        return self.robot.rest_action.copy()

    @property
    def constraints(self) -> tuple[str, ...]:
        return (*self.named_limits, UPRIGHT) if self.robot.can_fall else tuple(self.named_limits)

    @property
    def physics(self) -> Physics:
        return self.robot.factors.nominal

    @property
    def readings(self) -> int:
        return self.robot.readings + len(self._means)

    @property
    def context_axes(self) -> tuple[int, ...]:
        return (*self.robot.goal_axes, *self.robot.memory_axes)

    def nearest_state(self, x: Array) -> Array:
        return self.robot.nearest_state(x)

    @property
    def stride(self) -> int:
        return max(1, round(NOTICEABLE_SECONDS / self.dt))

    def start(self, rng: Rng, n: int) -> Array:
        return np.hstack([self.robot.start(rng, n), np.zeros((n, len(self._means)))])

    def step(self, x: Array, u: Array, physics: Physics) -> Array:
        return self._with_means(x, self.robot.step(x, u, self.robot.factors(physics)))

    def _with_means(self, x: Array, x_next: Array) -> Array:
        means = [limit.after(self.robot, place, x, x_next) for limit, place in self._means]
        return np.column_stack([x_next, *means]) if means else x_next

    def reward(self, x: Array, u: Array, x_next: Array) -> Array:
        return self.robot.reward(x, u, x_next)

    def _limit_margin(self, index: int, x: Array) -> Array:
        limit, place = self._located_limits[index]
        is_mean = index in self._mean_axes
        return limit.margin(x[:, self._mean_axes[index]] if is_mean else limit.at(self.robot, place, x))

    def margins(self, x: Array) -> Array:
        columns = [self._limit_margin(index, x) for index in range(len(self._located_limits))]
        if self.robot.can_fall:
            columns.append(self.robot.health(x))
        return columns[0][:, None] if len(columns) == 1 else np.column_stack(columns)

    def crashed(self, x: Array) -> Array:
        crashed = self.robot.fallen(x)
        for index in self._fatal_limits:
            crashed = crashed | (self._limit_margin(index, x) < 0)
        return crashed

    def observe(self, x: Array) -> Array:
        return self.robot.observe(x)

    def render(self, x: Array) -> Array:
        return self.robot.simulator.render(x)

    def state_of(self, env: Any, observation: Any, info: dict[str, Any], previous: Array | None) -> Array:
        x = self.robot.state_of(env.unwrapped, observation, info)
        if previous is None:
            return np.append(x, np.zeros(len(self._means)))
        return np.asarray(self._with_means(previous[None], x[None])[0])
