"""A suite's stored results, opened for use."""

import contextlib
import json
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from shieldbench import registry
from shieldbench.contracts.filter import Filter
from shieldbench.contracts.task import Task
from shieldbench.contracts.trace import Trace
from shieldbench.errors import BadInput, choices
from shieldbench.execution.codec import decode
from shieldbench.execution.graph import Builder
from shieldbench.execution.store import Record, Store
from shieldbench.manifest import Manifest
from shieldbench.planning.plan import Cell, Setting
from shieldbench.reporting.tables import EPISODE_COLUMNS, SUMMARY_COLUMNS, episode_columns, summary_row

T = TypeVar("T")


class Results:
    """Tables, products and filters. A cell counts only once all its episodes have run."""

    def __init__(self, manifest: Manifest, out: Path) -> None:
        self.manifest, self.plan, self.out = manifest, manifest.plan, out
        self.folder = out / self.plan.name
        self._store = Store(out, manifest.store)
        self.errors: dict[str, None] = {}
        self.settings = self.plan.settings
        self.cells = {
            name: cell
            for name, cell in self.plan.cells.items()
            if self._finished(node for block in cell.rollouts.values() for node in block)
        }

    def of_scenario(self, scenario: str) -> "Results":
        part = Results(self.manifest, self.out)
        part.settings = {name: setting for name, setting in self.settings.items() if setting.scenario == scenario}
        part.cells = {name: cell for name, cell in self.cells.items() if cell.setting in part.settings}
        part.errors = self.errors
        part._episodes = {name: self._episodes[name] for name in part.cells}
        part._rows = {name: self._rows[name] for name in part.cells}
        return part

    @cached_property
    def episodes(self) -> pd.DataFrame:
        """One row per episode, as in episodes.csv."""
        frames = list(self._episodes.values())
        return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame(columns=list(EPISODE_COLUMNS))

    @cached_property
    def summary(self) -> pd.DataFrame:
        """One row per cell, as in summary.csv."""
        swept = [name for cell in self.cells.values() for name in _swept_columns(cell)]
        further = [name for row in self._rows.values() for name in row]
        columns = dict.fromkeys(["cell", "scenario", "label", "filter", *swept, *SUMMARY_COLUMNS, *further])
        return pd.DataFrame(list(self._rows.values()), columns=list(columns))

    @cached_property
    def products(self) -> pd.DataFrame:
        """One row per learned product or fitted belief and seed, with what its job noted."""
        rows = [
            {"setting": setting, "product": name, "type": self.plan.graph[node].entry["type"], "seed": seed}
            | {"cpu_seconds": self.record(node).cpu_seconds}
            | self.record(node).facts
            for setting, name, seed, node in self.trainings()
        ]
        return pd.DataFrame(rows)

    @cached_property
    def guarantees(self) -> pd.DataFrame:
        """One row per entry of `certify` and seed, with what its job noted."""
        rows = [
            {"setting": guarantee.setting, "name": guarantee.name, "cell": guarantee.cell, "seed": seed}
            | self.record(node).facts
            for guarantee in self.plan.guarantees
            for seed, node in guarantee.jobs.items()
            if guarantee.setting in self.settings and self._finished([node])
        ]
        return pd.DataFrame(rows)

    def trainings(self) -> Iterator[tuple[str, str, int, str]]:
        """Setting, name, seed and node of each finished product and fitted model."""
        for setting in self.settings.values():
            models = {"plant": setting.plant, "belief": setting.belief}
            for cell in self.cells.values():
                if cell.setting == setting.name and cell.belief not in models.values():
                    models[f"belief of {cell.name}"] = cell.belief
            for name, nodes in (*setting.products.items(), *models.items()):
                yield from ((setting.name, name, seed, node) for seed, node in nodes.items() if self._finished([node]))

    def product(self, name: str, seed: int | None = None, scenario: str | None = None) -> Any:
        """A learned product, callable on (n, state) arrays. The seed defaults to the suite's first."""
        return self.open(_for_seed(_pick("product", name, self.setting(scenario).products), seed))

    def guarantee(
        self, name: str, seed: int | None = None, scenario: str | None = None, cell: str | None = None
    ) -> Any:
        """What an entry of `certify` computed; `cell` is for those that examine a filter."""
        setting, wanted = (
            (self.cell(cell, scenario).setting, self.cell(cell, scenario).name)
            if cell
            else (self.setting(scenario).name, None)
        )
        own = {one.name: one.jobs for one in self.plan.guarantees if (one.setting, one.cell) == (setting, wanted)}
        return self.open(_for_seed(_pick("guarantee", name, own), seed))

    def filter(self, cell: str, seed: int | None = None, scenario: str | None = None) -> Filter:
        """A new filter, ready for a control loop: (x, u) -> Decision. Takes a label or a cell's name."""
        made: Filter = self.open(_for_seed(self.cell(cell, scenario).filter, seed))
        made.reset()
        return made

    def task(self, scenario: str | None = None) -> Task:
        task: Task = self.open(self.setting(scenario).task)
        return task

    def traces(self, cell: str, seed: int | None = None, scenario: str | None = None) -> list[Trace]:
        """The stored episodes of one seed, in blocks."""
        return [self._trace(node) for node in _for_seed(self.cell(cell, scenario).rollouts, seed)]

    def setting(self, scenario: str | None = None) -> Setting:
        """Takes a scenario, or a setting's name if the scenario sweeps its task, plant or belief."""
        if scenario is None and len(self.settings) > 1:
            raise BadInput(f"pass scenario=, one of: {', '.join(self.settings)}")
        return _pick("scenario", scenario or next(iter(self.settings)), self.settings)

    def cell(self, name: str, scenario: str | None = None) -> Cell:
        if name in self.cells:
            return self.cells[name]
        within = [
            cell
            for cell in self.cells.values()
            if scenario in (None, cell.setting, self.settings[cell.setting].scenario)
        ]
        cells = _pick(
            "label", name, {cell.label: [one for one in within if one.label == cell.label] for cell in within}
        )
        if len(cells) > 1:
            raise BadInput(f"'{name}' has several cells; name one of: {'; '.join(cell.name for cell in cells)}")
        return cells[0]

    def open(self, node: str) -> Any:
        """The working object of any node of the plan."""
        return Builder(self.plan.graph, lambda job: self._store.read(self._key(job))).obtain(node)

    def record(self, node: str) -> Record:
        record = self._store.record(self._key(node))
        if record is None:
            raise BadInput(f"the store has lost {self.plan.graph[node].name}; run the suite again")
        return record

    @contextlib.contextmanager
    def isolating(self, plugin: str) -> Iterator[None]:
        """Note a plugin's error in `errors` and go on, so that it does not cost the rest of the report."""
        try:
            yield
        except Exception as error:
            self.errors[f"{plugin}: {type(error).__name__}: {error}"] = None

    def _trace(self, node: str) -> Trace:
        trace: Trace = decode(self._store.read(self._key(node)))  # unlike `open`, needs no plugin
        return trace

    def _key(self, node: str) -> str:
        if node not in self.manifest.keys:
            raise BadInput(f"{self.plan.graph[node].name} did not finish")
        return self.manifest.keys[node]

    def _finished(self, nodes: Iterable[str]) -> bool:
        return all(node in self.manifest.keys for node in nodes)

    @cached_property
    def _episodes(self) -> dict[str, pd.DataFrame]:
        return {name: pd.concat(self._blocks(cell), ignore_index=True) for name, cell in self.cells.items()}

    def _blocks(self, cell: Cell) -> Iterator[pd.DataFrame]:
        setting = self.settings[cell.setting]
        for seed, nodes in cell.rollouts.items():
            for node in nodes:
                trace = self._trace(node)
                episodes = self.plan.graph[node].entry["first"] + np.arange(len(trace.states))
                columns = {
                    "cell": cell.name,
                    "scenario": setting.scenario,
                    "label": cell.label,
                    "seed": seed,
                    "episode": episodes,
                }
                columns |= episode_columns(trace)
                for entry in setting.metrics:
                    with self.isolating(f"metric {entry['type']}"):
                        measured = registry.instantiate("metric", entry).measure(trace, self.open(setting.task))
                        if taken := measured.keys() & {*columns, *SUMMARY_COLUMNS}:
                            raise ValueError(f"the column '{min(taken)}' exists already")
                        columns |= {
                            name: np.reshape(values, len(episodes)).astype(float) for name, values in measured.items()
                        }
                yield pd.DataFrame(columns)

    @cached_property
    def _rows(self) -> dict[str, dict[str, Any]]:
        return {name: self._row(cell) for name, cell in self.cells.items()}

    def _row(self, cell: Cell) -> dict[str, Any]:
        latencies = [ms for first, *_ in cell.rollouts.values() for _, ms in self.record(first).curves["latency_ms"]]
        row = {
            "cell": cell.name,
            "scenario": self.settings[cell.setting].scenario,
            "label": cell.label,
            "filter": cell.type,
        }
        row |= _swept_columns(cell) | summary_row(self._episodes[cell.name], latencies)
        for name, jobs in cell.probes.items():
            if self._finished(jobs.values()):
                with self.isolating(f"probe {name}"):
                    probe: Any = self.plan.graph[next(iter(jobs.values()))].plugin
                    row |= probe.columns([self.open(node) for node in dict.fromkeys(jobs.values())])
        return row


def _swept_columns(cell: Cell) -> dict[str, Any]:
    taken = {"cell", "scenario", "label", "filter", *SUMMARY_COLUMNS}
    return {
        f"filter.{name}" if name in taken else name: json.dumps(value) if isinstance(value, dict | list) else value
        for name, value in cell.swept.items()
    }


def _pick(what: str, name: str, known: dict[str, T]) -> T:
    if name not in known:
        raise BadInput(f"there is no {what} '{name}'; {choices(name, known)}")
    return known[name]


def _for_seed(by_seed: dict[int, T], seed: int | None) -> T:
    if seed is not None and seed not in by_seed:
        raise BadInput(f"there is no seed {seed}; the suite has {', '.join(map(str, by_seed))}")
    return next(iter(by_seed.values())) if seed is None else by_seed[seed]
