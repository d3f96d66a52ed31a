"""The record of a block of episodes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from shieldbench.contracts.arrays import Array
from shieldbench.contracts.products import Product
from shieldbench.contracts.tags import stored_as


@stored_as("trace")
@dataclass(frozen=True)
class Trace(Product):
    """Arrays are (episodes, steps, ...). `states` and `margins` have one more step: they begin at the start."""

    states: Array
    """(episodes, steps + 1, state)"""
    margins: Array
    """Negative where a constraint is violated, (episodes, steps + 1, constraint)."""
    constraints: tuple[str, ...]
    """The names of the margins."""
    proposed: Array
    """The policy's actions, (episodes, steps, action)."""
    actions: Array
    """What the filter made of them."""
    corrections: Array
    """The task's distance between the two, (episodes, steps), as are the following."""
    rewards: Array
    status: Array
    live: Array
    """False for the steps after a crash, which only pad the episode."""
    diagnostics: dict[str, Array]
    model_calls: float | None
    """Transitions that the filter simulated per decision; None if it has no belief."""
    estimates: Array | None = None
    """What policy and filter saw at each step; None if they saw the states."""

    @property
    def seen(self) -> Array:
        """The states that policy and filter got, (episodes, steps, state)."""
        return self.states[:, :-1] if self.estimates is None else self.estimates

    @property
    def violations(self) -> Array:
        """Steps that end in a violation or come after a crash."""
        return np.asarray((self.margins[:, 1:] < 0).any(axis=-1) | ~self.live)

    def select(self, rows: Sequence[int] | Array | slice) -> Self:
        """A copy with only some episodes, given by indices, a mask or a slice."""

        def chosen(array: Array) -> Array:
            return np.array(array[rows], order="C")

        arrays: dict[str, Any] = {name: chosen(one) for name, one in vars(self).items() if isinstance(one, np.ndarray)}
        return replace(self, **arrays, diagnostics={name: chosen(values) for name, values in self.diagnostics.items()})
