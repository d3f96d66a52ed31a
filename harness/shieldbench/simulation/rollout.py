"""The job that runs a block of a cell's episodes, and times the filter."""

import time
from typing import ClassVar

import numpy as np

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

LATENCY_SECONDS = 2.0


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
