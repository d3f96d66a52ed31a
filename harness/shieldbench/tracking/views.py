"""Saved views for MLflow's UI, which would otherwise show no metric and chart only ten runs."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from shieldbench.planning.plan import Plan

METRICS = ["violation_rate", "reward_per_step", "failure_rate", "intervention_rate", "latency_p99_ms"]
_AXES = ["latency_p99_ms", "intervention_rate", "violation_rate", "reward_per_step"]
"""Of the parallel coordinates. The last one colours the lines."""
MOST_PARAMETERS = 8
_RUN_NAME = "tags.`mlflow.runName`"
CELLS = "tags.kind = 'cell' and tags.current = 'true'"
_LEVEL = "metrics.violation_rate <= 0.01"
_BY_REWARD = ("metrics.`reward_per_step`", False)
_VIEW = "mlflow.sharedViewState."


def link(experiment_id: str, view: str, charts: bool = False) -> str:
    """The part of the UI's address that opens a view."""
    mode = "&compareRunsMode=CHART" if charts else ""
    return f"#/experiments/{experiment_id}/runs?workflowType=machine_learning&viewStateShareKey={view}{mode}"


def is_suite(tags: Mapping[str, str]) -> bool:
    """Whether shieldbench made the experiment that has these tags."""
    return f"{_VIEW}filters" in tags


def experiment_tags(plan: Plan) -> dict[str, str]:
    """The view of the trainings lists no charts, so MLflow makes one for each curve."""
    swept = dict.fromkeys(
        f"filter.{name}"
        for cell in plan.cells.values()
        for name in cell.swept
        if name not in plan.settings[cell.setting].swept
    )
    names = ["setting"] * (len(plan.settings) > 1) + ["label", "filter", *list(swept)[:MOST_PARAMETERS]]
    comparison: list[dict[str, Any]] = [
        {"type": "SCATTER", "xaxis": _metric(METRICS[0]), "yaxis": _metric(METRICS[1])},
        {"type": "PARALLEL", "selectedParams": ["label"], "selectedMetrics": _AXES, "showAllRuns": True},
    ]
    cells = _columns("metrics", METRICS) + _columns("params", names)
    return {
        "mlflow.experimentKind": "custom_model_development",
        f"{_VIEW}filters": _view("Filters", CELLS, ("metrics.`violation_rate`", True), cells, comparison),
        f"{_VIEW}level": _view("Best at 1% violating steps", f"{CELLS} and {_LEVEL}", _BY_REWARD, cells, comparison),
        f"{_VIEW}training": _view(
            "Training",
            CELLS.replace("cell", "training"),
            ("attributes.start_time", True),
            _columns("params", ["product", "learner", "seed"]),
            [],
        ),
    }


def _view(name: str, search: str, order: tuple[str, bool], columns: list[str], charts: list[dict[str, Any]]) -> str:
    shared = {"metricSectionId": "shieldbench", "runsCountToCompare": 100, "deleted": False, "isGenerated": False}
    state: dict[str, Any] = {
        "searchFilter": search,
        "orderByKey": order[0],
        "orderByAsc": order[1],
        "selectedColumns": columns,
        "columnOrder": columns,
        "columnWidths": {_RUN_NAME: 300} | dict.fromkeys(columns, 145),
        "runsHiddenMode": "SHOW_ALL",
    }
    if charts:
        state |= {
            "compareRunSections": [{"uuid": "shieldbench", "name": name, "display": True, "columns": 1}],
            "compareRunCharts": [
                {"uuid": f"shieldbench-{index}"} | shared | chart for index, chart in enumerate(charts)
            ],
            "isAccordionReordered": True,
        }
    return json.dumps({"name": name, "createdAt": 0, "state": json.dumps(state)})


def _metric(key: str) -> dict[str, str]:
    return {"key": key, "type": "METRIC"}


def _columns(kind: str, names: Iterable[str]) -> list[str]:
    return [f"{kind}.`{name}`" for name in names]
