"""Job keys. A key is known once the job's inputs are stored, since it covers their content."""

import functools
import uuid
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from shieldbench.contracts.files import File, Function
from shieldbench.contracts.plugin import Parameters, Plugin
from shieldbench.digests import digest_data
from shieldbench.planning.graph import Graph, ancestors
from shieldbench.sources.code import code_of, makers
from shieldbench.sources.reads import Disk
from shieldbench.sources.shipping import bundle_digest, origin, pack, within
from shieldbench.store.store import Record, Store, variant_key

REQUESTS_AT_ONCE = 32


def fingerprints(graph: Graph) -> dict[str, str]:
    """A digest of each node's parameters, present source and files, without the names of its inputs.

    A job's also covers the code of all that it rests on: a product holds numbers, but its methods stand in that code.
    """
    source = functools.cache(lambda maker: code_of(maker).digest)
    content = functools.cache(lambda file: bundle_digest(pack(file)[1]))
    own_code: set[str] = set()

    def expand(value: Any) -> Any:
        if isinstance(value, File):
            return content(value)
        if isinstance(value, Function):
            return [value.name, source(value)]
        if isinstance(value, Plugin):
            code = [source(maker) for maker in makers(value)]
            own_code.update(code)
            return expand(value.as_dict()) | {"type": [type(value).__name__, *code]}
        if isinstance(value, Parameters):
            return expand(value.as_dict())
        if isinstance(value, dict):
            return {key: expand(inner) for key, inner in value.items()}
        return [expand(inner) for inner in value] if isinstance(value, list | tuple) else to_jsonable_python(value)

    found = {}
    all_code: dict[str | None, set[str]] = {}
    for name, node in graph.items():
        own_code.clear()
        parameters = {key: value for key, value in expand(node.plugin).items() if key not in node.needs}
        all_code[name] = own_code.union(*(all_code.get(need, ()) for need in node.needs.values()))
        found[name] = digest_data([parameters, sorted(all_code[name])] if node.stored else parameters)
    return found


def folders_of(graph: Graph, job: str) -> list[Path]:
    """Those of the users' files that the job rests on."""
    parts = (part for node in ancestors(graph, job).values() for part in within(node.plugin))
    return [path.parent for path in map(origin, parts) if path]


class Keys:
    """Where a graph's jobs are in a store.

    What a job reads from disk is known only once it has run. So a job has a *base key*, which covers all the rest,
    and a result that read further files is stored as a variant of that key. It counts while those files are unchanged.

    Args:
        graph: The plan's.
        store: Is only read, unless `keep` is called.
        earlier: The fingerprints of an earlier run. With them no plugin is needed, and the latest variant counts.
        rerun: Jobs whose stored results are passed over.
        verify: Whether to read each product, so that a damaged one counts as missing.
    """

    def __init__(
        self,
        graph: Graph,
        store: Store,
        earlier: dict[str, str] | None = None,
        *,
        rerun: Collection[str] = (),
        verify: bool = False,
    ) -> None:
        self.graph = graph
        self.store = store
        self.fingerprints = fingerprints(graph) if earlier is None else earlier
        self.rerun = rerun
        self.records: dict[str, Record] = {}
        self._verify = verify
        self._disk = Disk() if earlier is None else None
        self._base_keys: dict[str, str] = {}
        self._keys: dict[str, str] = {}
        self._survey()

    def base_key(self, node: str) -> str | None:
        """None while an input is missing."""
        if node not in self._base_keys:
            inputs = {name: self._identity(need) for name, need in self.graph[node].needs.items() if need}
            if None in inputs.values():
                return None
            self._base_keys[node] = digest_data([self.fingerprints[node], inputs, self.graph[node].seed])
        return self._base_keys[node]

    def key(self, job: str) -> str:
        """Of a finished job."""
        return self._keys[job]

    def look_up(self, job: str) -> Record | None:
        """Asks the store again, if the job was not there before."""
        base = self.base_key(job)
        if base and job not in self.records and job not in self.rerun:
            key = self._current_variant(job, base)
            record = self.store.record(key, verify=self._verify) if key else None
            if key and record:
                self._keys[job] = key
                self.records[job] = record
        return self.records.get(job)

    def keep(self, job: str, content: bytes, record: Record) -> None:
        """Store the job's result. An earlier one stays, for the runs that rest on it."""
        key = self.base_key(job)
        assert key, "a job runs only when its inputs are stored"
        if record.reads or job in self.rerun or self.store.variants(key):
            key = variant_key(key, uuid.uuid4().hex[:12])
        self.store.write(key, content, record)
        stored = self.store.record(key)
        if stored is None:
            raise OSError(f"{self.graph[job].name} vanished from {self.store.address} as it was written")
        self._keys[job] = key
        self.records[job] = stored

    def finished(self) -> dict[str, str]:
        """The keys of the jobs that are in the store, by node."""
        return {name: self._keys[name] for name in self.graph if name in self.records}

    def missing(self) -> list[str]:
        return [name for name, node in self.graph.items() if node.stored and name not in self.records]

    def _current_variant(self, job: str, base: str) -> str | None:
        """The base key, unless it has variants. Then the latest of those whose files are unchanged."""
        variants = self.store.variants(base)
        if not variants:
            return base
        folders = folders_of(self.graph, job) if self._disk else []
        valid = (key for key, one in variants.items() if not self._disk or self._disk.still_has(one.reads, folders))
        return next(valid, None)

    def _survey(self) -> None:
        """In waves, so that an object store's requests overlap."""
        asked: set[str] = set()
        with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
            while True:
                wave = [job for job in self.missing() if job not in asked and self.base_key(job)]
                if not wave:
                    return
                asked.update(wave)
                list(map(self.look_up, wave) if self.store.local else pool.map(self.look_up, wave))

    def _identity(self, node: str) -> str | None:
        if not self.graph[node].stored:
            return self.base_key(node)
        return self.records[node].digest if node in self.records else None
