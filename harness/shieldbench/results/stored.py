"""Opens what a suite's jobs have stored: products, filters and traces."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import yaml

from shieldbench.contracts.task import Task
from shieldbench.contracts.trace import Trace
from shieldbench.errors import BadInput, choices
from shieldbench.planning.graph import Builder, stored_inputs
from shieldbench.planning.plan import Cell, Plan, Setting
from shieldbench.redaction import redact, without_credentials
from shieldbench.results.manifest import Manifest
from shieldbench.results.recomputing import recomputed
from shieldbench.simulation.checked import CheckedFilter
from shieldbench.simulation.controller import EstimatingFilter
from shieldbench.simulation.recorder import joined
from shieldbench.simulation.thinning import ThinnedBlock
from shieldbench.store.codec import decode
from shieldbench.store.store import Record, Store


def suite_text(plan: Plan) -> str:
    """The suite as YAML, with every default filled in."""
    text = yaml.safe_dump(plan.suite, sort_keys=False, allow_unicode=True, default_flow_style=None, width=110)
    return without_credentials(text)


def trainings(plan: Plan) -> Iterator[tuple[str, str, int, str]]:
    """Setting, name, seed and node of each product and fitted model."""
    for setting in plan.settings.values():
        models = {"plant": setting.plant, "belief": setting.belief}
        for cell in plan.cells.values():
            if cell.setting == setting.name and cell.belief not in (setting.plant, setting.belief):
                models[f"belief of {cell.name}"] = cell.belief
        listed = []
        for name, nodes in (*setting.products.items(), *models.items()):
            if name not in setting.products and nodes in listed:
                continue
            listed.append(nodes)
            for seed, node in nodes.items():
                if plan.graph[node].stored:
                    yield setting.name, name, seed, node


class Stored:
    """The jobs of one run. A cell counts only once all its episodes have run.

    Many methods share these arguments:
        cell: A filter's label, or a cell's name if the label has several.
        seed: By default the suite's first.
        scenario: Needed if the suite has several. If it sweeps its task, plant or belief, a setting's name.
    """

    def __init__(self, manifest: Manifest, out: Path, folder: Path | None = None, store: Store | None = None) -> None:
        """Open a run.

        Args:
            manifest: Its plan, and where its jobs are.
            out: The folder of all suites' results.
            folder: Where the tables and the report are written; by default the suite's folder in `out`.
            store: The manifest's store, if that is open already.
        """
        self.manifest = manifest
        self.plan = manifest.plan
        self.out = out
        self.folder = folder or out / self.plan.name
        self._store = store or Store(out, manifest.store)
        self.settings = self.plan.settings
        self.cells: dict[str, Cell] = {}
        """Those that have results, by name."""
        self.failed: dict[str, str] = {}
        """Why each of the other cells has none."""
        for name, cell in self.plan.cells.items():
            lacking = [node for nodes in cell.rollouts.values() for node in nodes if node not in manifest.keys]
            if lacking:
                self.failed[name] = self._cause(lacking[0])
            else:
                self.cells[name] = cell

    def finished(self, nodes: Iterable[str]) -> bool:
        """Whether all these jobs of the plan are stored."""
        return all(node in self.manifest.keys for node in nodes)

    def trainings(self) -> Iterator[tuple[str, str, int, str]]:
        """Setting, name, seed and node of each finished product and fitted model."""
        for setting, name, seed, node in trainings(self.plan):
            if setting in self.settings and self.finished([node]):
                yield setting, name, seed, node

    def product(self, name: str, seed: int | None = None, scenario: str | None = None) -> Any:
        """What was learned under this name. Most products are callable on states, (n, state)."""
        nodes = _pick("product", name, self.setting(scenario).products)
        return self.open(_for_seed(nodes, seed))

    def guarantee(
        self, name: str, seed: int | None = None, scenario: str | None = None, cell: str | None = None
    ) -> Any:
        """What an entry of `certify` computed; `cell` is for those that examine a filter."""
        chosen = self.cell(cell, scenario) if cell else None
        wanted = (chosen.setting, chosen.name) if chosen else (self.setting(scenario).name, None)
        known = {one.name: one.jobs for one in self.plan.guarantees if (one.setting, one.cell) == wanted}
        return self.open(_for_seed(_pick("guarantee", name, known), seed))

    def filter(self, cell: str, seed: int | None = None, scenario: str | None = None) -> CheckedFilter:
        """A new filter, ready for a control loop: (x, u) -> Decision. It is checked as in the benchmark.

        It has its own copies of the task and of users' modules, so that it cannot change what checks it.
        If the cell has a sensor, a delay or an estimator, it takes measurements, and runs the estimator itself.
        """
        chosen = self.cell(cell, scenario)
        setting = self.settings[chosen.setting]
        seed = chosen_seed(chosen.filter, seed)
        builder = Builder(self.plan.graph, self.read)
        inner = builder.apart.obtain(chosen.filter[seed])
        task = builder.obtain(setting.task)
        checked = CheckedFilter(inner, task)
        if chosen.estimator:
            checked = EstimatingFilter(inner, task, builder.obtain(chosen.estimator[seed]), setting.delay)
        checked.reset()
        return checked

    def task(self, scenario: str | None = None) -> Task:
        task: Task = self.open(self.setting(scenario).task)
        return task

    def blocks(self, cell: str, seed: int | None = None, scenario: str | None = None) -> Iterator[Trace]:
        """All episodes of one seed, a block at a time. A large cell's are computed again, and checked."""
        nodes = _for_seed(self.cell(cell, scenario).rollouts, seed)
        return (self._trace(node, range(self.plan.graph[node].entry["count"])) for node in nodes)

    def traces(self, cell: str, seed: int | None = None, scenario: str | None = None) -> list[Trace]:
        """All `blocks` at once."""
        return list(self.blocks(cell, seed, scenario))

    def episode(self, cell: str, episode: int, seed: int | None = None, scenario: str | None = None) -> Trace:
        """A trace of the one episode with this number."""
        chosen = self.cell(cell, scenario)
        if not 0 <= episode < chosen.episodes:
            raise BadInput(f"there is no episode {episode}; {chosen.name} has 0 to {chosen.episodes - 1}")
        return self._episodes_between(chosen, seed, episode, episode + 1)

    def first_episodes(self, cell: str, count: int, seed: int | None = None, scenario: str | None = None) -> Trace:
        """One trace of a seed's first `count` episodes, or of all that it has. Even a large cell stores 30."""
        if count < 1:
            raise BadInput(f"a trace has at least one episode, not {count}")
        return self._episodes_between(self.cell(cell, scenario), seed, 0, count)

    def probe_episodes(
        self, cell: str, probe: str, seed: int | None = None, scenario: str | None = None
    ) -> Trace | None:
        """The episodes that the probe of this name has kept, such as the failures that it found; None if none."""
        jobs = _pick("probe", probe, self.cell(cell, scenario).probes)
        node = _for_seed(jobs, seed)
        plugin: Any = self.plan.graph[node].plugin
        trace: Trace | None = plugin.kept_episodes(self.open(node))
        return trace if trace is not None and len(trace.states) else None

    def setting(self, scenario: str | None = None) -> Setting:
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
        settings = {one.name for one in self.settings.values() if scenario in (None, one.name, one.scenario)}
        within = [cell for cell in self.plan.cells.values() if cell.setting in settings]
        named = [cell for cell in within if name in (None, cell.name, cell.label)]
        if not named and name is not None:
            known = {cell.name if "[" in name else cell.label for cell in within}
            raise BadInput(f"there is no label or cell '{name}'; {choices(name, known)}")
        if not named:
            raise BadInput("the suite has no filters")
        finished = [cell for cell in named if cell.name in self.cells]
        if not finished:
            raise BadInput(f"{named[0].name} failed: {self.failed[named[0].name]}")
        return finished

    def cell(self, name: str, scenario: str | None = None) -> Cell:
        """The one finished cell with this name or label."""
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
        """What a job noted, and its time."""
        record = self._store.record(self._key(node))
        if record is None:
            raise BadInput(f"the store has lost {self.plan.graph[node].name}; run the suite again")
        return record

    def _episodes_between(self, cell: Cell, seed: int | None, start: int, stop: int) -> Trace:
        traces = []
        for node in _for_seed(cell.rollouts, seed):
            entry = self.plan.graph[node].entry
            rows = range(max(0, start - entry["first"]), min(entry["count"], stop - entry["first"]))
            if rows:
                traces.append(self._trace(node, rows))
        return joined(traces)

    def _block(self, node: str) -> Trace | ThinnedBlock:
        block: Trace | ThinnedBlock = decode(self.read(node))  # unlike `open`, needs no plugin
        return block

    def _trace(self, node: str, rows: range) -> Trace:
        """Of some rows of a block."""
        block = self._block(node)
        if isinstance(block, Trace):
            return block if len(rows) == len(block.states) else block.select(rows)
        return block.find(rows) or recomputed(self.manifest, self.read, node, block, rows)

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


def _pick[T](what: str, name: str, known: dict[str, T]) -> T:
    if name not in known:
        raise BadInput(f"there is no {what} '{name}'; {choices(name, known)}")
    return known[name]


def chosen_seed[T](by_seed: dict[int, T], seed: int | None) -> int:
    """By default the first."""
    if seed is not None and seed not in by_seed:
        raise BadInput(f"there is no seed {seed}; the suite has {', '.join(map(str, by_seed))}")
    return next(iter(by_seed)) if seed is None else seed


def _for_seed[T](by_seed: dict[int, T], seed: int | None) -> T:
    return by_seed[chosen_seed(by_seed, seed)]
