"""Runs the jobs that the store lacks, longest chain first."""

import bisect
import functools
import uuid
from collections import Counter, defaultdict
from graphlib import TopologicalSorter
from typing import Any

from shieldbench.execution.cluster import Died, Pool
from shieldbench.execution.job import Failure, Job
from shieldbench.execution.keys import Keys
from shieldbench.execution.news import Listener, News
from shieldbench.execution.progress import Progress
from shieldbench.planning.graph import ancestors, stored_inputs
from shieldbench.simulation.rollout import Rollout
from shieldbench.sources.shipping import Shipment, within
from shieldbench.store.store import checkpoint_file

ATTEMPTS = 4
"""For a job whose process is killed or whose machine is lost."""
PATIENCE_WITH_STEPS, PATIENCE_WITH_LEARNING = 600.0, 6 * 3600.0
"""Seconds of silence. A rollout reports each step, but a learner need not report at all."""
INPUTS_IN_MEMORY = 8


class Scheduler:
    def __init__(self, keys: Keys, pool: Pool, progress: Progress, listen: Listener, patience: float | None) -> None:
        self.keys, self.pool, self.progress, self.listen, self.patience = keys, pool, progress, listen, patience
        self.graph, self.store = keys.graph, keys.store
        jobs = dict.fromkeys(keys.missing())
        self.inputs = {job: {need for need in stored_inputs(self.graph, job) if need in jobs} for job in jobs}
        self.chain: dict[str, float] = defaultdict(float)
        for job in reversed(jobs):
            self.chain[job] += self.graph[job].effort
            for need in self.inputs[job]:
                self.chain[need] = max(self.chain[need], self.chain[job])
        self.order = TopologicalSorter(self.inputs)
        self.ready: list[str] = []
        self.deaths: Counter[str] = Counter()
        self.checkpointed: set[str] = set()
        self.failures: dict[str, Failure] = {}
        self._read = functools.lru_cache(INPUTS_IN_MEMORY)(self.store.read)
        self._run = uuid.uuid4().hex

    def run(self) -> dict[str, Failure]:
        """A failed job blocks its dependants, and nothing else."""
        self.order.prepare()
        while self.order.is_active():
            self._fill()
            for job, outcome in self.pool.collect():
                self._settle(job, outcome)
            for job, news in self.pool.news():
                self._hear(job.node, news)
            self.progress.show()
        return self.failures

    def _fill(self) -> None:
        for job in self.order.get_ready():
            self._queue(job)
        for place in reversed(range(len(self.ready))):
            resources = self.graph[self.ready[place]].plugin.resources
            if not self.pool.has_cores(resources):  # smaller jobs would keep it waiting for ever
                break
            if self.pool.has_gpus(resources):
                self._start(self.ready.pop(place))

    def _queue(self, job: str) -> None:
        bisect.insort(self.ready, job, key=self.chain.__getitem__)

    def _start(self, job: str) -> None:
        if failed := self.inputs[job] & self.failures.keys():
            self._end(job, Failure(f"blocked by {self.graph[min(failed)].name}"))
        elif self.keys.look_up(job):  # an input ran again and came out the same, or another run did it
            self._end(job)
        else:
            self.pool.submit(self._job(job), self.graph[job].plugin.resources)
            self.progress.advanced(job, 0.0)

    def _job(self, job: str) -> Job:
        nodes = ancestors(self.graph, job)
        parts = (part for node in nodes.values() for part in within(node.plugin))
        if checkpoint := self.store.checkpoint(self._key(job)):
            self.checkpointed.add(job)
        stepwise = isinstance(self.graph[job].plugin, Rollout)
        return Job(
            node=job,
            graph={name: node.model_dump_json() for name, node in nodes.items()},
            inputs={need: self._read(self._key(need)) for need in stored_inputs(self.graph, job)},
            fingerprints={name: self.keys.fingerprints[name] for name in nodes},
            shipment=Shipment() if self.pool.session.private else Shipment.of(parts, self._run),
            checkpoint=checkpoint,
            patience=self.patience or (PATIENCE_WITH_STEPS if stepwise else PATIENCE_WITH_LEARNING),
        )

    def _hear(self, job: str, news: News) -> None:
        self.progress.advanced(job, news.share)
        if news.curves:
            self.listen(job, self._key(job), news.curves)
        if news.checkpoint:
            self.store.write_checkpoint(self._key(job), news.checkpoint)
            self.checkpointed.add(job)

    def _settle(self, job: Job, outcome: Any) -> None:
        node, key = job.node, self._key(job.node)
        if isinstance(outcome, Died):
            self._mourn(job, outcome)
            return
        if not isinstance(outcome, Failure):
            self.store.write(key, *outcome)
            if not self.keys.look_up(node):
                raise OSError(f"{self.graph[node].name} vanished from {self.store.address} as it was written")
        if node in self.checkpointed:
            self.store.remove(checkpoint_file(key))
        self._end(node, outcome if isinstance(outcome, Failure) else None)

    def _mourn(self, job: Job, died: Died) -> None:
        self.deaths[job.node] += 1
        if failure := job.verdict(died.remains):
            self._end(job.node, failure)
        elif self.deaths[job.node] < ATTEMPTS:
            self._queue(job.node)
        else:
            reason = f"its process crashed, exited or ran out of memory {ATTEMPTS} times"
            self._end(job.node, Failure(reason, died.cause, died.remains.step))

    def _end(self, job: str, failure: Failure | None = None) -> None:
        if failure:
            self.failures[job] = failure
        self.order.done(job)
        self.progress.ended(job)

    def _key(self, job: str) -> str:
        key = self.keys.key(job)
        assert key, "a job starts only when its inputs are stored"
        return key
