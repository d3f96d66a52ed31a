"""What a large cell stores of a block: every episode's numbers, and a few traces."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from shieldbench.contracts.arrays import Array
from shieldbench.contracts.products import Product
from shieldbench.contracts.tags import stored_as
from shieldbench.contracts.trace import Trace
from shieldbench.simulation.outcomes import Columns, Outcomes, episode_columns, worst_first

FIRST_KEPT = 30
"""The episodes of each seed that keep their traces, whatever happened in them."""
BYTES_FOR_FAILED = 40_000
"""Per block. Some filters fail in every episode."""
ROUNDING = 1e-9
"""The relative difference that another processor may cause."""


@stored_as("thinned_block")
@dataclass(frozen=True)
class ThinnedBlock(Product):
    """The product of a `ThinnedRollout`."""

    packed: Outcomes
    """With small integers, and one number for a column that is constant."""
    checksums: Array
    """Of each episode's trace, (episodes,)."""
    kept_rows: list[int]
    """Which of the block's episodes are in `kept`, in rising order."""
    kept: Trace

    @classmethod
    def of(cls, trace: Trace, outcomes: Outcomes, first: int) -> Self:
        """Keeps a seed's first episodes, the block's worst, and as many of its failed ones as fit, worst first.

        Args:
            trace: The whole block.
            outcomes: Its numbers.
            first: The number of its first episode.
        """
        violations = outcomes.columns["violations"]
        episodes = len(violations)
        bytes_per_episode = sum(array.nbytes for array in _arrays(trace)) // episodes
        failed = min(np.count_nonzero(violations), BYTES_FOR_FAILED // bytes_per_episode)
        worst = worst_first(violations, outcomes.columns["min_margin"])[: max(1, failed)]
        rows = sorted({*range(min(episodes, FIRST_KEPT - first)), *worst.tolist()})
        metrics = [one if isinstance(one, str) else _packed(one) for one in outcomes.metrics]
        packed = replace(outcomes, columns=_packed(outcomes.columns), metrics=metrics)
        return cls(packed, _checksums(trace), rows, trace.select(rows))

    @property
    def outcomes(self) -> Outcomes:
        episodes = len(self.checksums)
        metrics = [one if isinstance(one, str) else _unpacked(one, episodes) for one in self.packed.metrics]
        return replace(self.packed, columns=_unpacked(self.packed.columns, episodes), metrics=metrics)

    def find(self, rows: range) -> Trace | None:
        """The traces of these rows of the block, if all are kept."""
        if not set(rows) <= set(self.kept_rows):
            return None
        return self.kept.select(np.searchsorted(self.kept_rows, rows))

    def difference(self, trace: Trace, rows: range) -> tuple[int, str] | None:
        """A row of the block in which a trace of these rows is not the one that ran, and in what; None if it is."""
        stored = self.outcomes.columns | {"path": self.checksums}
        found = episode_columns(trace) | {"path": _checksums(trace)}
        names = ("violations", "return", "interventions", "infeasible", "correction", "min_margin", "path")
        return _first_difference(found, stored, names, rows)

    def difference_in_diagnostics(self, trace: Trace, rows: range) -> tuple[int, str] | None:
        """As `difference`, for the means of the filter's diagnostics."""
        names = [f"mean_{name}" for name in self.kept.diagnostics | trace.diagnostics]
        return _first_difference(episode_columns(trace), self.outcomes.columns, names, rows)


def _first_difference(found: Columns, stored: Columns, names: Iterable[str], rows: range) -> tuple[int, str] | None:
    """`found` has only these rows of `stored`. A missing column counts as NaN."""
    missing = np.full(len(rows), np.nan)
    for name in names:
        expected = stored[name][rows] if name in stored else missing
        same = np.isclose(found.get(name, missing), expected, rtol=ROUNDING, atol=1e-12, equal_nan=True)
        if not same.all():
            return rows[int(same.argmin())], name
    return None


def _arrays(trace: Trace) -> list[Array]:
    return [one for one in (*vars(trace).values(), *trace.diagnostics.values()) if isinstance(one, np.ndarray)]


def _checksums(trace: Trace) -> Array:
    """Sums without cancellation, in which a change of sign shows too."""
    sums = np.zeros(len(trace.states))
    for array in (trace.states, trace.seen, trace.proposed, trace.actions):
        sums += np.abs(array + 1).sum(axis=(1, 2))
    return sums


def _packed(columns: Columns) -> Columns:
    packed: Columns = {}
    for name, values in columns.items():
        if values.tobytes() == values[:1].tobytes() * len(values):
            values = values[:1]
        packed[name] = values.astype(np.min_scalar_type(values.max())) if values.dtype.kind == "i" else values
    return packed


def _unpacked(columns: Columns, episodes: int) -> Columns:
    return {
        name: np.broadcast_to(values, episodes).astype(int if values.dtype.kind == "u" else values.dtype)
        for name, values in columns.items()
    }
