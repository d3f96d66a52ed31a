"""An environment's action space, as rows of numbers."""

from typing import Any

import numpy as np
from gymnasium import spaces

from shieldbench import Array, Box

MOST_CHOICES = 1024


class FlatActions:
    """Has the `bounds` and `choices` of a task's actions, and converts one for the environment.

    Args:
        space: Discrete, MultiDiscrete or a bounded Box of floats.
    """

    def __init__(self, space: spaces.Space[Any]) -> None:
        self.space = space
        self.choices: Array | None = None
        if isinstance(space, spaces.Box) and space.is_bounded() and np.issubdtype(space.dtype, np.floating):
            self.bounds = Box.between(space.low.ravel(), space.high.ravel())
            return
        if not isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
            raise ValueError(f"actions must be Discrete, MultiDiscrete or a bounded Box of floats, not {space}")
        counts = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec).astype(int)
        if counts.prod(dtype=float) > MOST_CHOICES:
            raise ValueError(f"{space} has more than {MOST_CHOICES} actions")
        first = np.ravel(space.start)
        self.bounds = Box.between(first, first + counts - 1)
        self.choices = np.array(list(np.ndindex(*counts))) + self.bounds.low
        self._one_hot_axes = np.arange(len(counts)).repeat(counts)
        self._one_hot_values = np.concatenate([np.unique(column) for column in self.choices.T])

    def embed(self, u: Array) -> Array:
        """As `Task.embed`. Discrete actions have no order, so any two values lie 1 apart."""
        if self.choices is None:
            return u
        return np.asarray((u[..., self._one_hot_axes] == self._one_hot_values) / np.sqrt(2))

    def to_environment(self, u: Array) -> Any:
        """One action, (action,), in the type and shape that the environment takes."""
        action = np.array(u, self.space.dtype).reshape(self.space.shape)
        return action if action.ndim or self.choices is None else int(action)
