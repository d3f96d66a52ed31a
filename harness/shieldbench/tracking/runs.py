"""What MLflow's runs hold, as plain data."""

import itertools
import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from shieldbench import registry
from shieldbench.digests import digest, digest_data
from shieldbench.execution.news import Curves
from shieldbench.planning.plan import Cell, Plan
from shieldbench.redaction import redact, without_credentials
from shieldbench.results.stored import trainings
from shieldbench.store.store import Record

if TYPE_CHECKING:
    from shieldbench.results.results import Results

KEY = "shieldbench.key"
CONTENT = "shieldbench.content"
"""A run gets this tag, its content's digest, last of all, so that one without it is known to be incomplete."""
CURRENT = "current"
SUITE_FILE = "suite.yaml"
_COLOURS = [
    "#1f77b4",
    "#ff7f0e",
    "#2ca02c",
    "#d62728",
    "#9467bd",
    "#8c564b",
    "#e377c2",
    "#7f7f7f",
    "#bcbd22",
    "#17becf",
]


class Point(NamedTuple):
    """One value of a metric's curve."""

    name: str
    step: int
    value: float


@dataclass(frozen=True)
class Run:
    """What a run is to hold. Its `key` says which run it is, and its `content` whether it has changed."""

    kind: str
    """cell, training or report."""
    name: str
    params: dict[str, str]
    jobs: Any
    """What else tells it from other runs: above all, keys of the store."""
    status: str = "FINISHED"
    tags: dict[str, str] = field(default_factory=dict)
    curves: Curves = field(default_factory=dict)
    files: dict[str, Path] = field(default_factory=dict)
    colour: str = ""
    live_key: str | None = None
    """For a training that has ended: the `key` that its run had while it ran."""

    @cached_property
    def key(self) -> str:
        return digest_data([self.kind, self.name, self.params, self.jobs])

    @property
    def keys(self) -> list[str]:
        """All under which MLflow may have it."""
        return [self.key, self.live_key] if self.live_key else [self.key]

    @property
    def artifacts(self) -> set[str]:
        return {SUITE_FILE, *self.files}

    @property
    def is_live(self) -> bool:
        return self.status == "RUNNING"

    @cached_property
    def points(self) -> set[Point]:
        return {Point(name, step, value) for name, curve in self.curves.items() for step, value in curve}

    @cached_property
    def content(self) -> str:
        files = {name: digest(file.read_bytes()) for name, file in self.files.items()}
        return digest_data([self.key, self.status, self.tags, self.curves, files])


def finished_runs(results: Results, files: Sequence[Path]) -> list[Run]:
    """One per cell and per learned product, and one for the report."""
    plan = results.plan
    keys = results.manifest.keys
    runs = [ended(run, keys[node], results.record(node)) for node, run in training_runs(plan).items() if node in keys]
    rows = {row["cell"]: row for row in results.summary.to_dict("records")}
    labels = dict.fromkeys(cell.label for cell in plan.cells.values())
    colours = dict(zip(labels, itertools.cycle(_COLOURS)))
    runs += [_cell_run(results, cell, rows[cell.name], colours[cell.label]) for cell in plan.cells.values()]
    shown = {file.relative_to(results.folder).as_posix(): file for file in files}
    return [*runs, Run("report", "report", {}, sorted({run.key for run in runs}), files=shown)]


def _cell_run(results: Results, cell: Cell, summary_row: Mapping[Any, Any], colour: str) -> Run:
    nodes = [node for blocks in cell.rollouts.values() for node in blocks]
    nodes += [node for jobs in cell.probes.values() for node in jobs.values()]
    keys = [results.manifest.keys.get(node) for node in nodes]
    metrics = _params({"": results.plan.settings[cell.setting].metrics})
    measured = dict(itertools.dropwhile(lambda column: column[0] != "episodes", summary_row.items()))
    return Run(
        "cell",
        cell.name,
        _cell_params(results.plan, cell),
        [keys, metrics],
        status="FAILED" if cell.name in results.failed else "FINISHED",
        tags=_words(measured),
        curves=_numbers(measured),
        colour=colour,
    )


def training_runs(plan: Plan) -> dict[str, Run]:
    """By node, as they are before their jobs start."""
    runs: dict[str, Run] = {}
    for setting, name, seed, node in trainings(plan):
        prefix = f"{setting}/" if len(plan.settings) > 1 else ""
        title = f"{prefix}learn {name} (seed {seed})"
        parts = {"learner": plan.graph[node].entry, "task": plan.graph[plan.settings[setting].task].entry}
        runs.setdefault(node, Run("training", title, _params({"product": name, "seed": seed} | parts), None))
    return runs


def running(training: Run, base_key: str, curves: Curves) -> Run:
    """A training under way. Its job's whole key is not known yet, since that depends on the files that it reads."""
    return replace(training, jobs=["running", base_key], status="RUNNING", curves=_finite(curves))


def ended(training: Run, key: str, record: Record) -> Run:
    """A training whose job is stored under `key`.

    A fact with the name of a curve would be a point at step 0, so the curve's end stands for it.
    """
    facts = record.facts | {"cpu_seconds": record.cpu_seconds}
    curves = _numbers(facts) | _finite(record.curves)
    base_key = key.partition("/")[0]
    live_key = running(training, base_key, {}).key
    return replace(training, jobs=key, tags=_words(facts), curves=curves, live_key=live_key)


def provenance_tags(provenance: Mapping[str, str]) -> dict[str, str]:
    """The commit and the libraries' versions, under the names that they have in MLflow."""
    names = {"commit": "mlflow.source.git.commit"}
    return {names.get(name, _valid(f"version.{name}")): _text(value) for name, value in provenance.items()}


def _cell_params(plan: Plan, cell: Cell) -> dict[str, str]:
    setting = plan.settings[cell.setting]
    seed = setting.seeds[0]
    nodes = {"filter": cell.filter[seed], "task": setting.task, "plant": setting.plant[seed]}
    nodes["belief"] = cell.belief[seed]
    parts = {name: plan.graph[node].entry for name, node in nodes.items()}
    if cell.estimator:
        parts |= {"sensor": setting.sensor, "estimator": plan.graph[cell.estimator[seed]].entry}
    sizes = {"seeds": setting.seeds, "episodes_per_seed": cell.episodes, "horizon": cell.horizon}
    sizes |= {"delay": setting.delay} if cell.estimator else {}
    return _params({"label": cell.label, "scenario": setting.scenario, "setting": setting.name} | parts | sizes)


def _params(tree: Mapping[str, Any]) -> dict[str, str]:
    return {_valid(name): _text(value) for name, value in _flatten(tree, "")}


def _flatten(tree: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    """`filter: {type: a, beta: 1}` becomes `filter = a` and `filter.beta = 1`."""
    for name, value in tree.items():
        nested = f"{prefix}.{name}" if prefix else name
        path = prefix if name == "type" else nested
        if isinstance(value, dict):
            yield from _flatten(value, path)
        elif value is not None:
            shown = _without_folders(value)
            yield path, shown if isinstance(shown, str) else json.dumps(shown, ensure_ascii=False)


def _without_folders(value: Any) -> Any:
    """Where a file lies says nothing of the run."""
    if isinstance(value, dict):
        return {name: _without_folders(inner) for name, inner in value.items()}
    if isinstance(value, list):
        return [_without_folders(inner) for inner in value]
    return registry.short_type(value) if isinstance(value, str) and value.startswith("/") else value


def _numbers(facts: Mapping[Any, Any]) -> Curves:
    """As metrics. What does not apply is left out."""
    return _finite({name: [(0, fact)] for name, fact in facts.items() if isinstance(fact, int | float)})


def _words(facts: Mapping[Any, Any]) -> dict[str, str]:
    """As tags."""
    return {_valid(name): _text(redact(fact)) for name, fact in facts.items() if isinstance(fact, str)}


def _finite(curves: Curves) -> Curves:
    """MLflow would show infinity as 1.8e308."""
    kept = {name: [(at, float(value)) for at, value in curve if math.isfinite(value)] for name, curve in curves.items()}
    return {_valid(name): curve for name, curve in kept.items() if curve}


def _valid(key: str) -> str:
    """One key with another character would make MLflow reject its whole batch."""
    return re.sub(r"[^\w. -]|^\.|^$", "_", key)[:250]


def _text(value: str) -> str:
    return without_credentials(value).replace("\0", "")[:5000]
