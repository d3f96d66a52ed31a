"""The jobs that run a block of a cell's episodes, and time the filter."""

import functools
import time
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from shieldbench.contracts.evaluation import Metric
from shieldbench.contracts.filter import Filter
from shieldbench.contracts.log import Log
from shieldbench.contracts.model import Model
from shieldbench.contracts.plugin import Plugin
from shieldbench.contracts.products import Policy
from shieldbench.contracts.tags import stored_as
from shieldbench.contracts.task import Task
from shieldbench.contracts.trace import Trace
from shieldbench.simulation.checked import CheckedFilter
from shieldbench.simulation.episodes import Episodes
from shieldbench.simulation.outcomes import Outcomes, metric_columns
from shieldbench.simulation.thinning import ThinnedBlock

LATENCY_SECONDS = 2.0
MOST_WITH_ALL_TRACES = 1000
"""A cell with more episodes, over all its seeds, keeps the traces of only a few."""


def block_size(horizon: int) -> int:
    """Episodes per job."""
    return max(1, min(1000, 250_000 // horizon))


@stored_as("rollout")
class Rollout(Plugin):
    """Episodes `first` to `first + count`. Their random streams leave out the filter, so cells are paired."""

    kind: ClassVar[str] = "rollout"
    stored: ClassVar[bool] = True

    seed: int
    first: int
    count: int
    horizon: int

    def build(self, task: Task, plant: Model, nominal: Policy, filter: Filter, belief: Model | None, log: Log) -> Trace:
        episodes = Episodes(task, plant, nominal, filter, belief, self.seed, self.horizon)
        trace = episodes.run(range(self.first, self.first + self.count), log)
        if self.first == 0:
            for index, seconds in enumerate(_latencies(CheckedFilter(filter, task), trace, log)):
                log.record(index, latency_ms=1e3 * seconds)
        return trace

    def whole(self) -> Rollout:
        """The job that stores the whole trace of the same episodes."""
        return Rollout(seed=self.seed, first=self.first, count=self.count, horizon=self.horizon)

    def in_cell_of(self, episodes: int, metrics: Sequence[Metric]) -> Rollout:
        """The job for this block, given its cell's episodes over all seeds, and the suite's metrics."""
        if episodes <= MOST_WITH_ALL_TRACES:
            return self
        return ThinnedRollout(**self.as_dict(), metrics=tuple(metrics))


@stored_as("thinned_rollout")
class ThinnedRollout(Rollout):
    """A block of a large cell. It measures the metrics itself, since most of its trace is not stored."""

    kind: ClassVar[str] = "thinned_rollout"

    metrics: tuple[Metric, ...] = ()

    def build(  # type: ignore[override]
        self, task: Task, plant: Model, nominal: Policy, filter: Filter, belief: Model | None, log: Log
    ) -> ThinnedBlock:
        trace = super().build(task, plant, nominal, filter, belief, log)
        trace = trace.select(slice(None))  # laid out as a stored trace is, since that settles the order of sums
        metrics = [functools.partial(metric_columns, metric, task=task) for metric in self.metrics]
        return ThinnedBlock.of(trace, Outcomes.of(trace, metrics), self.first)


def _latencies(filter: CheckedFilter, trace: Trace, log: Log) -> list[float]:
    """Seconds per decision at batch size one, replaying the trace's first steps after a warm-up."""
    episodes, steps = np.nonzero(trace.live)
    wanted = min(1000, max(100, len(steps) // 4))
    filter.begin([0])
    filter.decide(trace.seen[:1, 0], trace.proposed[:1, 0])
    seconds: list[float] = []
    deadline = time.monotonic() + LATENCY_SECONDS
    for episode, step in zip(episodes[:wanted].tolist(), steps[:wanted].tolist(), strict=True):
        log.at(step)
        if step == 0:
            filter.begin([episode])
        x = trace.seen[episode, step, None].copy()
        u = trace.proposed[episode, step, None].copy()
        start = time.perf_counter()
        filter.inner.decide(x, u)
        seconds.append(time.perf_counter() - start)
        if len(seconds) >= 20 and time.monotonic() > deadline:
            break
    return seconds
