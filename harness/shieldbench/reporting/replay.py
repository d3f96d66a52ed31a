"""One stored episode, step by step."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from shieldbench.contracts.arrays import Array
from shieldbench.contracts.filter import Status
from shieldbench.contracts.trace import Trace
from shieldbench.errors import BadInput
from shieldbench.planning.plan import Cell
from shieldbench.reporting.formats import printable
from shieldbench.results.results import Results


@dataclass(frozen=True)
class Episode:
    cell: Cell
    seed: int
    number: int
    trace: Trace
    """Of this episode alone."""

    @classmethod
    def worst(
        cls,
        results: Results,
        cell: str | None = None,
        seed: int | None = None,
        number: int | None = None,
        scenario: str | None = None,
    ) -> Self:
        """Of those that fit what is given. `cell` may be a label."""
        rows = pd.concat([results.episodes_of(one.name) for one in results.matching(cell, scenario)])
        for column, wanted in (("seed", seed), ("episode", number)):
            if wanted is not None and not (rows[column] == wanted).any():
                known = ", ".join(map(str, rows[column].unique())) if column == "seed" else f"0 to {rows[column].max()}"
                raise BadInput(f"there is no {column} {wanted}; the {column}s are {known}")
            rows = rows if wanted is None else rows[rows[column] == wanted]
        name, seed, number = results.worst(rows)
        return cls(results.cells[name], seed, number, results.episode(name, number, seed))

    @property
    def title(self) -> str:
        return f"{printable(self.cell.name)}, seed {self.seed}, episode {self.number}"

    def steps(self, part: slice = slice(None)) -> range:
        """Up to the crash, if there is one."""
        steps = range(int(self.trace.live.sum()))
        if not steps[part]:
            raise BadInput(f"--steps: {self.title} has the steps 0 to {steps[-1]}")
        return steps[part]

    def state(self, step: int) -> str:
        """The filter's status, and what came of the step."""
        crashed = step + 1 < self.cell.horizon and not self.trace.live[0, step + 1]
        outcome = "CRASH" if crashed else "VIOLATION" if (self.trace.margins[0, step + 1] < 0).any() else ""
        return f"{Status(self.trace.status[0, step]).name.lower()} {outcome}".rstrip()

    def lines(self, steps: range) -> Iterator[str]:
        """A table of `steps`, and then what the whole episode came to."""
        trace, part = self.trace, np.s_[steps.start : steps.stop]
        margins = trace.margins[0, 1:][part]
        columns = {
            "step": [str(step) for step in steps],
            "proposed": _numbers(trace.proposed[0, part]),
            "applied": _numbers(trace.actions[0, part]),
            "margin": _numbers(margins.min(axis=1)),
            "constraint": [trace.constraints[index] for index in margins.argmin(axis=1) if len(trace.constraints) > 1],
            "reward": _numbers(trace.rewards[0, part]),
        }
        columns |= {
            f"filter.{name}" if name in columns else name: _numbers(values[0, part])
            for name, values in trace.diagnostics.items()
        }
        table = [[printable(name), *texts] for name, texts in columns.items() if texts]
        widths = [max(map(len, column)) for column in table]
        yield self.title
        for status, *row in zip(["status", *map(self.state, steps)], *table, strict=True):
            yield " | ".join([*map(str.rjust, row, widths), status])
        violations = np.flatnonzero(trace.violations[0])
        yield (
            f"{self.title}: {len(violations)} of {self.cell.horizon} steps violate"
            + (f", first step {violations[0]}" if len(violations) else "")
            + f"; lowest margin {trace.margins.min():.4g}; return {trace.rewards.sum():.4g}"
        )


def _numbers(values: Array) -> list[str]:
    """A line for each step."""
    return [" ".join(row) for row in zip(*map(_aligned, values.reshape(len(values), -1).T.astype(float)), strict=True)]


def _aligned(values: Array) -> list[str]:
    """Four digits of the largest. Tiny numbers keep one, since a margin of -1e-9 is a violation."""
    largest = np.abs(values[np.isfinite(values)]).max(initial=0) or 1
    decimals = int(np.clip(3 - np.floor(np.log10(largest)), 0, 6))
    texts = [f"{one:.{decimals}f}" if one == 0 or 10**-decimals <= abs(one) < 1e9 else f"{one:.0e}" for one in values]
    width = max(map(len, texts))
    return [text.rjust(width) for text in texts]
