"""Finding plugins, and converting between plugins and the plain entries of a suite."""

import functools
import importlib.metadata
import inspect
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pluggy
from pydantic_core import to_jsonable_python

from shieldbench.contracts import hooks
from shieldbench.contracts.files import File, Function, file_of, load_module
from shieldbench.contracts.plugin import Context, Parameters, Plugin
from shieldbench.errors import choices

Entry = dict[str, Any]
"""`{type: ..., parameter: value, ...}` in plain data."""


@dataclass(frozen=True)
class Catalogue:
    plugins: dict[str, dict[str, list[type[Plugin]]]]
    """By kind and name; a name that several packages use has several classes."""
    broken: list[str]

    def of_kind(self, kind: str) -> dict[str, list[type[Plugin]]]:
        return self.plugins.get(kind, {})


@functools.cache
def catalogue() -> Catalogue:
    """Everything under the entry-point group. One broken package does not hide the others."""
    found: dict[str, dict[str, list[type[Plugin]]]] = defaultdict(lambda: defaultdict(list))
    broken = []
    for point in importlib.metadata.entry_points(group="shieldbench"):
        manager = pluggy.PluginManager("shieldbench")
        manager.add_hookspecs(hooks)
        try:
            manager.register(point.load())
            for offered in manager.hook.shieldbench_plugins():
                for cls in offered:
                    same_name = found[cls.kind][cls.plugin_name or cls.__name__]
                    same_name += [] if cls in same_name else [cls]
        except Exception as error:
            broken.append(f"{point.value} failed to load: {error!r}")
    return Catalogue({kind: dict(named) for kind, named in found.items()}, broken)


def find(kind: str, name: object, folder: Path | None = None) -> type[Plugin]:
    """The class behind a `type`: a registered name, `path/to/file.py:Class` or `module:Class`."""
    if isinstance(name, str) and ":" in name:
        cls = _import_class(name, folder)
        if getattr(cls, "kind", None) != kind:
            raise ValueError(f"{name} is not a {kind} plugin")
    else:
        known = catalogue().of_kind(kind)
        if not isinstance(name, str) or name not in known:
            raise ValueError("; ".join([f"unknown {kind} type '{name}'", choices(name, known), *catalogue().broken]))
        cls, *others = known[name]
        if others:
            rivals = " or ".join(f"{rival.__module__}:{rival.__name__}" for rival in known[name])
            raise ValueError(f"several packages offer the {kind} '{name}'; write {rivals}")
    if inspect.isabstract(cls):
        raise ValueError(f"{name} does not define {', '.join(sorted(cls.__abstractmethods__))}")
    return cls


def _import_class(reference: str, folder: Path | None) -> type[Plugin]:
    source, _, name = reference.rpartition(":")
    module = load_module(source, folder)
    plugins = {key: cls for key, cls in vars(module).items() if isinstance(cls, type) and issubclass(cls, Plugin)}
    if name not in plugins:
        own = [key for key, cls in plugins.items() if cls.__module__ == module.__name__]
        raise ValueError(f"{source} has no plugin '{name}'; {choices(name, own)}")
    return plugins[name]


def source_file(cls: type) -> Path:
    return file_of.get(cls) or Path(inspect.getfile(cls))


def type_name(cls: type[Plugin]) -> str:
    """The inverse of `find`."""
    if cls in file_of:
        return f"{file_of[cls]}:{cls.__name__}"
    names = [name for name, classes in catalogue().of_kind(cls.kind).items() if classes == [cls]]
    return names[0] if names else f"{cls.__module__}:{cls.__name__}"


def instantiate(kind: str, entry: Entry, folder: Path | None = None) -> Any:
    parameters = {key: value for key, value in entry.items() if key != "type"}
    return find(kind, entry["type"], folder).model_validate(parameters, context=Context(find, folder))


def describe(value: Any) -> Any:
    """A plugin's entry, with every default filled in."""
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
