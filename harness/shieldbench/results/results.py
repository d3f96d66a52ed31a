"""A suite's results as tables."""

import contextlib
import copy
import json
from collections.abc import Collection, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from shieldbench import registry
from shieldbench.contracts.arrays import Array, Fact
from shieldbench.planning.plan import Cell
from shieldbench.redaction import redact
from shieldbench.results.manifest import Manifest
from shieldbench.results.stored import Stored
from shieldbench.results.tables import (
    EPISODE_COLUMNS,
    ERROR,
    NAME_COLUMNS,
    RESERVED_COLUMNS,
    SUMMARY_COLUMNS,
    episode_columns,
    summary_row,
)


class Results(Stored):
    """Tables, products and filters."""

    def __init__(self, manifest: Manifest, out: Path, folder: Path | None = None) -> None:
        super().__init__(manifest, out, folder)
        self.errors: dict[str, None] = {}
        """Of metrics, probes and charts."""
        self._episodes: dict[str, pd.DataFrame] = {}

    @property
    def failures(self) -> list[str]:
        """A line for each failed job, and for each of `errors` so far."""
        jobs = (f"{self.plan.graph[node].name}: {why}" for node, why in self.manifest.failures.items())
        return [*map(redact, jobs), *self.errors]

    def of_scenario(self, scenario: str) -> "Results":
        """A part with tables of its own, so that a chart that changes them harms no other.

        Its summary has no rows for the cells in `failed`.
        """
        rows, part = self._rows, copy.copy(self)
        for table in ("episodes", "summary", "products", "guarantees"):
            vars(part).pop(table, None)
        part.settings = {name: setting for name, setting in self.settings.items() if setting.scenario == scenario}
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
        return self._episodes[name].copy()

    @staticmethod
    def worst(episodes: pd.DataFrame) -> tuple[str, int, int]:
        """Among rows of `episodes`, the cell, seed and episode that violates most often, then most deeply."""
        row = episodes.iloc[np.lexsort([episodes["min_margin"], -episodes["violations"] / episodes["steps"]])[0]]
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
        rows = [
            {"setting": setting, "product": name, "type": Path(self.plan.graph[node].entry["type"]).name, "seed": seed}
            | {"cpu_seconds": (record := self.record(node)).cpu_seconds}
            | _redacted(record.facts)
            for setting, name, seed, node in self.trainings()
        ]
        return pd.DataFrame(rows)

    @cached_property
    def guarantees(self) -> pd.DataFrame:
        """One row per entry of `certify` and seed, with what its job noted."""
        rows = [
            {"setting": guarantee.setting, "name": guarantee.name, "cell": guarantee.cell, "seed": seed}
            | _redacted(self.record(node).facts)
            for guarantee in self.plan.guarantees
            for seed, node in guarantee.jobs.items()
            if guarantee.setting in self.settings and self.finished([node])
        ]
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
        own: list[pd.DataFrame] = []
        measured: list[list[pd.DataFrame]] = [[] for _ in setting.metrics]
        for seed in cell.rollouts:
            for trace in self.blocks(cell.name, seed):
                own.append(pd.DataFrame(episode_columns(trace)))
                taken = {*RESERVED_COLUMNS, *EPISODE_COLUMNS, *swept_columns(cell), *own[-1]}
                for entry, blocks in zip(setting.metrics, measured, strict=True):
                    with self.isolating(f"metric {entry['type']}"):
                        values = registry.instantiate("metric", entry).measure(
                            copy.deepcopy(trace), self.open(setting.task)
                        )
                        blocks.append(pd.DataFrame(_per_episode(_new(values, taken), len(trace.states))))
                        taken |= values.keys()
        seeds, episodes = np.repeat(list(cell.rollouts), cell.episodes), list(range(cell.episodes)) * len(cell.rollouts)
        names = {"cell": cell.name, "scenario": setting.scenario, "label": cell.label}
        parts = [pd.concat(blocks, ignore_index=True) for blocks in (own, *measured) if len(blocks) == len(own)]
        return pd.concat([pd.DataFrame(names | {"seed": seeds, "episode": episodes}), *parts], axis=1)

    @cached_property
    def _rows(self) -> dict[str, dict[str, Any]]:
        return {name: self._row(cell) for name, cell in self.plan.cells.items()}

    def _row(self, cell: Cell) -> dict[str, Any]:
        names = (cell.name, self.settings[cell.setting].scenario, cell.label, cell.type)
        row: dict[str, Any] = dict(zip(NAME_COLUMNS, names, strict=True))
        row |= swept_columns(cell)
        if cell.name in self.failed:
            return row | {ERROR: self.failed[cell.name]}
        latencies = [ms for first, *_ in cell.rollouts.values() for _, ms in self.record(first).curves["latency_ms"]]
        row |= summary_row(self.episodes_of(cell.name), latencies)
        taken = {*row, ERROR}
        for name, jobs in cell.probes.items():
            if self.finished(jobs.values()):
                with self.isolating(f"probe {name}"):
                    probe: Any = self.plan.graph[next(iter(jobs.values()))].plugin
                    found = _new(probe.columns([self.open(node) for node in dict.fromkeys(jobs.values())]), taken)
                    row |= _redacted({column: _fact(column, value) for column, value in found.items()})
        return row


def swept_columns(cell: Cell) -> dict[str, Any]:
    texts = {name: json.dumps(value) if isinstance(value, dict | list) else value for name, value in cell.swept.items()}
    return {f"filter.{name}" if name in RESERVED_COLUMNS else name: value for name, value in texts.items()}


def _new(columns: Any, taken: Collection[str]) -> Mapping[str, Any]:
    if not (isinstance(columns, Mapping) and all(isinstance(name, str) for name in columns)):
        raise TypeError(f"expected a dict of columns by name, not {columns!r:.80}")
    if clashes := columns.keys() & taken:
        raise ValueError(f"the column '{min(clashes)}' exists already")
    return columns


def _per_episode(columns: Mapping[str, Any], episodes: int) -> dict[str, Array]:
    arrays = {name: np.asarray(values, float).ravel() for name, values in columns.items()}
    for name, values in arrays.items():
        if len(values) != episodes:
            raise ValueError(f"'{name}' has {len(values)} numbers for {episodes} episodes")
    return arrays


def _redacted(facts: Mapping[str, Fact]) -> dict[str, Fact]:
    return {name: redact(fact) if isinstance(fact, str) else fact for name, fact in facts.items()}


def _fact(column: str, value: Any) -> Fact:
    value = value.item() if isinstance(value, np.generic) else value
    if not isinstance(value, float | int | str | None):
        raise TypeError(f"'{column}' is a {type(value).__name__}, not a number or a text")
    return value
