"""Runs the jobs that the store lacks, longest chain first."""

from collections import defaultdict
from graphlib import TopologicalSorter

from shieldbench.execution.cluster import Cluster, WorkerDied
from shieldbench.execution.graph import ancestors, stored_inputs
from shieldbench.execution.job import Failure, Job
from shieldbench.execution.keys import Keys
from shieldbench.execution.progress import Progress


def missing(keys: Keys) -> list[str]:
    return [name for name, node in keys.graph.items() if node.stored and not keys.record(name)]


class Scheduler:
    def __init__(self, keys: Keys, cluster: Cluster, progress: Progress) -> None:
        self.keys, self.cluster, self.progress = keys, cluster, progress
        jobs = dict.fromkeys(missing(keys))
        self.inputs = {job: {need for need in stored_inputs(keys.graph, job) if need in jobs} for job in jobs}
        self.chain: dict[str, float] = defaultdict(float)
        for job in reversed(jobs):
            self.chain[job] += keys.graph[job].effort
            for need in self.inputs[job]:
                self.chain[need] = max(self.chain[need], self.chain[job])
        self.order = TopologicalSorter(self.inputs)
        self.failures: dict[str, Failure] = {}

    def run(self) -> dict[str, Failure]:
        """A failed job blocks its dependants, and nothing else."""
        self.order.prepare()
        ready: list[str] = []
        while self.order.is_active():
            if fresh := self.order.get_ready():
                ready = sorted([*ready, *fresh], key=self.chain.__getitem__)
            while ready and self.cluster.busy < self.cluster.workers:
                self._start(ready.pop())
            for job, outcome in self.cluster.collect(timeout=0.5) if self.cluster.busy else []:
                if isinstance(outcome, WorkerDied):
                    outcome = Failure("its process crashed or ran out of memory", str(outcome))
                if isinstance(outcome, Failure):
                    self._end(job, outcome)
                else:
                    self.keys.store.write(self._key(job), *outcome)
                    self._end(job)
            self.progress.running(self.cluster.progress())
        return self.failures

    def _start(self, job: str) -> None:
        graph = self.keys.graph
        if failed := self.inputs[job] & self.failures.keys():
            self._end(job, Failure(f"blocked by {graph[min(failed)].name}"))
        elif self.keys.record(job):  # an input ran again and came out the same
            self._end(job)
        else:
            nodes = {name: node.model_dump_json() for name, node in ancestors(graph, job).items()}
            inputs = {need: self.keys.store.read(self._key(need)) for need in stored_inputs(graph, job)}
            self.cluster.submit(job, Job(job, nodes, inputs, {name: self.keys.fingerprints[name] for name in nodes}))

    def _end(self, job: str, failure: Failure | None = None) -> None:
        if failure:
            self.failures[job] = failure
        self.order.done(job)
        self.progress.ended(job)

    def _key(self, job: str) -> str:
        key = self.keys.key(job)
        assert key, "a job starts only when its inputs are stored"
        return key
