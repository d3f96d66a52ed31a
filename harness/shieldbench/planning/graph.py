"""Plugins wired to what they need, as plain data that can be sent to a worker or kept on disk."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any

from pydantic import BaseModel, Field, field_validator

from shieldbench import registry
from shieldbench.contracts.arrays import Rng
from shieldbench.contracts.log import Log
from shieldbench.contracts.plugin import Plugin, Resources
from shieldbench.contracts.streams import stream
from shieldbench.simulation import rollout, setup  # noqa: F401 - a stored plan names their plugins by tag
from shieldbench.store import format_1
from shieldbench.store.codec import decode
from shieldbench.usercode.namespace import Namespace


class Node(BaseModel):
    name: str
    """For people; no part of the key."""
    kind: str
    entry: registry.Entry
    needs: dict[str, str | None]
    """From the arguments of `build` to the ids of other nodes."""
    seed: int | None
    """None if `build` takes no generator; the node then serves every seed for which its inputs agree."""
    stored: bool
    resources: Resources = Field(Resources(), exclude=True)
    """What its job reserves: the most that it or anything built for it asks for."""

    @field_validator("entry")
    @classmethod
    def _todays_type(cls, entry: registry.Entry) -> registry.Entry:
        return entry | {"type": format_1.TYPES.get(entry["type"], entry["type"])}

    @cached_property
    def plugin(self) -> Plugin:
        plugin: Plugin = registry.instantiate(self.kind, self.entry)
        return plugin


Graph = Mapping[str, Node]
"""By id, with every node after those that it needs."""


def ancestors(graph: Graph, node: str) -> dict[str, Node]:
    """The node and all that it rests on, needs first."""
    found: dict[str, Node] = {}
    for need in filter(None, graph[node].needs.values()):
        if need not in found:
            found |= ancestors(graph, need)
    return found | {node: graph[node]}


def stored_inputs(graph: Graph, node: str) -> Iterator[str]:
    """The jobs whose products are opened to build the node."""
    for need in filter(None, graph[node].needs.values()):
        yield from [need] if graph[need].stored else stored_inputs(graph, need)


def built_for(graph: Graph, node: str) -> Iterator[Node]:
    """The node, and those that are built with it and not read from the store."""
    yield graph[node]
    for need in filter(None, graph[node].needs.values()):
        if not graph[need].stored:
            yield from built_for(graph, need)


class Builder:
    """Makes working objects, each once.

    Args:
        graph: The nodes.
        read: Gives the stored product of a node.
        modules: Where to import users' code afresh. By default the builder uses the graph's own plugins.
    """

    def __init__(self, graph: Graph, read: Callable[[str], bytes], modules: Namespace | None = None) -> None:
        self.graph = graph
        self.read = read
        self._modules = modules
        self._made: dict[tuple[str, bool], Any] = {}

    @cached_property
    def apart(self) -> Builder:
        """For a filter: its task, belief, products and users' modules are copies that nothing else holds."""
        return Builder(self.graph, self.read, Namespace(private=True))

    def obtain(self, node: str, *, as_plant: bool = False) -> Any:
        """The node's stored product, or else what it builds. The plant shares no object with a belief."""
        if (node, as_plant) not in self._made:
            with self._modules.as_current() if self._modules else contextlib.nullcontext():
                made = self._load(node) if self.graph[node].stored else self.build(node, Log(), as_plant=as_plant)
            self._made[node, as_plant] = made
        return self._made[node, as_plant]

    def build(self, node: str, log: Log, *, as_plant: bool = False) -> Any:
        """Call the node's `build`. If it needs a filter, that and the belief come from `apart`."""
        wired = self.graph[node]
        plugin: Any = registry.instantiate(wired.kind, wired.entry) if self._modules else wired.plugin
        if not hasattr(plugin, "build"):
            return plugin
        filters_own = ("filter", "belief") if self._judges_a_filter(wired) else ()
        arguments = {
            name: need and self.obtain(need, as_plant=as_plant or name == "plant")
            for name, need in wired.needs.items()
            if name not in filters_own
        }
        arguments |= {
            name: need and self.apart.obtain(need) for name, need in wired.needs.items() if name in filters_own
        }
        for name, wanted in plugin.signature()[0].items():
            if wanted is Log:
                arguments[name] = log
            elif wanted is Rng:
                arguments[name] = stream(wired.seed or 0, _stream_name(plugin))
        return plugin.build(**arguments)

    def _judges_a_filter(self, node: Node) -> bool:
        need = node.needs.get("filter")
        return node.stored and need is not None and self.graph[need].kind == "filter"

    def _load(self, node: str) -> Any:
        for maker in ancestors(self.graph, node).values():
            if ":" in maker.entry["type"]:  # the product may use classes from a plugin file
                registry.find(maker.kind, maker.entry["type"])
        return decode(self.read(node))


def _stream_name(plugin: Plugin) -> str:
    """A job's stream goes by the name that suites give it, so its class can be renamed."""
    if not plugin.stored:  # all filters get the same stream, so that they draw the same models
        return plugin.kind
    name = plugin.plugin_name or type(plugin).__name__
    return format_1.STREAMS.get((plugin.kind, name), name)
