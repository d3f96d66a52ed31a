"""What a metric must keep to."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from shieldbench.authoring.bench import Bench
from shieldbench.authoring.examination import Examination
from shieldbench.contracts.arrays import Array


def examine_metric(exam: Examination, bench: Bench) -> None:
    from shieldbench.results.tables import EPISODE_COLUMNS, SUMMARY_COLUMNS  # needs pandas

    metric: Any = bench.plugin
    fields = {name: value for name, value in vars(bench.trace).items() if isinstance(value, np.ndarray)}
    names: set[str] = set()

    def measure(*arrays: Array) -> Array:
        replaced: dict[str, Any] = dict(zip(fields, arrays, strict=True))
        columns = metric.measure(dataclasses.replace(bench.trace, **replaced), bench.task)
        _require_columns(exam, columns, len(arrays[0]))
        names.update(columns)
        table: Array = np.column_stack([np.asarray(values, float) for values in columns.values()])
        return np.asarray(np.nan_to_num(table))  # NaN is allowed

    exam.rowwise("measure", measure, list(fields.values()), (None,))
    taken = sorted(names & {*EPISODE_COLUMNS, *SUMMARY_COLUMNS})
    exam.require("shapes", not taken, f"the tables have these columns already: {taken}", "rename them")


def _require_columns(exam: Examination, columns: Any, episodes: int) -> None:
    is_table = isinstance(columns, Mapping) and columns and all(isinstance(name, str) for name in columns)
    exam.require("shapes", is_table, "measure gave no named columns", 'return {"name": values}', fatal=True)
    for name, values in columns.items():
        finding = f"the column '{name}' has shape {np.shape(values)} for {episodes} episodes"
        exam.require("shapes", np.shape(values) == (episodes,), finding, "give one number per episode", fatal=True)
