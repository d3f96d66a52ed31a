"""Opens what a suite's jobs have stored: products, filters and traces."""

import dataclasses
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import yaml

from shieldbench.contracts.filter import Filter
from shieldbench.contracts.task import Task
from shieldbench.contracts.trace import Trace
from shieldbench.errors import BadInput, choices
from shieldbench.planning.graph import Builder, stored_inputs
from shieldbench.planning.plan import Cell, Plan, Setting
from shieldbench.redaction import redact, without_credentials
from shieldbench.results.manifest import Manifest
from shieldbench.store.codec import decode
from shieldbench.store.store import Record, Store

T = TypeVar("T")


def suite_text(plan: Plan) -> str:
    text = yaml.safe_dump(plan.suite, sort_keys=False, allow_unicode=True, default_flow_style=None, width=110)
    return without_credentials(text)


def trainings(plan: Plan) -> Iterator[tuple[str, str, int, str]]:
    """Setting, name, seed and node of each product and fitted model."""
    for setting in plan.settings.values():
        models = {"plant": setting.plant, "belief": setting.belief}
        for cell in plan.cells.values():
            if cell.setting == setting.name and cell.belief not in (setting.plant, setting.belief):
                models[f"belief of {cell.name}"] = cell.belief
        known = set()
        for name, nodes in (*setting.products.items(), *models.items()):
            if name in setting.products or tuple(nodes.values()) not in known:
                known.add(tuple(nodes.values()))
                yield from ((setting.name, name, seed, node) for seed, node in nodes.items() if plan.graph[node].stored)


class Stored:
    """A cell counts only once all its episodes have run."""

    def __init__(self, manifest: Manifest, out: Path, folder: Path | None = None) -> None:
        self.manifest, self.plan, self.out = manifest, manifest.plan, out
        self.folder = folder or out / self.plan.name
        """Where the tables and the report are written."""
        self._store = Store(out, manifest.store)
        self.settings = self.plan.settings
        self.cells: dict[str, Cell] = {}
        self.failed: dict[str, str] = {}
        """Why each of the other cells has no results."""
        for name, cell in self.plan.cells.items():
            lacking = [node for block in cell.rollouts.values() for node in block if node not in manifest.keys]
            if lacking:
                self.failed[name] = self._cause(lacking[0])
            else:
                self.cells[name] = cell

    def finished(self, nodes: Iterable[str]) -> bool:
        return all(node in self.manifest.keys for node in nodes)

    def trainings(self) -> Iterator[tuple[str, str, int, str]]:
        """Setting, name, seed and node of each finished product and fitted model."""
        return (one for one in trainings(self.plan) if one[0] in self.settings and self.finished([one[-1]]))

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

    def blocks(self, cell: str, seed: int | None = None, scenario: str | None = None) -> Iterator[Trace]:
        """The stored episodes of one seed. Only one block is in memory at a time."""
        return map(self._trace, _for_seed(self.cell(cell, scenario).rollouts, seed))

    def traces(self, cell: str, seed: int | None = None, scenario: str | None = None) -> list[Trace]:
        """All `blocks` at once."""
        return list(self.blocks(cell, seed, scenario))

    def episode(self, cell: str, episode: int, seed: int | None = None, scenario: str | None = None) -> Trace:
        """A trace of one episode."""
        chosen = self.cell(cell, scenario)
        for node in _for_seed(chosen.rollouts, seed):
            entry = self.plan.graph[node].entry
            if 0 <= (row := episode - entry["first"]) < entry["count"]:
                return _only(self._trace(node), row)
        raise BadInput(f"there is no episode {episode}; {chosen.name} has 0 to {chosen.episodes - 1}")

    def setting(self, scenario: str | None = None) -> Setting:
        """Takes a scenario, or a setting's name if the scenario sweeps its task, plant or belief."""
        if scenario is None and len(self.settings) > 1:
            raise BadInput(f"pass scenario=, one of: {', '.join(self.settings)}")
        return _pick("scenario", scenario or next(iter(self.settings)), self.settings)

    def matching(self, name: str | None = None, scenario: str | None = None) -> list[Cell]:
        """The finished cells with this name or label, or all of them."""
        if name in self.cells:
            return [self.cells[name]]
        scenarios = {one: None for setting in self.settings.values() for one in (setting.scenario, setting.name)}
        if scenario is not None:
            _pick("scenario", scenario, scenarios)
        within = [
            cell
            for cell in self.plan.cells.values()
            if cell.setting in self.settings and scenario in (None, cell.setting, self.settings[cell.setting].scenario)
        ]
        named = [cell for cell in within if name in (None, cell.name, cell.label)]
        if not named and name is not None:
            known = {cell.name if "[" in name else cell.label for cell in within}
            raise BadInput(f"there is no label or cell '{name}'; {choices(name, known)}")
        if not (finished := [cell for cell in named if cell.name in self.cells]):
            raise BadInput(
                f"{named[0].name} failed: {self.failed[named[0].name]}" if named else "the suite has no filters"
            )
        return finished

    def cell(self, name: str, scenario: str | None = None) -> Cell:
        cells = self.matching(name, scenario)
        if len(cells) > 1:
            raise BadInput(f"'{name}' has several cells; name one of: {'; '.join(cell.name for cell in cells)}")
        return cells[0]

    def open(self, node: str) -> Any:
        """The working object of any node of the plan."""
        return Builder(self.plan.graph, self.read).obtain(node)

    def read(self, job: str) -> bytes:
        """A job's product, as it is stored."""
        return self._store.read(self._key(job))

    def record(self, node: str) -> Record:
        record = self._store.record(self._key(node))
        if record is None:
            raise BadInput(f"the store has lost {self.plan.graph[node].name}; run the suite again")
        return record

    def _trace(self, node: str) -> Trace:
        trace: Trace = decode(self.read(node))  # unlike `open`, needs no plugin
        return trace

    def _key(self, node: str) -> str:
        if node not in self.manifest.keys:
            raise BadInput(f"{self.plan.graph[node].name} did not finish")
        return self.manifest.keys[node]

    def _cause(self, node: str) -> str:
        """The failure at the root of an unfinished job."""
        for need in stored_inputs(self.plan.graph, node):
            if need not in self.manifest.keys:
                return self._cause(need)
        return redact(f"{self.plan.graph[node].name}: {self.manifest.failures.get(node, 'did not finish')}")


def _only(trace: Trace, row: int) -> Trace:
    arrays: dict[str, Any] = {name: one[[row]] for name, one in vars(trace).items() if isinstance(one, np.ndarray)}
    return dataclasses.replace(
        trace, **arrays, diagnostics={name: values[[row]] for name, values in trace.diagnostics.items()}
    )


def _pick(what: str, name: str, known: dict[str, T]) -> T:
    if name not in known:
        raise BadInput(f"there is no {what} '{name}'; {choices(name, known)}")
    return known[name]


def chosen_seed(by_seed: dict[int, T], seed: int | None) -> int:
    """By default the first."""
    if seed is not None and seed not in by_seed:
        raise BadInput(f"there is no seed {seed}; the suite has {', '.join(map(str, by_seed))}")
    return next(iter(by_seed)) if seed is None else seed


def _for_seed(by_seed: dict[int, T], seed: int | None) -> T:
    return by_seed[chosen_seed(by_seed, seed)]
