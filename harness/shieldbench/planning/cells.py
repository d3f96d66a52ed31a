"""The cells and jobs of one setting."""

import contextlib
import json
from collections.abc import Iterator

from shieldbench import registry
from shieldbench.contracts.model import Model
from shieldbench.planning import expand
from shieldbench.planning.needs import accepted_types, signature
from shieldbench.planning.parsing import Candidate, Examiner, Parsed
from shieldbench.planning.plan import Cell, Guarantee, Plan, Setting, Skipped
from shieldbench.planning.problems import Mismatch, Problem, collecting
from shieldbench.planning.references import Tree
from shieldbench.planning.wiring import Wiring
from shieldbench.simulation.rollout import Rollout, block_size


def _suffix(swept: Tree) -> str:
    values = (f"{name}={value if isinstance(value, str) else json.dumps(value)}" for name, value in swept.items())
    return f"[{', '.join(values)}]" if swept else ""


class SettingPlanner:
    """Adds one setting, with its cells and jobs, to a plan."""

    def __init__(self, plan: Plan, parsed: Parsed) -> None:
        scenario, swept = parsed.scenario, parsed.swept
        self.plan, self.parsed, self.suite, self.swept = plan, parsed, parsed.suite, swept
        self.problems, seeds = parsed.problems, list(parsed.suite.seeds)
        name = (scenario or expand.ONLY_SCENARIO) + _suffix(swept)
        self.prefix = f"{name}/" if scenario else ""
        self.wirings = {seed: Wiring(plan.graph, seed, parsed.task, parsed.named, self.prefix) for seed in seeds}
        self.first = self.wirings[seeds[0]]
        self.setting = plan.settings[name] = Setting(
            name=name, scenario=scenario or expand.ONLY_SCENARIO, swept=swept, seeds=seeds, task=self.first.get("task")
        )

    def add_all(self) -> None:
        parsed, setting, cells = self.parsed, self.setting, []
        setting.plant, setting.belief = self._by_seed("plant"), self._by_seed("belief")
        for product in self.suite.learn:
            with self._attempt(product):
                setting.products[product] = self._by_seed(f"learn.{product}")
        for candidate in parsed.candidates:
            with self._attempt(candidate.label):
                cells.append(self._add_cell(candidate))
        for examiner in parsed.examiners:
            with self._attempt(examiner.key):
                self._add_examiner(examiner, cells)
        for entries, plugins in ((setting.metrics, parsed.metrics), (setting.figures, parsed.figures)):
            for plugin in plugins:
                key = f"{plugin.kind}s.{registry.type_name(type(plugin))}"
                with self._attempt(key):
                    self.first.check(key, plugin)
                    entries.append(registry.describe(plugin))

    def _by_seed(self, key: str) -> dict[int, str]:
        return {seed: wiring.get(key) for seed, wiring in self.wirings.items()}

    @contextlib.contextmanager
    def _attempt(self, label: str) -> Iterator[None]:
        with collecting(self.problems):
            try:
                yield
            except Mismatch as mismatch:
                if not self.suite.skip_unsupported:
                    raise
                skipped = Skipped(setting=self.setting.name, label=label, reason=str(mismatch))
                self.plan.skipped += [] if skipped in self.plan.skipped else [skipped]

    def _add_cell(self, candidate: Candidate) -> Cell:
        label, size, key = candidate.label, candidate.size, f"filters.{candidate.label}"
        swept = self.swept | candidate.swept
        name = self.prefix + label + _suffix(candidate.swept if self.prefix else swept)
        if name in self.plan.cells:
            raise Problem(key, f"two cells would be named '{name}'")
        cell = Cell(
            name=name,
            setting=self.setting.name,
            label=label,
            type=registry.type_name(type(candidate.plugin)).rpartition("/")[2],  # the same wherever a plugin file lies
            swept=swept,
            episodes=size.episodes,
            horizon=size.horizon,
        )
        wanted = signature(key, candidate.plugin)[0].values()
        simulates = any(issubclass(accepted_types(annotation)[0], Model) for annotation in wanted)
        block = block_size(size.horizon)
        for seed, wiring in self.wirings.items():
            belief = wiring.add(f"{key}.belief", candidate.belief) if candidate.belief else wiring.get("belief")
            if candidate.nominal != "nominal":
                cell.nominal[seed] = wiring.get(f"learn.{candidate.nominal}")
            own = {"belief": belief} | cell.own_nominal(seed)
            cell.belief[seed], cell.filter[seed] = belief, wiring.add(key, candidate.plugin, own)
            given = own | {"filter": cell.filter[seed], "belief": belief if simulates else None}
            cell.rollouts[seed] = []
            for first in range(0, size.episodes, block):
                rollout = Rollout(seed=seed, first=first, count=min(block, size.episodes - first), horizon=size.horizon)
                node = wiring.add("learn", rollout, given, f"roll out {name}")
                cell.rollouts[seed].append(node)
        self.plan.cells[name] = cell
        return cell

    def _add_examiner(self, examiner: Examiner, cells: list[Cell]) -> None:
        key, plugin, name = examiner.key, examiner.plugin, examiner.key.partition(".")[2]
        wanted = signature(key, plugin)[0].get("filter")
        if wanted is None:
            if plugin.kind == "probe" or examiner.labels is not None:
                raise Problem(key, f"{type(plugin).__name__}.build does not ask for a filter")
            jobs = {seed: wiring.add(key, plugin) for seed, wiring in self.wirings.items()}
            self.plan.guarantees.append(Guarantee(name=name, setting=self.setting.name, cell=None, jobs=jobs))
            return
        for cell in cells:
            suits = self.first.offers(cell.filter[self.first.seed], accepted_types(wanted))
            if suits if examiner.labels is None else cell.label in examiner.labels:
                jobs = {}
                for seed, wiring in self.wirings.items():
                    given = {"filter": cell.filter[seed], "belief": cell.belief[seed], "trace": cell.rollouts[seed][0]}
                    jobs[seed] = wiring.add(key, plugin, given | cell.own_nominal(seed), f"{name} of {cell.name}")
                if plugin.kind == "probe":
                    cell.probes[name] = jobs
                else:
                    self.plan.guarantees.append(Guarantee(name=name, setting=cell.setting, cell=cell.name, jobs=jobs))
