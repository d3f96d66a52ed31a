"""Computes again the episodes whose traces a large cell did not keep."""

import contextlib
import dataclasses
import random
import sys
from collections.abc import Callable, Iterator

import numpy as np
from threadpoolctl import threadpool_limits

from shieldbench import registry
from shieldbench.contracts.log import Log
from shieldbench.contracts.streams import stream
from shieldbench.contracts.trace import Trace
from shieldbench.errors import BadInput
from shieldbench.execution.keys import fingerprints
from shieldbench.planning.graph import Builder, Node, ancestors
from shieldbench.redaction import redact
from shieldbench.results.manifest import Manifest
from shieldbench.simulation.generators import seed_globals
from shieldbench.simulation.rollout import Rollout
from shieldbench.simulation.thinning import ThinnedBlock

UNKNOWN_CAUSE = "a library, a data file or the processor has changed since the run, or a plugin does not repeat itself"


def recomputed(manifest: Manifest, read: Callable[[str], bytes], node: str, block: ThinnedBlock, rows: range) -> Trace:
    """Raises `BadInput` with the cause, unless the episodes come out as they did in their job.

    Args:
        manifest: Of the run.
        read: Gives a node's stored product.
        node: The block's job.
        block: What that job stored.
        rows: The wanted episodes, counted from the block's first.
    """
    job = manifest.plan.graph[node]
    whole = range(job.entry["count"])
    for attempt in dict.fromkeys([rows, whole]):  # in a smaller batch, a network may round differently
        try:
            trace = _run(manifest, read, node, attempt)
        except Exception as error:
            problem = redact(f"{type(error).__name__}: {error}")
            raise BadInput(f"{job.name} did not keep this trace, and cannot run again: {problem}") from error
        difference = block.difference(trace, attempt)
        if difference is None:
            difference = block.difference_in_diagnostics(trace, attempt)
            if difference and not _changed(manifest, node):  # a diagnostic may be a time, which never repeats
                difference = None
        if difference is None:
            trace = dataclasses.replace(trace, model_calls=block.kept.model_calls)
            return trace.select(slice(None) if attempt == rows else rows)
    assert difference
    row, quantity = difference
    episode = job.entry["first"] + row
    changed = ", ".join(_changed(manifest, node))
    cause = f"the code or files of {changed} have changed since the run; restore them, or run it again"
    raise BadInput(
        f"{job.name} did not keep this trace, and episode {episode} now differs in its {quantity}: "
        + (cause if changed else UNKNOWN_CAUSE)
    )


def _run(manifest: Manifest, read: Callable[[str], bytes], node: str, rows: range) -> Trace:
    graph = manifest.plan.graph
    job = graph[node]
    first = job.entry["first"] + rows.start
    rollout = Rollout(seed=job.entry["seed"], first=first, count=len(rows), horizon=job.entry["horizon"])
    entry = registry.describe(rollout)
    again = Node(name=job.name, kind=rollout.kind, entry=entry, needs=job.needs, seed=None, stored=True)
    with _keeping_global_generators(), threadpool_limits(1):
        seed_globals(stream(rollout.seed, "job"))
        trace: Trace = Builder(graph | {node: again}, read).build(node, Log())
    return trace


def _changed(manifest: Manifest, node: str) -> list[str]:
    """The names of the block's parts whose code or files are not those of the run."""
    parts = ancestors(manifest.plan.graph, node)
    del parts[node]  # its metrics play no part
    present = fingerprints(parts)
    return [part.name for name, part in parts.items() if present[name] != manifest.fingerprints.get(name)]


@contextlib.contextmanager
def _keeping_global_generators() -> Iterator[None]:
    """They are seeded as in the job, but belong to the caller."""
    with contextlib.ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
        if "torch" in sys.modules:
            stack.enter_context(sys.modules["torch"].random.fork_rng(devices=[]))
        yield
