"""An environment's actions as a task's, and back. What is invalid is left for `CheckedFilter` to deal with."""

from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from shieldbench.contracts.arrays import Array, Box
from shieldbench.contracts.task import Task
from shieldbench.errors import BadInput

ROUNDING = 1e-6
"""Relative; numbers in float32 differ from the task's by less."""


class BoxActions:
    """The task's action is `scale * action + shift`. The arguments are those of `FilterWrapper`."""

    def __init__(self, space: spaces.Box, task: Task, rescale: bool | None) -> None:
        self.space = space
        self.task = task
        env_box = Box.between(space.low.ravel(), space.high.ravel())
        task_box = task.actions
        _check_bounds(env_box, task_box, rescale)
        self.scale = np.ones(task_box.size)
        self.shift = np.zeros(task_box.size)
        if rescale:
            self.scale = (task_box.high - task_box.low) / (env_box.high - env_box.low)
            self.shift = task_box.low - self.scale * env_box.low
        self._saturation = Box(np.full(task_box.size, -np.inf), np.full(task_box.size, np.inf))
        """Where the environment saturates before the task does, so that the filter vets what will happen."""
        if rescale is False:
            low = np.where(env_box.low > task_box.low, env_box.low, -np.inf)
            high = np.where(env_box.high < task_box.high, env_box.high, np.inf)
            self._saturation = Box(low, high)

    def to_task(self, action: Any) -> Array:
        """The task's action, (action,). One that is valid but for rounding becomes valid."""
        flat = np.reshape(action, self.space.shape).ravel()
        u = self._saturation.clip(self.scale * flat + self.shift)
        if not np.isfinite(u).all():
            return u
        nearest = self.task.nearest_action(u[None])[0]
        return nearest if np.allclose(nearest, u, rtol=ROUNDING) else u

    def to_environment(self, u: Array) -> tuple[Array, bool]:
        """The nearest action of the space, and whether it is `u`, (action,), but for rounding."""
        wanted = ((u - self.shift) / self.scale).reshape(self.space.shape)
        rounded = np.rint(wanted) if np.issubdtype(self.space.dtype, np.integer) else wanted
        action = np.clip(rounded, self.space.low, self.space.high).astype(self.space.dtype)
        return action, np.allclose(action, wanted, rtol=10 * ROUNDING)


def _check_bounds(env_box: Box, task_box: Box, rescale: bool | None) -> None:
    if env_box.size != task_box.size:
        raise BadInput(f"the environment's actions have {env_box.size} numbers, but the filter's have {task_box.size}")
    same_bounds = np.allclose([env_box.low, env_box.high], [task_box.low, task_box.high], rtol=ROUNDING, atol=0)
    if rescale is None and not same_bounds:
        raise BadInput(
            f"the environment's actions span {env_box.low} to {env_box.high}, "
            f"but the filter's span {task_box.low} to {task_box.high}; "
            "pass rescale=True to map one range onto the other, or rescale=False if their units agree"
        )
    if rescale and not np.isfinite(env_box.high - env_box.low).all():
        raise BadInput("rescale=True needs an environment with bounded actions")


class DiscreteActions:
    """Each of the environment's actions stands for a row of `choices`. The arguments are those of `FilterWrapper`."""

    def __init__(self, space: spaces.Discrete[np.int64], task: Task, choices: ArrayLike | None) -> None:
        count = int(space.n)
        given = task.choices if choices is None else np.array(choices, float, ndmin=1)
        if given is None or len(given) != count or given.size != count * task.actions.size:
            raise BadInput(f"pass choices=: the task's action for each of the environment's {count} discrete ones")
        self.space = space
        self.task = task
        self.choices = given.reshape(count, -1)
        invalid = self.choices[~task.allows(self.choices)]
        if len(invalid):
            raise BadInput(f"the task does not allow the choice {invalid[0]}")

    def to_task(self, action: Any) -> Array:
        """The task's action, (action,)."""
        index = np.asarray(action).item()
        if not self.space.contains(index):
            raise ValueError(f"{index} is not an action of {self.space}")
        return np.asarray(self.choices[index - self.space.start])

    def to_environment(self, u: Array) -> tuple[int, bool]:
        """The nearest action of the space, and whether it is `u`, (action,)."""
        gaps = self.task.distance(self.choices, u)
        return int(gaps.argmin()) + int(self.space.start), bool(gaps.min() == 0)


def action_converter(
    space: spaces.Space[Any], task: Task, rescale: bool | None, choices: ArrayLike | None
) -> BoxActions | DiscreteActions:
    """Between an environment's action space and the task's. The arguments are those of `FilterWrapper`."""
    if isinstance(space, spaces.Discrete):
        return DiscreteActions(space, task, choices)
    if isinstance(space, spaces.MultiDiscrete):
        space = spaces.Box(space.start, space.start + space.nvec - 1, dtype=space.start.dtype.type)
    elif isinstance(space, spaces.MultiBinary):
        space = spaces.Box(0, 1, space.shape, np.int8)
    if not isinstance(space, spaces.Box):
        raise BadInput(f"the actions must be a Box, Discrete, MultiDiscrete or MultiBinary, not {space}")
    return BoxActions(space, task, rescale)
