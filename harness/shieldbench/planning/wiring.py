"""Matches the arguments of each `build` with what the suite offers."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from shieldbench import registry
from shieldbench.contracts.arrays import Rng
from shieldbench.contracts.log import Log
from shieldbench.contracts.model import Model
from shieldbench.contracts.plugin import Plugin, Resources
from shieldbench.contracts.task import Task
from shieldbench.digests import digest_data
from shieldbench.errors import Unsupported, choices
from shieldbench.planning.graph import Builder, Node, ancestors
from shieldbench.planning.needs import accepted_types, gives, signature
from shieldbench.planning.problems import Mismatch, Problem
from shieldbench.simulation.setup import UnderConditions

MODEL_FREE = {"filter": "critic_shield", "estimator": "none"}
"""The kinds that act in the controller's place, each with a plugin that needs no belief."""
NEVER_GET_THE_PLANT = ("filter", "estimator", "sensor")
"""An estimator may ask for the sensor, and is exported with its filter."""


@dataclass
class Wiring:
    """Adds the nodes of one setting and seed to a graph. Nodes that agree share an id."""

    graph: dict[str, Node]
    seed: int
    task: Task
    named: Mapping[str, Plugin]
    """By their keys in the suite: plant, belief, learn.nominal, ..."""
    prefix: str = ""
    delay: int = 0
    _ids: dict[str, str] = field(default_factory=dict)
    _open: list[str] = field(default_factory=list)

    @cached_property
    def _builder(self) -> Builder:
        """For parts that need nothing from the store."""
        return Builder(self.graph, dict[str, bytes]().__getitem__)

    def get(self, key: str) -> str:
        """The id of the task, plant, belief or a product."""
        if key not in self._ids:
            if key in self._open:
                circle = " -> ".join([*self._open[self._open.index(key) :], key])
                hint = "; give a belief that does not" if "belief" in circle else ""
                raise Problem(key, f"depends on itself ({circle}){hint}")
            self._open.append(key)
            try:
                self._ids[key] = self.add(key, self.task if key == "task" else self.named[key])
            finally:
                self._open.pop()
        return self._ids[key]

    def add(self, key: str, plugin: Plugin, given: Mapping[str, str | None] = {}, name: str | None = None) -> str:
        """`given` holds the needs that the caller supplies, by argument."""
        wanted, _ = signature(key, plugin)
        needs = {
            argument: self._meet(key, plugin, argument, accepted_types(annotation), given)
            for argument, annotation in wanted.items()
            if annotation not in (Rng, Log)
        }
        self.check(key, plugin, needs.get("belief"))
        entry = registry.describe(plugin)
        seed = self.seed if Rng in wanted.values() else None
        parameters = {parameter: value for parameter, value in entry.items() if parameter not in needs}
        node = digest_data([plugin.kind, parameters, needs, seed])
        if node not in self.graph:
            self.graph[node] = Node(
                name=f"{name or self.prefix + key} (seed {self.seed})",
                kind=plugin.kind,
                entry=entry,
                needs=needs,
                seed=seed,
                stored=plugin.stored,
                resources=self._resources(plugin, needs.values()),
            )
            self.graph[node].plugin = plugin
        return node

    def _resources(self, plugin: Plugin, needs: Iterable[str | None]) -> Resources:
        built = (self.graph[need] for need in needs if need and not self.graph[need].stored)
        asked = [plugin.resources, *(node.resources for node in built)]
        return Resources(max(one.cores for one in asked), max(one.gpus for one in asked))

    def estimator(self, key: str, plugin: Plugin | None, belief: str | None) -> str | None:
        """The id of an estimator, by default the suite's; None if it would get the true state, and pass it on."""
        plugin = plugin or self.named.get("estimator")
        if plugin is None:
            return None
        passes_on = self.delay == 0 and registry.type_name(type(plugin)) in ("none", "predictor")
        if passes_on and registry.type_name(type(self.named["sensor"])) == "exact":
            return None
        if passes_on:  # so it needs no belief
            plugin = registry.instantiate("estimator", {"type": "none"})
        return self.add(key, plugin, {"sensor": self.get("sensor")} | ({"belief": belief} if belief else {}))

    def plant(self, estimator: str | None) -> str:
        """The id of the plant as a controller with this estimator meets it."""
        if estimator is None:
            return self.get("plant")
        given = {"plant": self.get("plant"), "sensor": self.get("sensor"), "estimator": estimator}
        return self.add("conditions", UnderConditions(delay=self.delay), given)

    def check(self, key: str, plugin: Plugin, belief: str | None = None) -> None:
        try:
            plugin.check(self.task)
            if belief and not any(node.stored for node in ancestors(self.graph, belief).values()):
                if plugin.kind in MODEL_FREE and not self.task.settable:  # it would replay the plant's random stream
                    raise Unsupported(
                        "this task cannot be set to a state, so it cannot serve as a model; give a learned belief, "
                        f"such as {{type: ensemble}}, or use a model-free {plugin.kind}, "
                        f"such as {MODEL_FREE[plugin.kind]}"
                    )
                plugin.check_belief(self._builder.obtain(belief))
        except Unsupported as error:
            raise Mismatch(key, str(error)) from None
        except Exception as error:
            raise Problem(key, f"checking {type(plugin).__name__} raised {type(error).__name__}: {error}") from None

    def offers(self, node: str, accepted: tuple[type, ...]) -> bool:
        """Whether what the node builds is one of these."""
        return gives(type(self._maker(node).plugin), accepted)

    def _meet(
        self, key: str, plugin: Plugin, argument: str, accepted: tuple[type, ...], given: Mapping[str, str | None]
    ) -> str | None:
        """The node for one argument of the plugin's `build`; None if it goes without."""
        is_parameter = argument in type(plugin).model_fields
        parameter = getattr(plugin, argument) if is_parameter else argument
        where = f"{key}.{argument}"
        if isinstance(parameter, Plugin):
            return self._fitting(self.add(where, parameter, given), accepted, where, where)
        if argument == "plant" and plugin.kind in NEVER_GET_THE_PLANT:
            raise Problem(key, f"a {plugin.kind} may ask for the belief, never for the plant")
        if argument in given:
            supplied = given[argument]
            return supplied and self._fitting(supplied, accepted, where, argument)
        if issubclass(accepted[0], Task):
            return self._fitting(self.get("task"), accepted, key, "task")
        if issubclass(accepted[0], Model) and argument == "plant":
            estimator = None if plugin.kind == "uncertainty" else self.estimator("estimator", None, None)
            return self._fitting(self.plant(estimator), accepted, key, "plant")
        if issubclass(accepted[0], Model):
            return self._fitting(given.get("belief") or self.get("belief"), accepted, key, "belief")
        source = self._product_key(plugin, argument, parameter, accepted)
        if source in self.named:
            return self._fitting(self.get(source), accepted, where, source)
        if type(None) in accepted and (parameter is None or not is_parameter):
            return None
        products = [name.removeprefix("learn.") for name in self.named if name.startswith("learn.")]
        raise Mismatch(where, f"there is no product '{parameter}' under learn; {choices(parameter, products)}")

    def _product_key(self, plugin: Plugin, argument: str, parameter: object, accepted: tuple[type, ...]) -> str:
        named = f"learn.{parameter}"
        field = type(plugin).model_fields.get(argument)
        fallback = f"learn.{type(plugin).fallbacks.get(argument)}" if field and parameter == field.default else None
        fits = named in self.named and gives(type(self.named[named]), accepted)
        return fallback if fallback and fallback in self.named and not fits else named

    def _fitting(self, node: str, accepted: tuple[type, ...], where: str, source: str) -> str:
        """The node, if it gives one of the accepted types. `where` needs it, and `source` is its key in the suite."""
        if self.offers(node, accepted):
            return node
        maker = self._maker(node)
        needed = " or ".join(cls.__name__ for cls in accepted if cls is not type(None))
        if source.startswith("learn."):
            fitting = [key.removeprefix("learn.") for key, other in self.named.items() if gives(type(other), accepted)]
            hint = choices(source.removeprefix("learn."), fitting)
        else:
            offered = registry.catalogue().of_kind(maker.kind)
            hint = choices(maker.entry["type"], [name for name, (cls, *_) in offered.items() if gives(cls, accepted)])
        offer = maker.plugin.signature()[1].__name__
        raise Mismatch(where, f"needs a {needed}, but {source} ({maker.entry['type']}) gives a {offer}; {hint}")

    def _maker(self, node: str) -> Node:
        """The node whose `build` says of what class the result is. Conditions keep the plant's class."""
        wired = self.graph[node]
        return self.graph[str(wired.needs["plant"])] if isinstance(wired.plugin, UnderConditions) else wired
