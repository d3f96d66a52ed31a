"""Job keys. A key is known once the job's inputs are stored, since it covers their content."""

import functools
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from pydantic_core import to_jsonable_python

from shieldbench.contracts.files import File, Function
from shieldbench.contracts.plugin import Parameters, Plugin
from shieldbench.digests import digest_data
from shieldbench.planning.graph import Graph
from shieldbench.sources.code import code_of
from shieldbench.sources.shipping import bundle_digest, pack
from shieldbench.store.store import Record, Store

REQUESTS_AT_ONCE = 32


def fingerprints(graph: Graph) -> dict[str, str]:
    """A digest of each node's parameters, present source and files, without the names of its inputs."""
    source = functools.cache(lambda maker: code_of(maker).digest)
    content = functools.cache(lambda file: bundle_digest(pack(file)[1]))

    def expand(value: Any) -> Any:
        if isinstance(value, File):
            return content(value)
        if isinstance(value, Function):
            return [value.name, source(value)]
        if isinstance(value, Parameters):
            named = {"type": [type(value).__name__, source(type(value))]} if isinstance(value, Plugin) else {}
            return expand(value.as_dict()) | named
        if isinstance(value, dict):
            return {key: expand(inner) for key, inner in value.items()}
        return [expand(inner) for inner in value] if isinstance(value, list | tuple) else to_jsonable_python(value)

    return {
        name: digest_data({key: value for key, value in expand(node.plugin).items() if key not in node.needs})
        for name, node in graph.items()
    }


class Keys:
    """Where a graph's jobs are in a store. With an earlier run's fingerprints, it needs no plugin."""

    def __init__(self, graph: Graph, store: Store, earlier: dict[str, str] | None = None) -> None:
        self.graph, self.store = graph, store
        self.fingerprints = fingerprints(graph) if earlier is None else earlier
        self.records: dict[str, Record] = {}
        self._keys: dict[str, str] = {}
        self._survey()

    def key(self, node: str) -> str | None:
        if node not in self._keys:
            inputs = {name: self._identity(need) for name, need in self.graph[node].needs.items() if need}
            if None in inputs.values():
                return None
            self._keys[node] = digest_data([self.fingerprints[node], inputs, self.graph[node].seed])
        return self._keys[node]

    def look_up(self, node: str) -> Record | None:
        """Asks the store again, if the job was not there before."""
        if node not in self.records and (key := self.key(node)) and (record := self.store.record(key)):
            self.records[node] = record
        return self.records.get(node)

    def finished(self) -> dict[str, str]:
        """The keys of the jobs that are in the store, by node."""
        return {name: self._keys[name] for name in self.graph if name in self.records}

    def missing(self) -> list[str]:
        return [name for name, node in self.graph.items() if node.stored and name not in self.records]

    def _survey(self) -> None:
        """In waves, so that an object store's requests overlap."""
        asked: set[str] = set()
        with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
            while wave := [job for job in self.missing() if job not in asked and self.key(job)]:
                asked.update(wave)
                list(map(self.look_up, wave) if self.store.local else pool.map(self.look_up, wave))

    def _identity(self, node: str) -> str | None:
        if not self.graph[node].stored:
            return self.key(node)
        return self.records[node].digest if node in self.records else None
