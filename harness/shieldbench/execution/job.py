"""What runs in a worker. Inputs, users' files and the product travel as bytes, so workers need no shared disk."""

import json
import traceback
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field

from threadpoolctl import threadpool_limits

from shieldbench.digests import digest
from shieldbench.execution.keys import fingerprints
from shieldbench.execution.news import News, Reporter
from shieldbench.execution.watchdog import Remains, Watchdog
from shieldbench.planning.graph import Builder, Node
from shieldbench.sources.shipping import Shipment, relocated
from shieldbench.store.codec import encode
from shieldbench.store.store import Record


@dataclass(frozen=True)
class Failure:
    reason: str
    details: str = ""
    step: int | None = None

    def __str__(self) -> str:
        return self.reason if self.step is None else f"at step {self.step}: {self.reason}"


@dataclass(frozen=True)
class Job:
    node: str
    graph: dict[str, str]
    """The node and its ancestors as JSON, since classes from plugin files cannot be pickled."""
    inputs: dict[str, bytes]
    fingerprints: dict[str, str]
    """As the driver saw them: a result of other code must not be stored under this job's key."""
    shipment: Shipment
    checkpoint: bytes | None
    patience: float
    token: str = field(default_factory=lambda: uuid.uuid4().hex)

    def __call__(self, post: Callable[[News], None]) -> tuple[bytes, Record] | Failure:
        watchdog = Watchdog(self.token, self.patience)
        try:
            with watchdog:
                return self._build(Reporter(post, watchdog), watchdog)
        except (Exception, SystemExit) as error:
            return Failure(f"{type(error).__name__}: {error}", traceback.format_exc(), watchdog.step)

    def verdict(self, remains: Remains) -> Failure | None:
        """Why its process died; None if that may not be the job's fault."""
        if remains.hung:
            reason = f"it hung: no progress for {self.patience:g} s (--patience sets that limit)"
        elif remains.signal:
            reason = f"its process crashed: {remains.signal}"
        else:
            return None
        return Failure(reason, remains.traceback, remains.step)

    def _build(self, reporter: Reporter, watchdog: Watchdog) -> tuple[bytes, Record] | Failure:
        places, log = self.shipment.arrive(), reporter.log
        graph = {name: Node(**relocated(json.loads(node), places)) for name, node in self.graph.items()}
        if fingerprints(graph) != self.fingerprints:
            return Failure("its code changed during the run, or differs on the worker; run the suite again")
        if self.checkpoint:
            reporter.resume(self.checkpoint)
        with threadpool_limits(1):
            watchdog.feed()
            product = Builder(graph, self.inputs.__getitem__).build(self.node, log)
        promised = graph[self.node].plugin.signature()[1]
        if not isinstance(product, promised):
            raise TypeError(f"build returned a {type(product).__name__}, not a {promised.__name__}")
        content, seconds = encode(product), reporter.cpu_seconds
        return content, Record(
            digest=digest(content), size=len(content), cpu_seconds=seconds, curves=log.curves, facts=log.facts
        )
