"""Finds settings in which a plugin can be built, and builds it there in this process."""

import contextlib
import logging
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from importlib import resources
from pathlib import Path
from typing import Any

import numpy as np

from shieldbench import registry
from shieldbench.authoring.constants import Constants
from shieldbench.contracts.arrays import Array, Rng
from shieldbench.contracts.filter import Decision, Filter
from shieldbench.contracts.hooks import defined_in
from shieldbench.contracts.log import Log
from shieldbench.contracts.plugin import Plugin
from shieldbench.contracts.products import Policy, Product
from shieldbench.contracts.task import Task
from shieldbench.contracts.trace import Trace
from shieldbench.execution.cluster import connect
from shieldbench.execution.keys import Keys
from shieldbench.planning import expand, source
from shieldbench.planning.graph import Builder, Node
from shieldbench.planning.needs import accepted_types, gives, signature
from shieldbench.planning.parsing import Parsed
from shieldbench.planning.problems import Mismatch, Problem, collecting
from shieldbench.planning.schema import Plugins
from shieldbench.planning.wiring import Wiring
from shieldbench.simulation.rollout import Rollout
from shieldbench.sources.code import code_of
from shieldbench.store.codec import encode
from shieldbench.store.store import Store

EPISODES = 7
LONGEST_HORIZON = 300


@dataclass(frozen=True)
class BenchSetting:
    """A task with what a suite names beside it."""

    name: str
    task: Task
    named: Mapping[str, Plugin]
    """The plant, the belief and the products, by their keys in a suite."""
    seed: int
    horizon: int
    out: Path | None = None
    """A results folder that may hold the products."""


def settings_of(suite: str | Path | None, out: Path | None) -> Iterator[BenchSetting]:
    """The first setting of each scenario."""
    read = source.read(suite or Path(str(resources.files("shieldbench_suites") / "check" / "benches.yaml")))
    problems: list[Problem] = []
    for name, scenario in expand.scenarios(read.tree).items():
        with collecting(problems):
            _, tree = next(expand.settings(scenario))
            bare: dict[str, Any] = tree | {"filters": {}, "probes": {}, "certify": {}}
            parsed = Parsed(bare, Plugins(read.path.parent), problems, name, {})
        if problems:
            raise read.refuse(problems)
        shown = read.tree["name"] if name == expand.ONLY_SCENARIO else name
        yield BenchSetting(shown, parsed.task, parsed.named, parsed.suite.seeds[0], parsed.suite.horizon, out)


@dataclass
class Bench:
    """A plugin, wired into a setting. Raises `Mismatch` if it does not fit there."""

    plugin: Plugin
    setting: BenchSetting
    learners: list[Plugin]
    """For products that the setting lacks."""
    graph: dict[str, Node] = field(default_factory=dict)
    products: dict[str, bytes] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.task = self.setting.task
        self._named = dict(self.setting.named)
        self._wiring = Wiring(self.graph, self.setting.seed, self.task, self._named)
        self._supply(self.plugin)
        self.task_node = self._wiring.get("task")
        given = {"sensor": self._wiring.get("sensor")} if self.plugin.kind == "estimator" else {}
        self.node = self._wiring.add(self.plugin.kind, self.plugin, given)
        self.constants = Constants(node.plugin for node in self.graph.values())

    def _supply(self, plugin: Plugin) -> None:
        """Put a product of the right type under each name that the plugin refers to."""
        for argument, annotation in signature(plugin.kind, plugin)[0].items():
            accepted = accepted_types(annotation)
            name = getattr(plugin, argument) if argument in type(plugin).model_fields else argument
            if not (issubclass(accepted[0], Product) and isinstance(name, str)):
                continue
            key = f"learn.{name}"
            for learner in [self._named.get(key), *self.setting.named.values(), *self.learners]:
                if learner and learner is not plugin and gives(type(learner), accepted) and self._suits(learner):
                    if self._named.get(key) is not learner:
                        self._named[key] = learner
                        self._supply(learner)
                    break

    def _suits(self, learner: Plugin) -> bool:
        with contextlib.suppress(Mismatch):
            self._wiring.check("", learner)
            wanted = accepted_types(learner.signature()[0].get("task", Task))
            return isinstance(self.task, wanted)
        return False

    def builder(self) -> Builder:
        """Its objects are all new."""
        return Builder(self.graph, self.read)

    def inputs(self, builder: Builder) -> dict[str, Any]:
        """What the builder gives to the plugin's `build`, by argument."""
        needs = self.graph[self.node].needs
        return {name: builder.obtain(need, as_plant=name == "plant") for name, need in needs.items() if need}

    def build(self, node: str | None = None, builder: Builder | None = None) -> Any:
        """The plugin's working object, or another node's; by default from new inputs."""
        node = node or self.node
        job = self.graph[node]
        if job.stored and job.seed is not None:
            message = "building %s may take long; smaller parameters, given as key=value, make a check quicker"
            logging.getLogger("shieldbench").warning(message, job.entry["type"])
        needs_ray = job.stored and "ray" in code_of(type(job.plugin)).libraries
        with connect(job.plugin.resources.cores) if needs_ray else contextlib.nullcontext():
            return (builder or self.builder()).build(node, Log())

    def read(self, node: str) -> bytes:
        """A node's product: from the results folder if it is there, or else made once."""
        if node not in self.products:
            keys = self.setting.out and Keys(self.graph, Store(self.setting.out))
            cached = keys and keys.finished().get(node)
            self.products[node] = keys.store.read(cached) if keys and cached else encode(self.build(node))
        return self.products[node]

    def episodes(self, policy: Policy, random_share: Array | float = 0.0) -> Trace:
        """On the plant. Random actions replace a share of the policy's, which may differ by episode."""
        plant = self.builder().obtain(self._wiring.get("plant"), as_plant=True)
        horizon = min(self.setting.horizon, LONGEST_HORIZON)
        rollout = Rollout(seed=self.setting.seed, first=1, count=EPISODES, horizon=horizon)
        randomiser = _RandomActions(self.task, np.random.default_rng(0), random_share)
        return rollout.build(self.task, plant, policy, randomiser, None, Log())

    @cached_property
    def trace(self) -> Trace:
        """Episodes of the nominal policy. In some, random actions replace it, so that not all go one way."""
        if "learn.nominal" not in self._named:
            return self.episodes(Idle(self.task), 1.0)
        return self.episodes(self.builder().obtain(self._wiring.get("learn.nominal")), np.linspace(-1, 1, EPISODES))

    def moments(self, n: int, steps: int) -> tuple[Array, Array]:
        """States and actions of n pieces of episodes, (n, steps, ...). Every other one begins near a constraint."""
        trace = self.trace
        rng = np.random.default_rng(0)
        episodes, times = np.nonzero(trace.live)
        distance = np.abs(trace.margins[episodes, times].min(axis=-1))
        nearest = np.argsort(distance, kind="stable")[: 4 * n]
        picks = np.where(np.arange(n) % 2, rng.integers(len(times), size=n), rng.choice(nearest, n))
        rows = episodes[picks, None]
        last_step = trace.live.sum(axis=1) - 1
        columns = np.minimum(times[picks, None] + np.arange(steps), last_step[rows])
        return trace.states[rows, columns], trace.actions[rows, columns]

    def situations(self, n: int) -> tuple[Array, Array]:
        """States, (n, state), and actions, (n, action), as in `moments`."""
        x, u = self.moments(n, 1)
        return x[:, 0], u[:, 0]


@dataclass
class Idle(Policy):
    """The valid action nearest to the middle of the bounds."""

    task: Task

    def __call__(self, x: Array) -> Array:
        middle = self.task.actions.from_unit(np.zeros((len(x), self.task.actions.size)))
        return self.task.project(self.task.embed(middle))


@dataclass
class _RandomActions(Filter):
    """Replaces a share of the actions."""

    task: Task
    rng: Rng
    share: Array | float

    def decide(self, x: Array, u: Array) -> Decision:
        replaced = self.rng.random(len(u)) < self.share
        return Decision.of(u, np.where(replaced[:, None], self.task.random_actions(self.rng, len(u)), u))


def benches(plugin: Plugin, suite: str | Path | None, out: Path) -> list[Bench]:
    """Every setting that the plugin fits. If there is none, the first that other installed plugins can complete."""
    settings = list(settings_of(suite, out if suite else None))
    exact = {key: registry.instantiate("uncertainty", {"type": "exact"}) for key in ("plant", "belief")}
    exact["sensor"] = registry.instantiate("sensor", {"type": "exact"})
    if isinstance(plugin, Task):
        return [Bench(plugin, BenchSetting("itself", plugin, exact, 0, 100), [])]
    refusals: dict[str, Problem] = {}

    def fitting(settings: list[BenchSetting], learners: list[Plugin]) -> Iterator[Bench]:
        for setting in settings:
            try:
                yield Bench(plugin, setting, learners)
            except Mismatch as mismatch:
                refusals.setdefault(setting.name, mismatch)

    found = list(fitting(settings, []))
    if found:
        return found[:1] if plugin.stored else found  # a job may take long
    reasons = "; ".join(f"on {name}, {mismatch}" for name, mismatch in refusals.items())
    tasks = [] if suite else _installed("task", plugin)
    settings += [BenchSetting(registry.type_name(type(task)), task, exact, 0, 100) for task in tasks]
    for bench in fitting(settings, _installed("learner", plugin)):
        return [bench]
    raise Mismatch("", reasons)


def _installed(kind: str, beside: Plugin) -> list[Any]:
    """Plugins that need no parameter: those of the same file or package first, and formulas before training."""
    module = type(beside).__module__
    classes = defined_in(sys.modules[module])
    classes += [cls for cls, *_ in registry.catalogue().of_kind(kind).values()]
    plugins = []
    for cls in classes:
        with contextlib.suppress(ValueError, TypeError):
            plugins += [cls()] if getattr(cls, "kind", None) == kind else []
    package = module.partition(".")[0]
    return sorted(plugins, key=lambda one: (type(one).__module__.partition(".")[0] != package, _trains(one)))


def _trains(plugin: Plugin) -> bool:
    return Log in plugin.signature()[0].values()
