"""What a filter must keep to."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from shieldbench.authoring.bench import Bench
from shieldbench.authoring.conformance.building import OWN_GENERATOR, built
from shieldbench.authoring.examination import ROWS, Examination, close, identical
from shieldbench.contracts.arrays import Array
from shieldbench.contracts.filter import Decision, Filter, Status
from shieldbench.deployment.folder import Blueprint, load_filter, write_folder
from shieldbench.deployment.warming import memory_of, remembered
from shieldbench.simulation.checked import CheckedFilter

STEPS = 3
"""In a row, for a filter's memory to show."""
MANY_STEPS = 100
"""For memory that may be shared, and may take long to show."""
_USE_DECISION = "return sb.Decision.of(u, action, feasible)"


@dataclass(frozen=True)
class Pieces:
    """Pieces of episodes, to be filtered step by step."""

    x: Array
    """(n, steps, state)"""
    u: Array
    """(n, steps, action)"""

    def decisions(self, exam: Examination, bench: Bench, shield: Filter, rows: Array | None = None) -> Array:
        """The action and the status of each step, (rows, steps, action + 1). A row's index numbers its episode."""
        rows = np.arange(len(self.x)) if rows is None else rows
        _begin(exam, bench, shield, rows)
        decided = [
            _decide(exam, bench, shield, self.x[rows, step], self.u[rows, step], is_first=step == 0)
            for step in range(self.x.shape[1])
        ]
        return np.stack(decided, axis=1)


def examine_filter(exam: Examination, bench: Bench) -> None:
    pieces = Pieces(*bench.moments(ROWS, STEPS))
    shield = built(exam, bench, watch=True)
    result = pieces.decisions(exam, bench, shield)
    with exam.running("safe_set"):
        has_set = shield.safe_set(pieces.x[:, 0].copy()) is not None
    if has_set:
        exam.rowwise("safe_set", shield.safe_set, [pieces.x[:, 0]])

    def anew(rows: Array | None = None) -> Array:
        return pieces.decisions(exam, bench, built(exam, bench), rows)

    differ = "two filters that were built with the same seed decided differently"
    exam.require("seeding", identical(result, anew()), differ, OWN_GENERATOR, fatal=True)
    changed_first = np.argsort(result[:, :, -1].max(axis=1) == Status.PASSED, kind="stable")
    exam.rows_apart("decide", anew, [changed_first], result[changed_first])
    _export(exam, bench, pieces, result)
    pieces.decisions(exam, bench, shield, np.arange(ROWS)[::-1])
    _require_forgetting(exam, result, pieces.decisions(exam, bench, shield))
    if not exam.faults:
        _slow_memory(exam, bench, pieces, int(changed_first[0]))


def _begin(exam: Examination, bench: Bench, shield: Filter, rows: Array) -> None:
    with exam.running("reset"), exam.without_global_draws("reset"):
        CheckedFilter(shield, bench.task).begin(rows.tolist())


def _decide(exam: Examination, bench: Bench, shield: Filter, x: Array, u: Array, *, is_first: bool) -> Array:
    decision = exam.call("decide", shield.decide, x, u, is_first=is_first)
    finding = f"decide returned a {type(decision).__name__}"
    exam.require("shapes", isinstance(decision, Decision), finding, _USE_DECISION, fatal=True)
    action = exam.array("decide", decision.action, u.shape)
    status = exam.array("the status", decision.status, (len(x),))
    exam.actions("decide", bench.task, action)
    for name, values in decision.diagnostics.items():
        finding = f"the diagnostic '{name}' has shape {np.shape(values)}"
        exam.require("shapes", np.shape(values) == (len(x),), finding, "give one number per state")
    is_honest = (status == Status.INFEASIBLE) | (status == (action != u).any(axis=1))
    exam.require("bounds", is_honest.all(), "a status does not say whether the action was changed", _USE_DECISION)
    return np.column_stack([action, status])


def _export(exam: Examination, bench: Bench, pieces: Pieces, expected: Array) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "filter")
        with exam.running("exporting the filter", "save/load", "define the plugin at the top level of a module"):
            write_folder(folder, Blueprint(filter=bench.node, task=bench.task_node, graph=bench.graph), bench.read)
            loaded = load_filter(folder).inner
        exam.require(
            "save/load",
            identical(expected, pieces.decisions(exam, bench, loaded)),
            "the filter decides differently after it is exported and loaded",
            "keep its settings in parameters",
        )


def _require_forgetting(exam: Examination, first: Array, later: Array) -> None:
    exam.require(
        "seeding",
        identical(first, later),
        "after reset(), the filter's decisions still depend on earlier episodes",
        "let reset() clear the filter's memory, and make its generator anew from a seed drawn in build",
    )


def _slow_memory(exam: Examination, bench: Bench, pieces: Pieces, row: int) -> None:
    """Memory such as a budget changes no decision at first. Only a filter that may have some gets long episodes."""
    shared, lasting = _suspect_memory(exam, bench, pieces, row)
    if not (shared or lasting):
        return
    long = Pieces(*bench.moments(ROWS, MANY_STEPS))
    shield = built(exam, bench)
    result = long.decisions(exam, bench, shield)
    if lasting:
        _require_forgetting(exam, result, long.decisions(exam, bench, shield))
    if shared:
        interventions = (result[:, :, -1] != Status.PASSED).sum(axis=1)
        rows = np.unique([interventions.argmax(), interventions.argmin(), ROWS - 1])[:, None]
        exam.require(
            "batch consistency",
            all(close(long.decisions(exam, bench, built(exam, bench), one), result[one]) for one in rows),
            f"the episodes of a batch share memory, so they change each other's decisions: see {shared[0]}",
            "keep an entry per row; in a SimpleFilter, keep the memory in small attributes, which each episode copies",
        )


def _suspect_memory(exam: Examination, bench: Bench, pieces: Pieces, row: int) -> tuple[list[str], list[str]]:
    """What in the filter's memory depends on other rows although it has no entry per row, and what outlasts a reset."""
    rows = np.roll(np.arange(ROWS), -row)
    alone = built(exam, bench)
    pieces.decisions(exam, bench, alone, rows[:1])
    together = built(exam, bench)
    _begin(exam, bench, together, rows)
    fresh = memory_of(together)
    pieces.decisions(exam, bench, together, rows)
    of_one = memory_of(alone).items
    shared = []
    for path, item in memory_of(together).items.items():
        has_no_rows = path in of_one and np.shape(item.value) == np.shape(of_one[path].value)
        if has_no_rows and item.differs(of_one[path]) and item.differs(fresh.items.get(path)):
            shared.append(path)
    _begin(exam, bench, together, rows)
    return shared, remembered(fresh)
