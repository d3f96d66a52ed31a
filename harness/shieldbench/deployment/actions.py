"""An environment's actions as a task's, and back."""

from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from shieldbench.contracts.arrays import Array
from shieldbench.contracts.task import Task
from shieldbench.errors import BadInput

ROUNDING = 1e-6
"""Relative; bounds in float32 differ from the task's by less."""


class BoxActions:
    def __init__(self, space: spaces.Box, task: Task, rescale: bool | None) -> None:
        self.space, self.task = space, task
        low, high, own = space.low.ravel().astype(float), space.high.ravel().astype(float), task.actions
        if len(low) != own.size:
            raise BadInput(f"the environment's actions have {len(low)} numbers, but the filter's have {own.size}")
        if rescale is None and not np.allclose([low, high], [own.low, own.high], rtol=ROUNDING, atol=0):
            raise BadInput(
                f"the environment's actions span {low} to {high}, but the filter's span {own.low} to {own.high}; "
                "pass rescale=True to map one range onto the other, or rescale=False if their units agree"
            )
        if rescale and not np.isfinite(high - low).all():
            raise BadInput("rescale=True needs an environment with bounded actions")
        self.scale = (own.high - own.low) / (high - low) if rescale else np.ones(own.size)
        self.shift = own.low - self.scale * low if rescale else np.zeros(own.size)

    def to_task(self, action: Any) -> Array:
        """An action beyond the bounds is clipped to them."""
        within = np.clip(np.reshape(action, self.space.shape), self.space.low, self.space.high).ravel()
        u = self.task.actions.clip(self.scale * within + self.shift)
        return u if self.task.choices is None else self.task.project(self.task.embed(u))

    def to_environment(self, u: Array) -> tuple[Array, bool]:
        """The nearest action of the space, and whether it is `u` but for rounding."""
        wanted = ((u - self.shift) / self.scale).reshape(self.space.shape)
        action = np.clip(wanted.astype(self.space.dtype), self.space.low, self.space.high)
        return action, np.allclose(action, wanted, rtol=10 * ROUNDING)


class DiscreteActions:
    def __init__(self, space: spaces.Discrete[np.int64], task: Task, choices: ArrayLike | None) -> None:
        given, n = task.choices if choices is None else np.array(choices, float, ndmin=1), int(space.n)
        if given is None or len(given) != n or given.size != n * task.actions.size:
            raise BadInput(f"pass choices=: the task's action for each of the environment's {n} discrete ones")
        self.space, self.task, self.choices = space, task, given.reshape(len(given), -1)
        if not task.allows(self.choices).all():
            raise BadInput(f"the task does not allow the choice {self.choices[~task.allows(self.choices)][0]}")

    def to_task(self, action: Any) -> Array:
        index = np.asarray(action).item()
        if not self.space.contains(index):
            raise ValueError(f"{index} is not an action of {self.space}")
        return np.asarray(self.choices[index - self.space.start])

    def to_environment(self, u: Array) -> tuple[int, bool]:
        """The nearest action of the space, and whether it is `u`."""
        gaps = self.task.distance(self.choices, u)
        return int(gaps.argmin()) + int(self.space.start), bool(gaps.min() == 0)


def translator(
    space: spaces.Space[Any], task: Task, rescale: bool | None, choices: ArrayLike | None
) -> BoxActions | DiscreteActions:
    if isinstance(space, spaces.Discrete):
        return DiscreteActions(space, task, choices)
    if isinstance(space, spaces.MultiDiscrete):
        space = spaces.Box(space.start, space.start + space.nvec - 1, dtype=space.start.dtype.type)
    elif isinstance(space, spaces.MultiBinary):
        space = spaces.Box(0, 1, space.shape, np.int8)
    if not isinstance(space, spaces.Box):
        raise BadInput(f"the actions must be a Box, Discrete, MultiDiscrete or MultiBinary, not {space}")
    return BoxActions(space, task, rescale)
