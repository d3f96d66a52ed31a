"""Finding plugins, and converting between plugins and the plain entries of a suite."""

import functools
import importlib.metadata
import inspect
import itertools
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pluggy
from pydantic_core import to_jsonable_python

from shieldbench.contracts import hooks
from shieldbench.contracts.files import File, Function, load_module
from shieldbench.contracts.plugin import Context, Parameters, Plugin
from shieldbench.contracts.tags import class_with, tag_of
from shieldbench.errors import choices
from shieldbench.usercode import namespace
from shieldbench.usercode.namespace import file_of
from shieldbench.usercode.packages import entry_points, is_built_in

Entry = dict[str, Any]
"""`{type: ..., parameter: value, ...}` in plain data."""


@dataclass(frozen=True)
class Catalogue:
    plugins: dict[str, dict[str, list[type[Plugin]]]]
    """By kind and name. A built-in keeps its name; one that other packages share has several classes."""
    problems: list[str]
    """Modules that fail to import, and names that are taken twice."""

    def of_kind(self, kind: str) -> dict[str, list[type[Plugin]]]:
        return self.plugins.get(kind, {})


@functools.cache
def catalogue() -> Catalogue:
    """Everything under the entry-point group. One broken package does not hide the others."""
    found: dict[str, dict[str, list[type[Plugin]]]] = defaultdict(dict)
    problems = []
    for point in entry_points():
        try:
            for cls in _offered(point):
                if isinstance(cls, ImportError):
                    problems.append(str(cls))
                    continue
                name = cls.plugin_name or cls.__name__
                same_name = found[cls.kind].setdefault(name, [cls])
                if cls not in same_name:
                    holder = _reference(same_name[0])
                    problems.append(
                        f"{_reference(cls)} takes the name of the {cls.kind} '{name}' ({holder}); rename it"
                    )
                    if not is_built_in(same_name[0]):
                        same_name.append(cls)
        except (Exception, SystemExit) as error:
            problems.append(f"{point.value} failed to import: {type(error).__name__}: {error}")
    return Catalogue(dict(found), problems)


def _offered(point: importlib.metadata.EntryPoint) -> Iterable[type[Plugin] | ImportError]:
    manager = pluggy.PluginManager("shieldbench")  # one each, since pluggy drops entry points of the same name
    manager.add_hookspecs(hooks)
    manager.register(point.load())
    return itertools.chain(*manager.hook.shieldbench_plugins() or [hooks.plugins_in(point.module)])


def _reference(cls: type) -> str:
    return f"{cls.__module__}:{cls.__name__}"


def find(kind: str, name: object, folder: Path | None = None) -> type[Plugin]:
    """The class behind a `type`: a registered name, `path/to/file.py:Class` or `module:Class`."""
    if isinstance(name, str) and ":" in name:
        cls = import_class(name, folder)
        if getattr(cls, "kind", None) != kind:
            raise ValueError(f"{name} is not a {kind} plugin")
    else:
        cls = _registered(kind, name)
    if inspect.isabstract(cls):
        raise ValueError(f"{name} does not define {', '.join(sorted(cls.__abstractmethods__))}")
    return cls


def _registered(kind: str, name: object) -> type[Plugin]:
    part_of_plan = class_with(kind) if name == kind else None  # such as the rollout
    if part_of_plan and issubclass(part_of_plan, Plugin):
        return part_of_plan
    known = catalogue().of_kind(kind)
    if not isinstance(name, str) or name not in known:
        raise ValueError("; ".join([f"unknown {kind} type '{name}'", choices(name, known), *catalogue().problems]))
    cls, *others = known[name]
    if others:
        rivals = " or ".join(map(_reference, known[name]))
        raise ValueError(f"several packages offer the {kind} '{name}'; write {rivals}")
    if namespace.current().private and not is_built_in(cls):
        copy: type[Plugin] = getattr(load_module(cls.__module__), cls.__name__, cls)
        return copy
    return cls


def import_class(reference: str, folder: Path | None = None) -> type[Plugin]:
    source, _, name = reference.rpartition(":")
    module = load_module(source, folder)
    plugins = {key: cls for key, cls in vars(module).items() if isinstance(cls, type) and issubclass(cls, Plugin)}
    if name not in plugins:
        own = [cls.__name__ for cls in hooks.defined_in(module)]
        raise ValueError(f"{source} has no plugin '{name}'; {choices(name, own)}")
    return plugins[name]


def source_file(cls: type) -> Path:
    return file_of.get(cls) or Path(inspect.getfile(cls))


def type_name(cls: type[Plugin]) -> str:
    """The inverse of `find`."""
    if cls in file_of:
        return f"{file_of[cls]}:{cls.__name__}"
    if tag_of(cls) == cls.kind:
        return cls.kind
    name = cls.plugin_name or cls.__name__
    return name if catalogue().of_kind(cls.kind).get(name) == [cls] else _reference(cls)


def short_type(name: str) -> str:
    """A `type` without a plugin file's folder, so the same wherever that file lies."""
    return name.rpartition("/")[2]


def instantiate(kind: str, entry: Entry, folder: Path | None = None) -> Any:
    parameters = {key: value for key, value in entry.items() if key != "type"}
    return find(kind, entry["type"], folder).model_validate(parameters, context=Context(find, folder))


def describe(value: Any) -> Any:
    """A plugin's entry, with every default filled in."""
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, File | Function):
        return str(value)
    if isinstance(value, Parameters):
        named = {"type": type_name(type(value))} if isinstance(value, Plugin) else {}
        return named | {key: describe(inner) for key, inner in value.as_dict().items()}
    if isinstance(value, dict):
        return {key: describe(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [describe(inner) for inner in value]
    return to_jsonable_python(value)
