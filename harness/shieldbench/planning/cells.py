"""The cells and jobs of one setting."""

import contextlib
import json
from collections.abc import Collection, Iterator
from typing import Any

from shieldbench import registry
from shieldbench.contracts.evaluation import Metric
from shieldbench.contracts.model import Model
from shieldbench.contracts.plugin import Plugin
from shieldbench.planning import expand
from shieldbench.planning.needs import accepted_types, signature
from shieldbench.planning.parsing import Candidate, Examiner, Parsed
from shieldbench.planning.plan import BySeed, Cell, Guarantee, Plan, Setting, Skipped
from shieldbench.planning.problems import Mismatch, Problem, collecting
from shieldbench.planning.references import Tree
from shieldbench.planning.wiring import Wiring
from shieldbench.simulation.rollout import Rollout, block_size
from shieldbench.simulation.setup import Horizon
from shieldbench.sources.shipping import within


class SettingPlanner:
    """Adds one setting, with its cells and jobs, to a plan.

    Args:
        plan: Is added to.
        parsed: The setting's plugins.
        optional: The keys of entries that are listed as skipped if they do not fit.
    """

    def __init__(self, plan: Plan, parsed: Parsed, optional: Collection[str] = ()) -> None:
        self.optional = optional
        self.misfits: dict[str, Mismatch] = {}
        """Why each of the optional entries does not fit."""
        self.plan = plan
        self.parsed = parsed
        self.suite = parsed.suite
        scenario = parsed.scenario or expand.ONLY_SCENARIO
        name = scenario + _suffix(parsed.swept)
        self.prefix = f"{name}/" if parsed.scenario else ""
        self.wirings = {
            seed: Wiring(plan.graph, seed, parsed.task, parsed.named, self.prefix, self.suite.delay)
            for seed in self.suite.seeds
        }
        self.first = self.wirings[self.suite.seeds[0]]
        self.setting = Setting(
            name=name,
            scenario=scenario,
            swept=parsed.swept,
            seeds=list(self.suite.seeds),
            task=self.first.get("task"),
            sensor=registry.describe(parsed.named["sensor"]),
            delay=self.suite.delay,
        )
        plan.settings[name] = self.setting

    def add_all(self) -> None:
        setting = self.setting
        setting.plant = self._by_seed("plant")
        setting.belief = self._by_seed("belief")
        self.first.check("sensor", self.parsed.named["sensor"])
        self.metrics = self._suitable(self.parsed.metrics)
        for product in self.suite.learn:
            with self._attempt(f"learn.{product}", product):
                setting.products[product] = self._by_seed(f"learn.{product}")
        cells = []
        for candidate in self.parsed.candidates:
            with self._attempt(candidate.key, candidate.label):
                cells.append(self._add_cell(candidate))
        for examiner in self.parsed.examiners:
            with self._attempt(examiner.key, examiner.key):
                self._add_examiner(examiner, cells)
        setting.metrics = registry.describe(self.metrics)
        setting.figures = registry.describe(self._suitable(self.parsed.figures))

    def _by_seed(self, key: str) -> BySeed:
        return {seed: wiring.get(key) for seed, wiring in self.wirings.items()}

    def _suitable(self, plugins: list[Plugin]) -> list[Any]:
        """The metrics or charts that suit the task."""
        suitable = []
        for plugin in plugins:
            key = f"{plugin.kind}s.{registry.type_name(type(plugin))}"
            with self._attempt(key, key):
                self.first.check(key, plugin)
                suitable.append(plugin)
        return suitable

    @contextlib.contextmanager
    def _attempt(self, key: str, label: str) -> Iterator[None]:
        """A part that does not fit is a problem of the suite, unless it may be skipped."""
        with collecting(self.parsed.problems):
            try:
                yield
            except Mismatch as mismatch:
                if not self.suite.skip_unsupported:
                    if key not in self.optional:
                        raise
                    self.misfits[key] = mismatch
                skipped = Skipped(setting=self.setting.name, label=label, reason=str(mismatch))
                if skipped not in self.plan.skipped:
                    self.plan.skipped.insert(0 if key in self.optional else len(self.plan.skipped), skipped)

    def _add_cell(self, candidate: Candidate) -> Cell:
        swept = self.parsed.swept | candidate.swept
        name = self.prefix + candidate.label + _suffix(candidate.swept if self.prefix else swept)
        if name in self.plan.cells:
            raise Problem(candidate.key, f"two cells would be named '{name}'")
        cell = Cell(
            name=name,
            setting=self.setting.name,
            label=candidate.label,
            type=registry.short_type(registry.type_name(type(candidate.plugin))),
            swept=swept,
            episodes=candidate.size.episodes,
            horizon=candidate.size.horizon,
        )
        for wiring in self.wirings.values():
            _add_controller(cell, candidate, wiring)
            _add_rollouts(cell, candidate, wiring, len(self.wirings), self.metrics)
        self.plan.cells[name] = cell
        return cell

    def _add_examiner(self, examiner: Examiner, cells: list[Cell]) -> None:
        name = examiner.name
        wanted = signature(examiner.key, examiner.plugin)[0].get("filter")
        if wanted is None:
            if examiner.plugin.kind == "probe" or examiner.labels is not None:
                raise Problem(examiner.key, f"{type(examiner.plugin).__name__}.build does not ask for a filter")
            jobs = {seed: self._examine(examiner, wiring, None) for seed, wiring in self.wirings.items()}
            self.plan.guarantees.append(Guarantee(name=name, setting=self.setting.name, cell=None, jobs=jobs))
            return
        if examiner.labels is None:
            others = [cell for cell in cells if cell.label not in self._probed_by_sibling(examiner)]
            chosen = [
                cell for cell in others if self.first.offers(cell.filter[self.first.seed], accepted_types(wanted))
            ]
        else:
            chosen = [cell for cell in cells if cell.label in examiner.labels]
        for cell in chosen:
            jobs = {seed: self._examine(examiner, wiring, cell) for seed, wiring in self.wirings.items()}
            if examiner.plugin.kind == "probe":
                cell.probes[name] = jobs
            else:
                self.plan.guarantees.append(Guarantee(name=name, setting=cell.setting, cell=cell.name, jobs=jobs))

    def _probed_by_sibling(self, examiner: Examiner) -> set[str]:
        """The labels that another probe of the same type lists. Two would fill the same columns."""
        siblings = (other for other in self.parsed.examiners if type(other.plugin) is type(examiner.plugin))
        return {label for other in siblings if other.plugin.kind == "probe" for label in other.labels or ()}

    def _examine(self, examiner: Examiner, wiring: Wiring, cell: Cell | None) -> str:
        given: dict[str, str | None] = {}
        if signature(examiner.key, examiner.plugin)[0].get("horizon") is Horizon:
            given["horizon"] = wiring.add("horizon", Horizon(steps=(cell or self.suite).horizon))
        if cell is None:
            return wiring.add(examiner.key, examiner.plugin, given)
        given |= _parts_of(cell, wiring)
        if any(isinstance(part, Plugin) and "trace" in part.signature()[0] for part in within(examiner.plugin)):
            given["trace"] = _first_block(cell, wiring)
        return wiring.add(examiner.key, examiner.plugin, given, f"{examiner.name} of {cell.name}")


def _add_controller(cell: Cell, candidate: Candidate, wiring: Wiring) -> None:
    """The cell's belief, nominal policy, filter and estimator, for the wiring's seed."""
    key = candidate.key
    seed = wiring.seed
    belief = wiring.add(f"{key}.belief", candidate.belief) if candidate.belief else wiring.get("belief")
    cell.belief[seed] = belief
    if candidate.nominal != "nominal":
        cell.nominal[seed] = wiring.get(f"learn.{candidate.nominal}")
    cell.filter[seed] = wiring.add(key, candidate.plugin, {"belief": belief} | cell.own_nominal(seed))
    estimator = wiring.estimator(
        f"{key}.estimator" if candidate.estimator else "estimator", candidate.estimator, belief
    )
    if estimator:
        cell.estimator[seed] = estimator


def _add_rollouts(cell: Cell, candidate: Candidate, wiring: Wiring, seeds: int, metrics: list[Metric]) -> None:
    given = _parts_of(cell, wiring)
    wanted = signature(candidate.key, candidate.plugin)[0].values()
    if not any(issubclass(accepted_types(annotation)[0], Model) for annotation in wanted):
        given["belief"] = None
    block = block_size(cell.horizon)
    cell.rollouts[wiring.seed] = []
    for first in range(0, cell.episodes, block):
        rollout = Rollout(seed=wiring.seed, first=first, count=min(block, cell.episodes - first), horizon=cell.horizon)
        job = rollout.in_cell_of(seeds * cell.episodes, metrics)
        cell.rollouts[wiring.seed].append(wiring.add("learn", job, given, f"roll out {cell.name}"))


def _first_block(cell: Cell, wiring: Wiring) -> str:
    """The job that stores the whole trace of the cell's first block. For a large cell it is one more."""
    job = wiring.graph[cell.rollouts[wiring.seed][0]]
    assert isinstance(job.plugin, Rollout)
    return wiring.add("learn", job.plugin.whole(), job.needs, f"roll out {cell.name}")


def _parts_of(cell: Cell, wiring: Wiring) -> dict[str, str | None]:
    """What a job on this cell gets, by argument."""
    seed = wiring.seed
    plant = wiring.plant(cell.estimator.get(seed))
    return {"filter": cell.filter[seed], "belief": cell.belief[seed], "plant": plant, **cell.own_nominal(seed)}


def _suffix(swept: Tree) -> str:
    values = (f"{name}={value if isinstance(value, str) else json.dumps(value)}" for name, value in swept.items())
    return f"[{', '.join(values)}]" if swept else ""
