"""What runs in a worker. Inputs, users' files and the product travel as bytes, so workers need no shared disk."""

import json
import time
import traceback
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from threadpoolctl import threadpool_limits

from shieldbench.contracts.streams import stream
from shieldbench.digests import digest
from shieldbench.execution.constants import unchanged_constants
from shieldbench.execution.inputs import JobInputs
from shieldbench.execution.isolation import Isolation
from shieldbench.execution.keys import fingerprints
from shieldbench.execution.news import News, Reporter
from shieldbench.execution.watchdog import CrashReport, Watchdog
from shieldbench.planning.graph import Builder, Node
from shieldbench.simulation.generators import seed_globals
from shieldbench.simulation.rollout import Rollout
from shieldbench.sources.reads import Reads
from shieldbench.sources.shipping import Shipment, relocated
from shieldbench.store.codec import encode
from shieldbench.store.store import Record


@dataclass(frozen=True)
class Failure:
    reason: str
    details: str = ""
    step: int | None = None
    reads: Reads = field(default_factory=Reads)

    def __str__(self) -> str:
        return self.reason if self.step is None else f"at step {self.step}: {self.reason}"


@dataclass(frozen=True)
class Finished:
    content: bytes
    record: Record

    @property
    def reads(self) -> Reads:
        return self.record.reads


@dataclass(frozen=True)
class Died:
    """The job's process ended without an outcome."""

    report: CrashReport
    cause: str


Outcome = Finished | Failure | Died


@dataclass(frozen=True)
class Job:
    node: str
    graph: dict[str, str]
    """The node and its ancestors as JSON, since classes from plugin files cannot be pickled."""
    products: dict[str, bytes]
    """Those that it opens, by node."""
    fingerprints: dict[str, str]
    """As the driver saw them: a result of other code must not be stored under this job's key."""
    shipment: Shipment
    isolation: Isolation
    checkpoint: bytes | None
    patience: float
    token: str = field(default_factory=lambda: uuid.uuid4().hex)

    def __call__(self, post: Callable[[News], None], scratch: Path | None = None) -> Finished | Failure:
        """Run in this process. The caller sees to the `isolation`, and with any gives a folder, as for `JobInputs`."""
        watchdog = Watchdog(self.token, self.patience)
        inputs = JobInputs(scratch and scratch.resolve())
        try:
            with watchdog:
                return self._build(inputs, Reporter(post, watchdog, inputs), watchdog)
        except (Exception, SystemExit) as error:
            return Failure(f"{type(error).__name__}: {error}", traceback.format_exc(), watchdog.step, inputs.reads())

    def verdict(self, report: CrashReport) -> Failure | None:
        """Why its process died; None if that may not be the job's fault."""
        if report.hung:
            reason = f"it hung: no progress for {self.patience:g} s (--patience sets that limit)"
        elif report.signal:
            reason = f"its process crashed: {report.signal}"
        else:
            return None
        return Failure(reason, report.traceback, report.step)

    def _build(self, inputs: JobInputs, reporter: Reporter, watchdog: Watchdog) -> Finished | Failure:
        places = inputs.receive(self.shipment)
        graph = {name: Node(**relocated(json.loads(node), places)) for name, node in self.graph.items()}
        seed_globals(stream(0, "import"))
        inputs.load(graph, self.node)
        with inputs.unwatched():
            present = fingerprints(graph)
        if present != self.fingerprints:
            reason = "its code changed during the run, or differs on the worker; run the suite again"
            return Failure(reason, reads=inputs.reads())
        if self.checkpoint:
            reporter.resume(self.checkpoint)
        log = reporter.log
        with threadpool_limits(1), unchanged_constants(graph, self.node):
            watchdog.feed()
            seed_globals(stream(_seed_of(graph[self.node]), "job"))
            product = Builder(graph, self.products.__getitem__).build(self.node, log)
        promised = graph[self.node].plugin.signature()[1]
        if not isinstance(product, promised):
            raise TypeError(f"build returned a {type(product).__name__}, not a {promised.__name__}")
        content = encode(product)
        record = Record(
            digest=digest(content),
            size=len(content),
            cpu_seconds=reporter.cpu_seconds,
            curves=log.curves,
            facts=log.facts,
            reads=inputs.reads(),
            time=time.time(),
        )
        return Finished(content, record)


def _seed_of(job: Node) -> int:
    """The one in its key. A job without one serves every seed."""
    return job.plugin.seed if isinstance(job.plugin, Rollout) else job.seed or 0
