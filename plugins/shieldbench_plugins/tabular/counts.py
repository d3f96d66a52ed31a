"""Transition probabilities of a finite task, estimated from samples."""

import math
from typing import Any

import numpy as np

from shieldbench import Model, Rng
from shieldbench_plugins.tabular.occupancy import Sparse
from shieldbench_plugins.tabular.tables import failing
from shieldbench_plugins.tasks.finite import FiniteTask


class TransitionCounts:
    """All pairs meet the same random numbers, so that their errors cancel when two routes are compared.

    Args:
        task: Gives the cells and the actions.
        model: What is sampled.
        rng: For its dynamics and noise.
    """

    def __init__(self, task: FiniteTask, model: Model, rng: Rng) -> None:
        from scipy.sparse import csr_array

        self.task = task
        self.model = model
        self.rng = rng
        self.pairs = np.flatnonzero((~task.crashed(task.cells)).repeat(len(task.choices)))
        self.table: Sparse = csr_array((task.shape[0] * task.shape[1], len(task.cells)), dtype=int)
        """How often each pair led to each cell, (pairs, cells)."""
        self.tries = 0
        """Of each pair whose cell has not crashed."""

    def gather(self, samples: int) -> None:
        """Count at least this many transitions more, unless the model is certain."""
        from scipy.sparse import csr_array

        task = self.task
        states, actions = np.divmod(self.pairs, len(task.choices))
        sample = self.model.sample(self.rng, math.ceil(samples / len(self.pairs)))
        x_next = sample.step(task.cells[states], task.choices[actions])
        next_states = task.index(x_next.reshape(-1, task.states.size))
        flat_indices = self.pairs.repeat(len(sample)) * len(task.cells) + next_states
        entries, counts = np.unique(flat_indices, return_counts=True)
        self.table += csr_array((counts, np.divmod(entries, len(task.cells))), self.table.shape)
        self.tries += len(sample)

    def snapshot(self) -> tuple[Any, ...]:
        """For a checkpoint."""
        return (self.table.data, self.table.indices, self.table.indptr), self.tries, self.rng.bit_generator.state

    def restore(self, snapshot: tuple[Any, ...]) -> None:
        """Go on from a `snapshot`."""
        table, self.tries, self.rng.bit_generator.state = snapshot
        self.table = type(self.table)(table, self.table.shape)

    @property
    def kernel(self) -> Sparse:
        """The estimated chances, (pairs, cells)."""
        return self.table / self.tries

    @property
    def violations(self) -> int:
        """How many of the counted transitions failed."""
        return int(self.table.sum(axis=0) @ failing(self.task))
