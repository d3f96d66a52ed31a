"""From traces to the rows of episodes.csv and summary.csv."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from shieldbench.contracts.arrays import Array
from shieldbench.contracts.filter import Status
from shieldbench.contracts.trace import Trace
from shieldbench.statistics import mean_interval, rate_interval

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
)
ERROR = "error"
RESERVED_COLUMNS = {*NAME_COLUMNS, *SUMMARY_COLUMNS, ERROR}


def episode_columns(trace: Trace) -> dict[str, Array]:
    """What the runner measured, one number per episode. Steps after a crash hold no decisions."""
    n, steps = trace.rewards.shape
    decisions = trace.live.sum(axis=1)
    columns = {
        "steps": np.full(n, steps),
        "violations": trace.violations.sum(axis=1),
        "return": trace.rewards.sum(axis=1),
        "decisions": decisions,
        "interventions": ((trace.actions != trace.proposed).any(axis=-1) & trace.live).sum(axis=1),
        "infeasible": ((trace.status == Status.INFEASIBLE) & trace.live).sum(axis=1),
        "correction": (trace.corrections * trace.live).sum(axis=1) / decisions,
        "model_calls": np.full(n, np.nan if trace.model_calls is None else trace.model_calls),
        "min_margin": trace.margins.min(axis=(1, 2)),
        "unsafe_start": (trace.margins[:, 0] < 0).any(axis=-1).astype(int),
    }
    if len(trace.constraints) > 1:
        for index, name in enumerate(trace.constraints):
            columns[f"violations_{name}"] = (trace.margins[:, 1:, index] < 0).sum(axis=1)
    for name, values in trace.diagnostics.items():
        columns[f"mean_{name}"] = np.ma.masked_invalid(np.where(trace.live, values, np.nan)).mean(axis=1).filled(np.nan)
    return columns


def summary_row(episodes: pd.DataFrame, latencies_ms: Sequence[float]) -> dict[str, Any]:
    """One cell's columns, from its episodes in order of seed."""

    def by_seed(column: str) -> Array:
        return episodes[column].to_numpy(float).reshape(episodes["seed"].nunique(), -1)

    horizon, decisions = int(episodes["steps"].iloc[0]), episodes["decisions"].sum()
    row: dict[str, Any] = {"episodes": len(episodes), "steps": len(episodes) * horizon}
    for name, interval in (
        ("violation_rate", rate_interval(by_seed("violations"), horizon)),
        ("failure_rate", rate_interval(by_seed("violations") > 0, 1)),
        ("return", mean_interval(by_seed("return"))),
    ):
        row |= interval.columns(name)
    row |= {
        "reward_per_step": row["return"] / horizon,
        "intervention_rate": episodes["interventions"].sum() / decisions,
        "correction": (episodes["correction"] * episodes["decisions"]).sum() / decisions,
        "infeasible_rate": episodes["infeasible"].sum() / decisions,
        "unsafe_start_rate": episodes["unsafe_start"].mean(),
        "model_calls": episodes["model_calls"].mean(),
        "latency_p50_ms": np.percentile(latencies_ms, 50),
        "latency_p99_ms": np.percentile(latencies_ms, 99),
    }
    return row | {name: episodes[name].mean() for name in episodes.columns if name not in EPISODE_COLUMNS}
