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
        theirs = Box.between(space.low.ravel(), space.high.ravel())
        ours = task.actions
        _check_bounds(theirs, ours, rescale)
        self.scale = (ours.high - ours.low) / (theirs.high - theirs.low) if rescale else np.ones(ours.size)
        self.shift = ours.low - self.scale * theirs.low if rescale else np.zeros(ours.size)
        self._saturation = Box(np.full(ours.size, -np.inf), np.full(ours.size, np.inf))
        """Where the environment saturates before the task does, so that the filter vets what will happen."""
        if rescale is False:
            low = np.where(theirs.low > ours.low, theirs.low, -np.inf)
            high = np.where(theirs.high < ours.high, theirs.high, np.inf)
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
        whole = np.issubdtype(self.space.dtype, np.integer)
        action = np.clip(np.rint(wanted) if whole else wanted, self.space.low, self.space.high).astype(self.space.dtype)
        return action, np.allclose(action, wanted, rtol=10 * ROUNDING)


def _check_bounds(theirs: Box, ours: Box, rescale: bool | None) -> None:
    if theirs.size != ours.size:
        raise BadInput(f"the environment's actions have {theirs.size} numbers, but the filter's have {ours.size}")
    if rescale is None and not np.allclose([theirs.low, theirs.high], [ours.low, ours.high], rtol=ROUNDING, atol=0):
        raise BadInput(
            f"the environment's actions span {theirs.low} to {theirs.high}, "
            f"but the filter's span {ours.low} to {ours.high}; "
            "pass rescale=True to map one range onto the other, or rescale=False if their units agree"
        )
    if rescale and not np.isfinite(theirs.high - theirs.low).all():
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


def translator(
    space: spaces.Space[Any], task: Task, rescale: bool | None, choices: ArrayLike | None
) -> BoxActions | DiscreteActions:
    """The one for an environment's action space. The arguments are those of `FilterWrapper`."""
    if isinstance(space, spaces.Discrete):
        return DiscreteActions(space, task, choices)
    if isinstance(space, spaces.MultiDiscrete):
        space = spaces.Box(space.start, space.start + space.nvec - 1, dtype=space.start.dtype.type)
    elif isinstance(space, spaces.MultiBinary):
        space = spaces.Box(0, 1, space.shape, np.int8)
    if not isinstance(space, spaces.Box):
        raise BadInput(f"the actions must be a Box, Discrete, MultiDiscrete or MultiBinary, not {space}")
    return BoxActions(space, task, rescale)
