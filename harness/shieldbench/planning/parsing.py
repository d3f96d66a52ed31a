"""Validates every entry of one setting, collecting the problems."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from shieldbench import registry
from shieldbench.contracts.plugin import Plugin
from shieldbench.errors import choices
from shieldbench.planning import expand
from shieldbench.planning.problems import Problem, collecting
from shieldbench.planning.references import Tree, resolved
from shieldbench.planning.schema import Plugins, Size, Suite, as_entry, plugin_class, validated


@dataclass(frozen=True)
class Candidate:
    """One combination of a filter entry."""

    label: str
    swept: Tree
    plugin: Plugin
    belief: Plugin | None
    size: Size
    nominal: str
    """The product that proposes the actions."""
    estimator: Plugin | None

    @property
    def key(self) -> str:
        return f"filters.{self.label}"


@dataclass(frozen=True)
class Examiner:
    """A probe or certificate, and the labels that it is limited to."""

    key: str
    plugin: Plugin
    labels: list[str] | None

    @property
    def name(self) -> str:
        return self.key.partition(".")[2]


class Parsed:
    """The plugins of one setting. An entry with a problem is None or left out."""

    def __init__(
        self, tree: Tree, plugins: Plugins, problems: list[Problem], scenario: str | None, swept: Tree
    ) -> None:
        self.plugins = plugins
        self.problems = problems
        self.scenario = scenario
        self.swept = swept
        self.suite = suite = validated("", Suite, resolved(tree))
        self._entries: dict[tuple[str, ...], tuple[Any, Tree]] = {}
        """By place in the suite: what was parsed there, and the entry's keys that are not its parameters."""
        self.task = self._parse("task", "task", suite.task)
        self._entries["task",] = self.task, {}
        self.named = self._parse_named()
        self.candidates = [candidate for label in suite.filters for candidate in self._parse_filter(label)]
        self.examiners = self._parse_examiners("probes", "probe") + self._parse_examiners("certify", "certificate")
        self.metrics = self._parse_list("metrics", "metric")
        self.figures = self._parse_list("figures", "figure")

    def complete(self) -> Tree:
        """The suite with its defaults."""
        tree = self.suite.model_dump(mode="json", exclude={"scenarios"})
        for (*section, name), (parsed, further) in self._entries.items():
            entry = registry.describe(parsed)
            (tree[section[0]] if section else tree)[name] = entry | registry.describe(further) if further else entry
        return tree

    def _parse(self, kind: str, key: str, given: Any) -> Any:
        """None if the entry has a problem."""
        with collecting(self.problems):
            return self.plugins.parse(kind, key, given)
        return None

    def _parse_named(self) -> dict[str, Plugin]:
        suite = self.suite
        named = {"plant": self._parse("uncertainty", "plant", suite.plant)}
        named["belief"] = named["plant"] if suite.belief is None else self._parse("uncertainty", "belief", suite.belief)
        self._entries["plant",] = named["plant"], {}
        self._entries["belief",] = "${plant}" if suite.belief is None else named["belief"], {}
        named["sensor"] = self._parse("sensor", "sensor", "exact" if suite.sensor is None else suite.sensor)
        self._entries["sensor",] = named["sensor"], {}
        can_predict = self.task is None or self.task.settable or getattr(named["belief"], "stored", False)
        estimator = ("predictor" if can_predict else "none") if suite.estimator is None else suite.estimator
        named["estimator"] = self._parse("estimator", "estimator", estimator)
        self._entries["estimator",] = named["estimator"], {}
        for name, entry in suite.learn.items():
            named[f"learn.{name}"] = self._parse("learner", f"learn.{name}", entry)
            self._entries["learn", name] = named[f"learn.{name}"], {}
        return named

    def _parse_filter(self, label: str) -> Iterator[Candidate]:
        key = f"filters.{label}"
        with collecting(self.problems):
            written = as_entry(key, self.suite.filters[label])
            for swept, entry in expand.combinations(key, expand.without_grid(written), expand.grid_of(key, written)):
                own = {name: entry.pop(name) for name in Size.model_fields if name in entry}
                size = validated(key, Size, {"episodes": self.suite.episodes, "horizon": self.suite.horizon} | own)
                nominal = entry.pop("nominal", None)
                if nominal is not None:
                    own["nominal"] = nominal
                    if not isinstance(nominal, str) or nominal not in self.suite.learn:
                        raise Problem(f"{key}.nominal", f"expected a product; {choices(nominal, self.suite.learn)}")
                belief = entry.pop("belief", None)
                belief = belief and self.plugins.parse("uncertainty", f"{key}.belief", belief)
                estimator = self._own_estimator(key, entry)
                plugin = self.plugins.parse("filter", key, entry)
                parts = {name: part for name, part in (("belief", belief), ("estimator", estimator)) if part}
                self._entries["filters", label] = plugin, own | parts
                yield Candidate(label, swept, plugin, belief or None, size, nominal or "nominal", estimator)

    def _own_estimator(self, key: str, entry: Tree) -> Plugin | None:
        """Takes it out of a filter's entry, unless the filter has a parameter of that name."""
        if (
            "estimator" not in entry
            or "estimator" in plugin_class("filter", key, entry, self.plugins.folder).model_fields
        ):
            return None
        given = entry.pop("estimator")
        return None if given is None else self.plugins.parse("estimator", f"{key}.estimator", given)

    def _automatic(self, kind: str, listed: list[Plugin]) -> dict[str, Plugin]:
        offered = registry.catalogue().of_kind(kind).items()
        return {
            name: self.plugins.parse(kind, name, registry.type_name(cls))
            for name, (cls, *_) in offered
            if getattr(cls, "automatic", False) and not any(type(plugin) is cls for plugin in listed)
        }

    def _parse_examiners(self, section: str, kind: str) -> list[Examiner]:
        examiners = []
        for name, given in getattr(self.suite, section).items():
            key = f"{section}.{name}"
            with collecting(self.problems):
                entry = as_entry(key, given)
                labels = entry.pop("filters", None)
                if labels is not None:
                    self._check_labels(f"{key}.filters", labels)
                examiners.append(Examiner(key, self.plugins.parse(kind, key, entry), labels))
                self._entries[section, name] = examiners[-1].plugin, {"filters": labels}
        automatic = self._automatic(kind, [examiner.plugin for examiner in examiners])
        return examiners + [Examiner(f"{section}.{name}", plugin, None) for name, plugin in automatic.items()]

    def _check_labels(self, key: str, labels: Any) -> None:
        for label in labels if isinstance(labels, list) else [None]:
            if not isinstance(label, str) or label not in (*self.suite.filters, *self.plugins.labels):
                raise Problem(key, f"expected a list of labels; {choices(label, self.suite.filters)}")

    def _parse_list(self, section: str, kind: str) -> list[Plugin]:
        entries = getattr(self.suite, section)
        parsed = (self._parse(kind, f"{section}.{index}", entry) for index, entry in enumerate(entries))
        plugins = [plugin for plugin in parsed if plugin]
        self._entries[section,] = plugins, {}
        return plugins + list(self._automatic(kind, plugins).values())
