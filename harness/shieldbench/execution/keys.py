"""Job keys. A key is known once the job's inputs are stored, since it covers their content."""

import functools
from typing import Any

from pydantic_core import to_jsonable_python

from shieldbench.contracts.files import File, Function
from shieldbench.contracts.plugin import Parameters, Plugin
from shieldbench.execution.graph import Graph
from shieldbench.execution.shipping import bundle_digest, pack
from shieldbench.execution.sources import code_of
from shieldbench.execution.store import Record, Store, digest_data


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
    def __init__(self, graph: Graph, store: Store) -> None:
        self.graph, self.store, self.fingerprints = graph, store, fingerprints(graph)
        self._keys: dict[str, str] = {}
        self._records: dict[str, Record] = {}

    def key(self, node: str) -> str | None:
        if node not in self._keys:
            inputs = {name: self._identity(need) for name, need in self.graph[node].needs.items() if need}
            if None in inputs.values():
                return None
            self._keys[node] = digest_data([self.fingerprints[node], inputs, self.graph[node].seed])
        return self._keys[node]

    def record(self, node: str) -> Record | None:
        if node not in self._records and (key := self.key(node)) and (record := self.store.record(key)):
            self._records[node] = record
        return self._records.get(node)

    def finished(self) -> dict[str, str]:
        """The keys of the jobs that are in the store, by node."""
        return {name: self._keys[name] for name, node in self.graph.items() if node.stored and self.record(name)}

    def _identity(self, node: str) -> str | None:
        if not self.graph[node].stored:
            return self.key(node)
        record = self.record(node)
        return record.digest if record else None
