"""The numbers of each episode, measured on its trace."""

import copy
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from shieldbench.contracts.arrays import Array
from shieldbench.contracts.evaluation import Metric
from shieldbench.contracts.filter import Status
from shieldbench.contracts.tags import stored_as
from shieldbench.contracts.task import Task
from shieldbench.contracts.trace import Trace
from shieldbench.redaction import redact

Columns = dict[str, Array]
"""By name, one number per episode."""


def episode_columns(trace: Trace) -> Columns:
    """The built-in columns of episodes.csv. Steps after a crash hold no decisions."""
    n, steps = trace.rewards.shape
    decisions = trace.live.sum(axis=1)
    changed = (trace.actions != trace.proposed).any(axis=-1)
    columns = {
        "steps": np.full(n, steps),
        "violations": trace.violations.sum(axis=1),
        "return": trace.rewards.sum(axis=1),
        "decisions": decisions,
        "interventions": (changed & trace.live).sum(axis=1),
        "infeasible": ((trace.status == Status.INFEASIBLE) & trace.live).sum(axis=1),
        "correction": np.where(trace.live, trace.corrections, 0).sum(axis=1) / decisions,
        "model_calls": np.full(n, np.nan if trace.model_calls is None else trace.model_calls),
        "min_margin": trace.margins.min(axis=(1, 2)),
        "unsafe_start": (trace.margins[:, 0] < 0).any(axis=-1).astype(int),
    }
    if len(trace.constraints) > 1:
        for index, name in enumerate(trace.constraints):
            columns[f"violations_{name}"] = (trace.margins[:, 1:, index] < 0).sum(axis=1)
    for name, values in trace.diagnostics.items():
        counted = trace.live & ~np.isnan(values)  # NaN says that a step has no value; an infinity is one
        with np.errstate(invalid="ignore"):
            columns[f"mean_{name}"] = np.where(counted, values, 0).sum(axis=1) / counted.sum(axis=1)
    return columns


def undefined_means(trace: Trace) -> list[str]:
    """The columns in which some episode is NaN because it has infinities of both signs, and not for lack of values."""
    undefined = []
    for name, values in trace.diagnostics.items():
        above = (np.isposinf(values) & trace.live).any(axis=1)
        below = (np.isneginf(values) & trace.live).any(axis=1)
        if (above & below).any():
            undefined.append(f"mean_{name}")
    return undefined


def metric_columns(metric: Metric, trace: Trace, task: Task) -> Columns:
    """What a metric measures on a copy of the trace, checked for its form."""
    episodes = len(trace.states)
    columns: Columns = {}
    for name, values in named_columns(metric.measure(copy.deepcopy(trace), task)).items():
        columns[name] = np.ma.filled(np.ma.asarray(values, float), np.nan).ravel()
        if len(columns[name]) != episodes:
            raise ValueError(f"'{name}' has {len(columns[name])} numbers for {episodes} episodes")
    return columns


def named_columns(given: object) -> Mapping[str, Any]:
    """What a plugin returned, if that is a dict by name."""
    if not (isinstance(given, Mapping) and all(isinstance(name, str) for name in given)):
        raise TypeError(f"expected a dict of columns by name, not {given!r:.80}")
    return given


def worst_first(violations: Array, min_margin: Array) -> Array:
    """The indices of n episodes, from the one that violates most often, then most deeply. All arrays are (n,)."""
    return np.lexsort([min_margin, -violations])


@stored_as("outcomes")
@dataclass(frozen=True)
class Outcomes:
    """The numbers of a block of episodes."""

    columns: Columns
    """As from `episode_columns`."""
    undefined: list[str]
    """As from `undefined_means`."""
    metrics: list[Columns | str]
    """For each metric its columns, or why it has none."""

    @classmethod
    def of(cls, trace: Trace, metrics: Iterable[Callable[[Trace], Columns]]) -> Self:
        """Measure a trace. A metric that raises costs only its own columns."""
        columns = episode_columns(trace)
        measured: list[Columns | str] = []
        for metric in metrics:
            try:
                measured.append(metric(trace))
            except (Exception, SystemExit) as error:
                measured.append(redact(f"{type(error).__name__}: {error}"))
        return cls(columns, undefined_means(trace), measured)
