"""What runs in a worker. Inputs and the product travel as bytes, so workers need no shared disk."""

import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass

from threadpoolctl import threadpool_limits

from shieldbench.contracts.log import Log
from shieldbench.execution.codec import encode
from shieldbench.execution.graph import Builder, Node
from shieldbench.execution.keys import fingerprints
from shieldbench.execution.store import Record, digest

SECONDS_BETWEEN_POSTS = 1.0


@dataclass(frozen=True)
class Failure:
    reason: str
    details: str = ""


@dataclass(frozen=True)
class Job:
    node: str
    graph: dict[str, str]
    """The node and its ancestors as JSON, since classes from plugin files cannot be pickled."""
    inputs: dict[str, bytes]
    fingerprints: dict[str, str]
    """As the driver saw them: a result of other code must not be stored under this job's key."""

    def __call__(self, post: Callable[[float], None]) -> tuple[bytes, Record] | Failure:
        started, posted = time.process_time(), time.monotonic()

        def progress(share: float) -> None:
            nonlocal posted
            if time.monotonic() > posted + SECONDS_BETWEEN_POSTS:
                posted = time.monotonic()
                post(share)

        log = Log(progress=progress)
        try:
            graph = {name: Node.model_validate_json(node) for name, node in self.graph.items()}
            if fingerprints(graph) != self.fingerprints:
                return Failure("its code changed during the run, or differs on the worker; run the suite again")
            with threadpool_limits(1):
                product = Builder(graph, self.inputs.__getitem__).build(self.node, log)
            promised = graph[self.node].plugin.signature()[1]
            if not isinstance(product, promised):
                raise TypeError(f"build returned a {type(product).__name__}, not a {promised.__name__}")
            content, seconds = encode(product), time.process_time() - started
            return content, Record(
                digest=digest(content), size=len(content), cpu_seconds=seconds, curves=log.curves, facts=log.facts
            )
        except (Exception, SystemExit) as error:
            return Failure(f"{type(error).__name__}: {error}", traceback.format_exc())
