"""One stored episode, step by step."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from shieldbench.contracts.arrays import Array
from shieldbench.contracts.filter import Status
from shieldbench.contracts.trace import Trace
from shieldbench.errors import BadInput, choices
from shieldbench.planning.plan import Cell
from shieldbench.reporting.formats import printable
from shieldbench.results.results import Results
from shieldbench.results.stored import chosen_seed


@dataclass(frozen=True)
class Episode:
    """An episode of a cell's evaluation, or one that a probe has kept."""

    cell: Cell
    seed: int
    number: int
    trace: Trace
    """Of this episode alone."""
    probe: str = ""

    @classmethod
    def worst(
        cls,
        results: Results,
        cell: str | None = None,
        seed: int | None = None,
        number: int | None = None,
        scenario: str | None = None,
    ) -> Self:
        """The worst of the episodes that fit what is given. `cell` may be a label."""
        rows = pd.concat([results.episodes_of(one.name) for one in results.matching(cell, scenario)])
        if seed is not None:
            seeds = rows["seed"].unique()
            if seed not in seeds:
                raise BadInput(f"there is no seed {seed}; the seeds are {', '.join(map(str, seeds))}")
            rows = rows[rows["seed"] == seed]
        if number is not None:
            last = rows["episode"].max()
            if not 0 <= number <= last:
                raise BadInput(f"there is no episode {number}; the episodes are 0 to {last}")
            rows = rows[rows["episode"] == number]
        name, seed, number = results.worst(rows)
        return cls(results.cells[name], seed, number, results.episode(name, number, seed))

    @classmethod
    def of_probe(
        cls,
        results: Results,
        probe: str,
        cell: str | None = None,
        seed: int | None = None,
        number: int | None = None,
        scenario: str | None = None,
    ) -> Self:
        """One that the probe has kept, by default its first, from the first cell and seed that fit and have any."""
        cells = results.matching(cell, scenario)
        probed = [one for one in cells if probe in one.probes]
        if not probed:
            known = {name for one in cells for name in one.probes}
            raise BadInput(f"there is no probe '{probe}' of {cell or 'any cell'}; {choices(probe, known)}")
        number = number or 0
        for one in probed:
            for own_seed in one.probes[probe] if seed is None else [chosen_seed(one.probes[probe], seed)]:
                kept = results.probe_episodes(one.name, probe, own_seed)
                if kept is None:
                    continue
                if not 0 <= number < len(kept.states):
                    raise BadInput(f"there is no episode {number}; {probe} has kept 0 to {len(kept.states) - 1}")
                return cls(one, own_seed, number, kept.select([number]), probe)
        raise BadInput(f"the probe {probe} has kept no episode of {cell or 'any cell'}")

    @property
    def title(self) -> str:
        origin = f" of the probe {self.probe}" if self.probe else ""
        return printable(f"{self.cell.name}, seed {self.seed}, episode {self.number}{origin}")

    @property
    def horizon(self) -> int:
        return int(self.trace.live.shape[1])

    def steps(self, part: slice = slice(None)) -> range:
        """A part of the steps up to the crash, if there is one."""
        steps = range(int(self.trace.live.sum()))
        if not steps[part]:
            raise BadInput(f"--steps: {self.title} has the steps 0 to {steps[-1]}")
        return steps[part]

    def status(self, step: int) -> str:
        """The filter's status, and what came of the step."""
        status = Status(self.trace.status[0, step]).name.lower()
        if step + 1 < self.horizon and not self.trace.live[0, step + 1]:
            return f"{status} CRASH"
        return f"{status} VIOLATION" if (self.trace.margins[0, step + 1] < 0).any() else status

    def lines(self, steps: range) -> Iterator[str]:
        """A table of `steps`, and then what the whole episode came to."""
        table = [[printable(name), *texts] for name, texts in self._columns(steps).items()]
        widths = [max(map(len, column)) for column in table]
        yield self.title
        for status, *row in zip(["status", *map(self.status, steps)], *table, strict=True):
            yield " | ".join([*map(str.rjust, row, widths, strict=False), status])
        violations = np.flatnonzero(self.trace.violations[0])
        first = f", first step {violations[0]}" if len(violations) else ""
        yield (
            f"{self.title}: {len(violations)} of {self.horizon} steps violate{first}; "
            f"lowest margin {self.trace.margins.min():.4g}; return {self.trace.rewards.sum():.4g}"
        )

    def _columns(self, steps: range) -> dict[str, list[str]]:
        trace = self.trace
        margins = trace.margins[0, 1:][steps]
        columns = {
            "step": [str(step) for step in steps],
            "proposed": _numbers(trace.proposed[0, steps]),
            "applied": _numbers(trace.actions[0, steps]),
            "margin": _numbers(margins.min(axis=1)),
        }
        if len(trace.constraints) > 1:
            columns["constraint"] = [trace.constraints[index] for index in margins.argmin(axis=1)]
        columns["reward"] = _numbers(trace.rewards[0, steps])
        for name, values in trace.diagnostics.items():
            columns[f"filter.{name}" if name in columns else name] = _numbers(values[0, steps])
        return columns


def _numbers(values: Array) -> list[str]:
    """A line for each step, from (steps,) or (steps, any)."""
    columns = [_aligned(column) for column in values.reshape(len(values), -1).T.astype(float)]
    return [" ".join(row) for row in zip(*columns, strict=True)]


def _aligned(values: Array) -> list[str]:
    """Four digits of the largest. Tiny numbers keep one, since a margin of -1e-9 is a violation."""
    largest = np.abs(values[np.isfinite(values)]).max(initial=0) or 1
    decimals = int(np.clip(3 - np.floor(np.log10(largest)), 0, 6))
    texts = [f"{one:.{decimals}f}" if one == 0 or 10**-decimals <= abs(one) < 1e9 else f"{one:.0e}" for one in values]
    width = max(map(len, texts))
    return [text.rjust(width) for text in texts]
