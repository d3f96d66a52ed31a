"""Job keys. A key is known once the job's inputs are stored, since it covers their content."""

import json
from typing import Any

from shieldbench import registry
from shieldbench.contracts.plugin import Plugin
from shieldbench.execution.graph import Graph
from shieldbench.execution.sources import source_digest
from shieldbench.execution.store import Record, Store, digest


def digest_data(data: Any) -> str:
    return digest(json.dumps(data, sort_keys=True).encode())


class Keys:
    def __init__(self, graph: Graph, store: Store) -> None:
        self.graph, self.store = graph, store
        self._keys: dict[str, str] = {}
        self._records: dict[str, Record] = {}
        self._sources: dict[type, str] = {}

    def key(self, node: str) -> str | None:
        if node not in self._keys:
            needs = self.graph[node].needs
            inputs = {name: self._identity(need) for name, need in needs.items() if need}
            if None in inputs.values():
                return None
            parameters = self._fingerprint(self.graph[node].plugin)
            own = {name: value for name, value in parameters.items() if name not in needs}  # without labels
            self._keys[node] = digest_data([own, inputs, self.graph[node].seed])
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

    def _fingerprint(self, value: Any) -> Any:
        """Like the plugin's entry, with its source in place of its name or path."""
        if isinstance(value, list | tuple):
            return [self._fingerprint(inner) for inner in value]
        if not isinstance(value, Plugin):
            return registry.describe(value)
        cls = type(value)
        if cls not in self._sources:
            self._sources[cls] = source_digest(cls)
        return {"type": [cls.__name__, self._sources[cls]]} | {
            key: self._fingerprint(inner) for key, inner in value.as_dict().items()
        }
