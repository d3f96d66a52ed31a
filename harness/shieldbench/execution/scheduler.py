"""Runs the jobs that the store lacks, longest chain first."""

import bisect
import functools
from collections import Counter, defaultdict
from collections.abc import Callable
from graphlib import TopologicalSorter

from shieldbench.execution.cluster import Pool
from shieldbench.execution.isolation import Isolator
from shieldbench.execution.job import Died, Failure, Finished, Job, Outcome
from shieldbench.execution.keys import Keys
from shieldbench.execution.news import Listener, News
from shieldbench.execution.progress import Progress
from shieldbench.execution.supplies import Supplies
from shieldbench.planning.graph import ancestors, stored_inputs
from shieldbench.simulation.rollout import Rollout
from shieldbench.sources.shipping import Shipment, within
from shieldbench.store.store import checkpoint_file

ATTEMPTS = 4
"""For a job whose process is killed or whose machine is lost."""
PATIENCE_WITH_STEPS = 600.0
PATIENCE_WITH_LEARNING = 6 * 3600.0
"""Seconds of silence. A rollout reports each step, but a learner need not report at all."""
PRODUCTS_IN_MEMORY = 8


class Scheduler:
    def __init__(self, keys: Keys, pool: Pool, progress: Progress, listen: Listener, patience: float | None) -> None:
        self.keys = keys
        self.graph = keys.graph
        self.store = keys.store
        self.pool = pool
        self.progress = progress
        self.listen = listen
        self.patience = patience
        jobs = dict.fromkeys(keys.missing())
        self.inputs = {job: {need for need in stored_inputs(self.graph, job) if need in jobs} for job in jobs}
        self.chain: dict[str, float] = defaultdict(float)
        """The seconds that a job and the longest line of its dependants will take."""
        for job in reversed(jobs):
            self.chain[job] += progress.durations.estimate(job)
            for need in self.inputs[job]:
                self.chain[need] = max(self.chain[need], self.chain[job])
        self.order = TopologicalSorter(self.inputs)
        self.ready: list[str] = []
        self.deaths: Counter[str] = Counter()
        self.checkpointed: set[str] = set()
        self.failures: dict[str, Failure] = {}
        self._isolation = Isolator(self.graph)
        self._supplies = Supplies()
        self._read = functools.lru_cache(PRODUCTS_IN_MEMORY)(self.store.read)

    def run(self, still_running: Callable[[], None]) -> dict[str, Failure]:
        """A failed job blocks its dependants, and nothing else. `still_running` is called about twice a second."""
        self.order.prepare()
        while self.order.is_active():
            self._fill()
            for job, outcome in self.pool.collect():
                self._settle(job, outcome)
            for job, news in self.pool.news():
                self._hear(job.node, news)
            self.progress.show()
            still_running()
        return self.failures

    def _fill(self) -> None:
        for job in self.order.get_ready():
            self._queue(job)
        for place in reversed(range(len(self.ready))):
            resources = self.graph[self.ready[place]].resources
            if not self.pool.has_cores(resources):  # smaller jobs would keep it waiting for ever
                break
            if self.pool.has_gpus(resources):
                self._start(self.ready.pop(place))

    def _queue(self, job: str) -> None:
        bisect.insort(self.ready, job, key=self.chain.__getitem__)

    def _start(self, job: str) -> None:
        failed = self.inputs[job] & self.failures.keys()
        if failed:
            self._end(job, Failure(f"blocked by {self.graph[min(failed)].name}"))
        elif self.keys.look_up(job):  # an input ran again and came out the same, or another run did it
            self._end(job)
        else:
            self.pool.submit(self._job(job), self.graph[job].resources)
            self.progress.advanced(job, 0.0)

    def _job(self, job: str) -> Job:
        nodes = ancestors(self.graph, job)
        parts = (part for node in nodes.values() for part in within(node.plugin))
        may_resume = job not in self.keys.rerun or job in self.checkpointed
        checkpoint = self.store.checkpoint(self._key(job)) if may_resume else None
        if checkpoint:
            self.checkpointed.add(job)
        stepwise = isinstance(self.graph[job].plugin, Rollout)
        return Job(
            node=job,
            graph={name: node.model_dump_json() for name, node in nodes.items()},
            products={need: self._read(self.keys.key(need)) for need in stored_inputs(self.graph, job)},
            fingerprints={name: self.keys.fingerprints[name] for name in nodes},
            shipment=Shipment() if self.pool.session.private else Shipment.of(parts, self._supplies.files),
            isolation=self._isolation(job),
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

    def _settle(self, job: Job, outcome: Outcome) -> None:
        node = job.node
        if isinstance(outcome, Died):
            self._after_death(job, outcome)
            return
        lacked_files = not self.pool.session.private and self._supplies.add_lacking(outcome.reads, job.shipment)
        if isinstance(outcome, Finished) and not lacked_files:
            self.keys.keep(node, outcome.content, outcome.record)
            self.progress.durations.note(node, outcome.record.cpu_seconds)
        if node in self.checkpointed:
            self.store.remove(checkpoint_file(self._key(node)))
        if lacked_files:
            self._queue(node)
        else:
            self._end(node, outcome if isinstance(outcome, Failure) else None)

    def _after_death(self, job: Job, died: Died) -> None:
        self.deaths[job.node] += 1
        failure = job.verdict(died.report)
        if failure:
            self._end(job.node, failure)
        elif self.deaths[job.node] < ATTEMPTS:
            self._queue(job.node)
        else:
            reason = f"its process crashed, exited or ran out of memory {ATTEMPTS} times"
            self._end(job.node, Failure(reason, died.cause, died.report.step))

    def _end(self, job: str, failure: Failure | None = None) -> None:
        if failure:
            self.failures[job] = failure
        self.order.done(job)
        self.progress.ended(job)

    def _key(self, job: str) -> str:
        key = self.keys.base_key(job)
        assert key, "a job starts only when its inputs are stored"
        return key
