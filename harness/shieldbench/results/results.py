"""A suite's results as tables."""

import contextlib
import copy
import functools
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from shieldbench import registry
from shieldbench.contracts.arrays import Fact
from shieldbench.contracts.trace import Trace
from shieldbench.planning.plan import Cell, Setting
from shieldbench.redaction import redact
from shieldbench.results.manifest import Manifest
from shieldbench.results.stored import Stored
from shieldbench.results.tables import (
    EPISODE_COLUMNS,
    ERROR,
    NAME_COLUMNS,
    RESERVED_COLUMNS,
    SUMMARY_COLUMNS,
    summary_row,
    swept_columns,
)
from shieldbench.simulation.outcomes import Columns, Outcomes, metric_columns, named_columns, worst_first
from shieldbench.store.store import Store


class Results(Stored):
    """Tables, products and filters."""

    def __init__(self, manifest: Manifest, out: Path, folder: Path | None = None, store: Store | None = None) -> None:
        super().__init__(manifest, out, folder, store)
        self.errors: dict[str, None] = {}
        """Of metrics, probes and charts."""
        self._episodes: dict[str, pd.DataFrame] = {}
        self._undefined: dict[str, set[str]] = {}
        """By cell, the columns that have no mean."""

    @property
    def failures(self) -> list[str]:
        """A line for each failed job, and for each of `errors` so far."""
        jobs = (f"{self.plan.graph[node].name}: {why}" for node, why in self.manifest.failures.items())
        return [*map(redact, jobs), *self.errors]

    def of_scenario(self, scenario: str | None = None) -> Self:
        """One scenario, or all, with tables of its own, so that a chart that changes them harms no other.

        Its summary has no rows for the cells in `failed`.
        """
        rows = self._rows
        part = copy.copy(self)
        for table in ("episodes", "summary", "products", "guarantees"):
            vars(part).pop(table, None)
        part.settings = {name: one for name, one in self.settings.items() if scenario in (None, one.scenario)}
        part.cells = {name: cell for name, cell in self.cells.items() if cell.setting in part.settings}
        part.failed = {name: why for name, why in self.failed.items() if self.plan.cells[name].setting in part.settings}
        part._rows = {name: rows[name] for name in part.cells}
        return part

    @cached_property
    def episodes(self) -> pd.DataFrame:
        """One row per episode, as in episodes.csv."""
        frames = [self.episodes_of(name) for name in self.cells]
        return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame(columns=list(EPISODE_COLUMNS))

    def episodes_of(self, cell: str) -> pd.DataFrame:
        """One cell's rows of `episodes`, in order of seed and episode."""
        name = self.cell(cell).name
        if name not in self._episodes:
            self._episodes[name] = self._measure(self.cells[name])
        return self._episodes[name].copy(deep=not _COPIES_ON_WRITE)

    @staticmethod
    def worst(episodes: pd.DataFrame) -> tuple[str, int, int]:
        """Among rows of `episodes`, the cell, seed and episode that violates most often, then most deeply."""
        shares = episodes["violations"] / episodes["steps"]
        row = episodes.iloc[int(worst_first(shares.to_numpy(), episodes["min_margin"].to_numpy())[0])]
        return row["cell"], int(row["seed"]), int(row["episode"])

    @cached_property
    def summary(self) -> pd.DataFrame:
        """One row per cell, as in summary.csv. A failed cell has an `error` in place of numbers."""
        swept = [name for cell in self._rows for name in swept_columns(self.plan.cells[cell])]
        further = sorted((name for row in self._rows.values() for name in row), key=lambda name: name == ERROR)
        columns = dict.fromkeys([*NAME_COLUMNS, *swept, *SUMMARY_COLUMNS, *further])
        table = pd.DataFrame(list(self._rows.values()), columns=list(columns))
        return table.astype({"episodes": "Int64", "steps": "Int64"}) if ERROR in table else table

    @cached_property
    def products(self) -> pd.DataFrame:
        """One row per learned product or fitted belief and seed, with what its job noted."""
        rows = []
        for setting, name, seed, node in self.trainings():
            record = self.record(node)
            type_name = registry.short_type(self.plan.graph[node].entry["type"])
            names = {"setting": setting, "product": name, "type": type_name, "seed": seed}
            rows.append(names | {"cpu_seconds": record.cpu_seconds} | _redacted(record.facts))
        return pd.DataFrame(rows)

    @cached_property
    def guarantees(self) -> pd.DataFrame:
        """One row per entry of `certify` and seed, with what its job noted."""
        rows = []
        for guarantee in self.plan.guarantees:
            for seed, node in guarantee.jobs.items():
                if guarantee.setting in self.settings and self.finished([node]):
                    names = {"setting": guarantee.setting, "name": guarantee.name, "cell": guarantee.cell, "seed": seed}
                    rows.append(names | _redacted(self.record(node).facts))
        return pd.DataFrame(rows)

    @contextlib.contextmanager
    def isolating(self, plugin: str) -> Iterator[None]:
        """Note a plugin's error in `errors` and go on, so that it does not cost the rest of the report."""
        try:
            yield
        except (Exception, SystemExit) as error:
            self.errors[redact(f"{plugin}: {type(error).__name__}: {error}")] = None

    def _measure(self, cell: Cell) -> pd.DataFrame:
        """A metric that fails on any block gives the cell nothing: a mean of the others would mislead."""
        setting = self.settings[cell.setting]
        blocks = [self._outcomes(node, setting) for nodes in cell.rollouts.values() for node in nodes]
        self._undefined[cell.name] = {name for block in blocks for name in block.undefined}
        sizes = [len(block.columns["steps"]) for block in blocks]
        columns: dict[str, Any] = {
            "cell": cell.name,
            "scenario": setting.scenario,
            "label": cell.label,
            "seed": np.repeat(list(cell.rollouts), cell.episodes),
            "episode": np.tile(np.arange(cell.episodes), len(cell.rollouts)),
        }
        columns |= _joined([block.columns for block in blocks], sizes)
        for index, entry in enumerate(setting.metrics):
            plugin = f"metric {entry['type']}"
            measured = [block.metrics[index] for block in blocks]
            errors = [redact(f"{plugin}: {one}") for one in measured if isinstance(one, str)]
            self.errors |= dict.fromkeys(errors)
            if not errors:
                with self.isolating(plugin):
                    values = _joined([one for one in measured if not isinstance(one, str)], sizes)
                    _refuse_clashes(values, {*RESERVED_COLUMNS, *swept_columns(cell), *columns})
                    columns |= values
        return pd.DataFrame(columns, copy=False)

    def _outcomes(self, node: str, setting: Setting) -> Outcomes:
        def measure(entry: registry.Entry, trace: Trace) -> Columns:
            return metric_columns(registry.instantiate("metric", entry), trace, self.open(setting.task))

        block = self._block(node)
        if not isinstance(block, Trace):
            return block.outcomes
        return Outcomes.of(block, [functools.partial(measure, entry) for entry in setting.metrics])

    @cached_property
    def _rows(self) -> dict[str, dict[str, Any]]:
        return {name: self._row(cell) for name, cell in self.plan.cells.items()}

    def _row(self, cell: Cell) -> dict[str, Any]:
        names = (cell.name, self.settings[cell.setting].scenario, cell.label, cell.type)
        row: dict[str, Any] = dict(zip(NAME_COLUMNS, names, strict=True))
        row |= swept_columns(cell)
        if cell.name in self.failed:
            return row | {ERROR: self.failed[cell.name]}
        first_blocks = [self.record(nodes[0]) for nodes in cell.rollouts.values()]
        latencies = [milliseconds for record in first_blocks for _, milliseconds in record.curves["latency_ms"]]
        row |= summary_row(self.episodes_of(cell.name), latencies)
        row |= dict.fromkeys(self._undefined[cell.name], np.nan)
        taken = {*row, ERROR}
        for name, jobs in cell.probes.items():
            if self.finished(jobs.values()):
                with self.isolating(f"probe {name}"):
                    row |= self._probe_columns(list(dict.fromkeys(jobs.values())), taken)
        return row

    def _probe_columns(self, jobs: Sequence[str], taken: Collection[str]) -> dict[str, Fact]:
        probe: Any = self.plan.graph[jobs[0]].plugin
        columns = named_columns(probe.columns([self.open(node) for node in jobs]))
        _refuse_clashes(columns, taken)
        return _redacted({name: _fact(name, value) for name, value in columns.items()})


_COPIES_ON_WRITE = int(pd.__version__.partition(".")[0]) >= 3


def _joined(blocks: Sequence[Columns], sizes: Sequence[int]) -> Columns:
    """The columns of all blocks, with NaN where a block lacks one."""
    joined = {}
    for name in dict.fromkeys(name for block in blocks for name in block):
        parts = [np.broadcast_to(block.get(name, np.nan), size) for block, size in zip(blocks, sizes, strict=True)]
        joined[name] = np.concatenate(parts)
    return joined


def _refuse_clashes(columns: Mapping[str, Any], taken: Collection[str]) -> None:
    clashes = columns.keys() & taken
    if clashes:
        raise ValueError(f"the column '{min(clashes)}' exists already")


def _redacted(facts: Mapping[str, Fact]) -> dict[str, Fact]:
    return {name: redact(fact) if isinstance(fact, str) else fact for name, fact in facts.items()}


def _fact(column: str, value: Any) -> Fact:
    value = value.item() if isinstance(value, np.generic) else value
    if not isinstance(value, float | int | str | None):
        raise TypeError(f"'{column}' is a {type(value).__name__}, not a number or a text")
    return value
