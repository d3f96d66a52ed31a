"""The record of a block of episodes."""

from dataclasses import dataclass

import numpy as np

from shieldbench.contracts.arrays import Array
from shieldbench.contracts.products import Product
from shieldbench.contracts.tags import stored_as


@stored_as("trace")
@dataclass(frozen=True)
class Trace(Product):
    """Arrays are (episodes, steps, ...). `states` and `margins` have one more step: they begin at the start."""

    states: Array
    margins: Array
    constraints: tuple[str, ...]
    proposed: Array
    actions: Array
    corrections: Array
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
