"""Checks that a plugin keeps the contract of its kind."""

import contextlib
import json
from collections.abc import Sequence
from pathlib import Path

from shieldbench import registry
from shieldbench.authoring.bench import benches
from shieldbench.authoring.conformance import EXAMINERS
from shieldbench.authoring.examination import Abandoned, Examination
from shieldbench.contracts import hooks
from shieldbench.contracts.files import load_module
from shieldbench.contracts.plugin import Plugin
from shieldbench.errors import BadInput, Unsupported, choices
from shieldbench.planning.overrides import override
from shieldbench.planning.problems import Mismatch, Problem, Problems
from shieldbench.planning.schema import parse_plugin


def check(
    plugin: str | type[Plugin] | Plugin,
    overrides: Sequence[str] = (),
    *,
    suite: str | Path | None = None,
    out: str | Path = "results",
) -> Examination:
    """Try a plugin on small tasks, or on those of `suite` with the products that `out` holds.

    Args:
        plugin: A class, an instance, or a type as in a suite.
        overrides: Its parameters, as in "margin=0.1".
        suite: A shipped suite's name, or a file.
        out: The results folder.
    """
    exam = Examination()
    with contextlib.suppress(Abandoned):
        instance = _load(exam, plugin, overrides)
        if instance.kind in EXAMINERS:
            _examine(exam, instance, suite, Path(out))
    return exam


def _load(exam: Examination, given: str | type[Plugin] | Plugin, overrides: Sequence[str]) -> Plugin:
    found = _find(exam, given) if isinstance(given, str) else given
    cls = found if isinstance(found, type) else type(found)
    name = registry.type_name(cls)
    exam.folder = registry.source_file(cls).parent
    with exam.running(f"loading {name}", "loading", "define the class, with all abstract methods, at a module's top"):
        registry.find(cls.kind, name)
    holders = registry.catalogue().of_kind(cls.kind).get(cls.plugin_name or "", [])
    rivals = [holder.__module__ for holder in holders if holder.__module__ != cls.__module__]
    is_file = name.rpartition(":")[0].endswith(".py")  # and so is never looked up by its name
    finding = f"the name '{cls.plugin_name}' is taken by {', '.join(rivals)}"
    exam.require("loading", is_file or not rivals, finding, f"give {cls.__name__} another name")
    entry = registry.describe(given) if isinstance(given, Plugin) else {"type": name}
    try:
        override(entry, overrides)
        plugin: Plugin = parse_plugin(cls.kind, "", entry, Path())
    except (Problem, Problems) as error:
        raise BadInput(f"{name}: {error}; give parameters as key=value") from None
    remedy = "use parameters that YAML can hold: numbers, strings, lists, mappings and plugins"
    with exam.running("writing the parameters as JSON", "save/load", remedy):
        written = json.dumps(registry.describe(plugin))
        same = registry.instantiate(cls.kind, json.loads(written)).as_dict() == plugin.as_dict()
    exam.require("save/load", same, "the parameters change when they are written and read again", remedy)
    return plugin


def _find(exam: Examination, name: str) -> type[Plugin]:
    if ":" in name or name.endswith(".py"):
        return _import(exam, name)
    catalogue = registry.catalogue()
    kind, _, bare = name.partition("/")
    found = catalogue.of_kind(kind).get(bare) or [
        cls for named in catalogue.plugins.values() for cls in named.get(name, [])
    ]
    if len({cls.kind for cls in found}) > 1:
        raise BadInput(f"several kinds have a '{name}'; write {' or '.join(f'{cls.kind}/{name}' for cls in found)}")
    if not found:
        for problem in catalogue.problems:
            if name.replace("-", "_") in problem.replace("-", "_"):
                exam.require("loading", False, problem, "make it importable, under a name of its own", fatal=True)
        known = [other for named in catalogue.plugins.values() for other in named]
        raise BadInput(f"no plugin is called '{name}': install it, or write file.py:Class; {choices(name, known)}")
    return found[-1]


def _import(exam: Examination, reference: str) -> type[Plugin]:
    """The class may be left out if the file has only one."""
    try:
        module = load_module(reference.rpartition(":")[0] or reference)
    except ValueError as error:
        exam.require("loading", False, str(error), "make it importable", fatal=True)
    if ":" not in reference:
        own = hooks.defined_in(module)
        if len(own) != 1:
            raise BadInput(f"write {reference}:Class; the file defines {[cls.__name__ for cls in own] or 'no plugin'}")
        return own[0]
    try:
        return registry.import_class(reference)
    except ValueError as error:
        raise BadInput(str(error)) from None


def _examine(exam: Examination, plugin: Plugin, suite: str | Path | None, out: Path) -> None:
    found = []
    with exam.running("planning"):
        try:
            found = benches(plugin, suite, out)
        except Mismatch as mismatch:
            raise BadInput(f"no setting suits the plugin; name a suite that does, with --suite ({mismatch})") from None
        except Problem as problem:
            exam.require("loading", False, problem.message, "correct the arguments of build", fatal=True)
    refusals = []
    for bench in found:
        exam.settings.append(bench.setting.name)
        try:
            with contextlib.suppress(Abandoned), exam.guarding(), exam.running("the plugin"):
                exam.watch(bench.constants.of({"task": bench.task, "self": plugin}))
                exam.watch(bench.constants.of_modules())
                EXAMINERS[plugin.kind](exam, bench)
        except Unsupported as refusal:
            refusals.append(f"on {exam.settings.pop()}, {refusal}")
    if not exam.settings:
        raise BadInput(f"no setting suits the plugin; name a suite that does, with --suite ({'; '.join(refusals)})")
