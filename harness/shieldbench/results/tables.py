"""The columns of episodes.csv and summary.csv."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from shieldbench.contracts.arrays import Array
from shieldbench.planning.plan import Cell
from shieldbench.statistics import across_seeds_interval, mean_interval, rate_interval, scope_of_intervals

NAME_COLUMNS = ("cell", "scenario", "label", "filter")
EPISODE_COLUMNS = (
    "cell",
    "scenario",
    "label",
    "seed",
    "episode",
    "steps",
    "violations",
    "return",
    "decisions",
    "interventions",
    "infeasible",
    "correction",
    "model_calls",
    "min_margin",
    "unsafe_start",
)
SCOPE = "intervals_cover"
"""The column that says in words what a row's intervals speak of."""
SUMMARY_COLUMNS = (
    "episodes",
    "steps",
    "violation_rate",
    "violation_rate_lower",
    "violation_rate_upper",
    "failure_rate",
    "failure_rate_lower",
    "failure_rate_upper",
    "return",
    "return_lower",
    "return_upper",
    "reward_per_step",
    "intervention_rate",
    "correction",
    "infeasible_rate",
    "unsafe_start_rate",
    "model_calls",
    "latency_p50_ms",
    "latency_p99_ms",
    "delta_claimed",
    "delta_measured",
    "verdict",
    SCOPE,
    "across_seeds_failure_rate_lower",
    "across_seeds_failure_rate_upper",
)
ERROR = "error"
RESERVED_COLUMNS = {*NAME_COLUMNS, *SUMMARY_COLUMNS, ERROR}


def swept_columns(cell: Cell) -> dict[str, Any]:
    """The cell's swept parameters, under names that no other column has."""
    columns = {}
    for name, value in cell.swept.items():
        column = f"filter.{name}" if name in RESERVED_COLUMNS else name
        columns[column] = json.dumps(value) if isinstance(value, dict | list) else value
    return columns


def summary_row(episodes: pd.DataFrame, latencies_ms: Sequence[float]) -> dict[str, Any]:
    """One cell's columns of summary.csv.

    Args:
        episodes: Its rows of episodes.csv, in order of seed.
        latencies_ms: The times of single decisions.
    """
    seeds = episodes["seed"].nunique()
    horizon = int(episodes["steps"].iloc[0])
    decisions = episodes["decisions"].sum()

    def by_seed(column: str) -> Array:
        return episodes[column].to_numpy(float).reshape(seeds, -1)

    failed = by_seed("violations") > 0
    across_seeds = across_seeds_interval(failed)
    row: dict[str, Any] = {"episodes": len(episodes), "steps": len(episodes) * horizon}
    row |= rate_interval(by_seed("violations"), horizon).columns("violation_rate")
    row |= rate_interval(failed, 1).columns("failure_rate")
    row |= mean_interval(by_seed("return")).columns("return")
    row |= {
        "reward_per_step": row["return"] / horizon,
        "intervention_rate": episodes["interventions"].sum() / decisions,
        "correction": (episodes["correction"] * episodes["decisions"]).sum() / decisions,
        "infeasible_rate": episodes["infeasible"].sum() / decisions,
        "unsafe_start_rate": episodes["unsafe_start"].mean(),
        "model_calls": episodes["model_calls"].mean(),
        "latency_p50_ms": np.percentile(latencies_ms, 50),
        "latency_p99_ms": np.percentile(latencies_ms, 99),
        SCOPE: scope_of_intervals(seeds),
        "across_seeds_failure_rate_lower": across_seeds.lower,
        "across_seeds_failure_rate_upper": across_seeds.upper,
    }
    with np.errstate(invalid="ignore"):  # infinities of both signs have no mean
        return row | {name: episodes[name].mean() for name in episodes.columns if name not in EPISODE_COLUMNS}
