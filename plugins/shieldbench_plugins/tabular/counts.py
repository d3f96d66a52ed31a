"""Transition probabilities of a finite task, estimated from samples."""

from typing import Any

import numpy as np

from shieldbench import Model, Rng
from shieldbench_plugins.tabular.occupancy import Sparse
from shieldbench_plugins.tabular.tables import failing
from shieldbench_plugins.tasks.finite import FiniteTask


class Counts:
    """All pairs meet the same random numbers, so that their errors cancel when two routes are compared."""

    def __init__(self, task: FiniteTask, model: Model, rng: Rng) -> None:
        from scipy.sparse import csr_array

        self.task, self.model, self.rng = task, model, rng
        self.pairs = np.flatnonzero((~task.crashed(task.cells)).repeat(len(task.choices)))
        self.table: Sparse = csr_array((task.shape[0] * task.shape[1], len(task.cells)), dtype=int)
        self.tries = 0
        """Of each pair whose cell has not crashed."""

    def gather(self, samples: int) -> None:
        """At least this many transitions more, unless the model is certain."""
        from scipy.sparse import csr_array

        task, (states, actions) = self.task, np.divmod(self.pairs, len(self.task.choices))
        sample = self.model.sample(self.rng, -(-samples // len(self.pairs)))
        following = task.index(sample.step(task.cells[states], task.choices[actions]).reshape(-1, task.states.size))
        places, counts = np.unique(self.pairs.repeat(len(sample)) * len(task.cells) + following, return_counts=True)
        self.table += csr_array((counts, np.divmod(places, len(task.cells))), self.table.shape)
        self.tries += len(sample)

    def snapshot(self) -> tuple[Any, ...]:
        return (self.table.data, self.table.indices, self.table.indptr), self.tries, self.rng.bit_generator.state

    def restore(self, snapshot: tuple[Any, ...]) -> None:
        table, self.tries, self.rng.bit_generator.state = snapshot
        self.table = type(self.table)(table, self.table.shape)

    @property
    def kernel(self) -> Sparse:
        return self.table / self.tries

    @property
    def violations(self) -> int:
        return int(self.table.sum(axis=0) @ failing(self.task))
