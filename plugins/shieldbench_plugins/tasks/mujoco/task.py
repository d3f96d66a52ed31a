"""A robot with limits, as a task."""

from abc import abstractmethod
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from shieldbench import Array, Box, Physics, Rng, Task, Unsupported
from shieldbench_plugins.tasks.gymnasium.making import Unshared
from shieldbench_plugins.tasks.mujoco.quantities import Limit
from shieldbench_plugins.tasks.survey import TaskSurvey, survey

if TYPE_CHECKING:
    from mujoco import MjData

    from shieldbench_plugins.tasks.mujoco._gauges import Gauge
    from shieldbench_plugins.tasks.mujoco._robot import Robot

UPRIGHT = "upright"
NOTICEABLE_SECONDS = 0.03
DRAWS_OF_A_START = 200


class RobotTask(Task):
    """What `mujoco` and its presets share. The state is the robot's, followed by its limits' readings."""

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
    def _unshared_gauges(self) -> Unshared[dict[str, Gauge]]:
        return Unshared()

    @property
    def gauges(self) -> dict[str, Gauge]:
        """What measures each of the `named_limits`."""
        return self._unshared_gauges.get(self._make_gauges)

    def _make_gauges(self) -> dict[str, Gauge]:
        return {name: limit.gauge(self.robot) for name, limit in self.named_limits.items()}

    @cached_property
    def _reading_axes(self) -> dict[str, int]:
        """From the name of a limit that has a reading to its axis of the state."""
        names = [name for name, gauge in self.gauges.items() if gauge.has_reading]
        return {name: axis for axis, name in enumerate(names, self.robot.size)}

    @cached_property
    def _records(self) -> list[str]:
        return sorted({name for gauge in self.gauges.values() for name in gauge.records})

    @cached_property
    def _fatal_limits(self) -> list[str]:
        return [name for name, limit in self.named_limits.items() if limit.fatal]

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
        region = self._survey.region_fixed_at(memory, at_start)
        bounds = np.array([region.low, region.high])
        bounds[:, self.robot.scenery.axes] = self.robot.scenery.bounds()
        return Box(*bounds)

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
        return self.robot.readings + len(self._reading_axes)

    @property
    def context_axes(self) -> tuple[int, ...]:
        return (*self.robot.goal_axes, *self.robot.memory_axes)

    def nearest_state(self, x: Array) -> Array:
        return self.robot.nearest_state(x)

    @property
    def stride(self) -> int:
        return max(1, round(NOTICEABLE_SECONDS / self.dt))

    def start(self, rng: Rng, n: int) -> Array:
        """A start that collides or leaves a joint's range is drawn again."""
        x = self.robot.start(rng, n)
        for _ in range(DRAWS_OF_A_START):
            rows = self._impossible(x).any(axis=1)
            if not rows.any():
                return np.column_stack([x, *(self.gauges[name].first_reading(x) for name in self._reading_axes)])
            x[rows] = self.robot.start(rng, int(rows.sum()))
        raise Unsupported(self.start_problem())

    @cached_property
    def _limits_on_starts(self) -> list[str]:
        return [name for name, limit in self.named_limits.items() if limit.distance or limit.is_joint_ranges]

    def _impossible(self, x: Array) -> Array:
        """Which of the `_limits_on_starts` each state violates, (n, limits)."""
        margins = [self.gauges[name].margin(self.named_limits[name], x) for name in self._limits_on_starts]
        return np.reshape(margins, (len(margins), len(x))).T < 0

    def start_problem(self) -> str | None:
        """What is wrong with the starts, if more than three in four have to be drawn again."""
        if not self._limits_on_starts:
            return None
        x = self.robot.start(np.random.default_rng(0), DRAWS_OF_A_START)
        impossible = self._impossible(x)
        share = impossible.any(axis=1).mean()
        if share <= 0.75:
            return None
        column = impossible.sum(axis=0).argmax()
        name = self._limits_on_starts[column]
        culprit = self.gauges[name].culprit(x[impossible[:, column].argmax()])
        return (
            f"{share:.0%} of the starts violate a limit, mostly '{name}': {culprit}; "
            "change the keyframe or the scene, or leave that part out of the limit"
        )

    def step(self, x: Array, u: Array, physics: Physics) -> Array:
        fields = self.robot.factors(physics)
        if not len(x):
            return x.copy()
        motion = self.robot.watch(x, u, fields, self._records) if self._records else self.robot.move(x, u, fields)
        readings = [self.gauges[name].reading(self.named_limits[name], motion) for name in self._reading_axes]
        return np.column_stack([motion.x_next, *readings]) if readings else motion.x_next

    def reward(self, x: Array, u: Array, x_next: Array) -> Array:
        return self.robot.reward(x, u, x_next)

    def _limit_margin(self, name: str, x: Array) -> Array:
        limit = self.named_limits[name]
        gauge = self.gauges[name]
        if gauge.has_reading:
            return gauge.margin_with(limit, x, x[:, self._reading_axes[name]])
        return gauge.margin(limit, x)

    def margins(self, x: Array) -> Array:
        columns = [self._limit_margin(name, x) for name in self.named_limits]
        if self.robot.can_fall:
            columns.append(self.robot.health(x))
        return columns[0][:, None] if len(columns) == 1 else np.column_stack(columns)

    def crashed(self, x: Array) -> Array:
        crashed = self.robot.fallen(x)
        for name in self._fatal_limits:
            crashed = crashed | (self._limit_margin(name, x) < 0)
        return crashed

    def observe(self, x: Array) -> Array:
        return self.robot.observe(x)

    def render(self, x: Array) -> Array:
        return self.robot.simulator.render(x)

    def state_of(self, env: Any, observation: Any, info: dict[str, Any], previous: Array | None) -> Array:
        inner = env.unwrapped
        return self._completed(self.robot.state_of(inner, observation, info), inner.data, previous)

    def state_from(self, data: MjData, previous: Array | None = None) -> Array:
        """The state, (state,), of your own simulation of the task's `file`. With an `id`, use `state_of`.

        Args:
            data: That simulation.
            previous: The state one control step ago, which gives mean speeds and the velocities of moving bodies.
        """
        return self._completed(self.robot.simulator.read(data), data, previous)

    def _completed(self, known: Array, data: MjData, previous: Array | None) -> Array:
        """A whole state from its first axes, with what only a comparison with the previous one gives."""
        robot = self.robot
        x = np.zeros(robot.size + len(self._reading_axes))
        x[: len(known)] = known
        if len(robot.scenery.moving_mocap):
            x[robot.scenery.velocity_axes] = robot.scenery.velocities_since(previous, x, self.dt)
        gauges = self.gauges
        for name, axis in self._reading_axes.items():
            x[axis] = gauges[name].live_reading(data, previous, x)
        return x
