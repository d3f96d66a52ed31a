"""Whose code a module is: shieldbench's own, a library's, or a user's."""

import functools
import importlib.metadata
import sys
import sysconfig
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

_SITE_FOLDERS = frozenset(("site-packages", "dist-packages"))


@functools.cache
def entry_points() -> list[importlib.metadata.EntryPoint]:
    """Those that offer plugins, with the built-in one first."""
    return sorted(importlib.metadata.entry_points(group="shieldbench"), key=lambda point: not is_own(point))


def is_own(point: importlib.metadata.EntryPoint) -> bool:
    return point.dist is not None and point.dist.name == "shieldbench"


@functools.cache
def own_packages() -> frozenset[str]:
    return frozenset({"shieldbench", *(point.module for point in entry_points() if is_own(point))})


def plugin_packages() -> set[str]:
    """Other packages that offer plugins. They count as users' code, even where pip has installed them."""
    return {top_level(point.module) for point in entry_points()} - own_packages()


def is_built_in(cls: type) -> bool:
    return top_level(cls.__module__) in own_packages()


def top_level(module: str) -> str:
    return module.partition(".")[0]


def is_library(path: Path) -> bool:
    """Whether the file belongs to Python, to an installed library or to shieldbench."""
    for folder, inner in zip(path.parts, path.parts[1:], strict=False):
        if folder in _SITE_FOLDERS:
            return inner not in plugin_packages()
    return f"{path}/".startswith(_roots()) or path.name in _SITE_FOLDERS


@functools.cache
def _roots() -> tuple[str, ...]:
    """The folders of the standard library and of shieldbench, also with their links resolved."""
    specs = filter(None, map(on_path, own_packages()))
    folders = [sysconfig.get_path("stdlib"), *(one for spec in specs for one in spec.submodule_search_locations or ())]
    return tuple(f"{form}/" for folder in folders for form in (folder, Path(folder).resolve()))


def location(spec: ModuleSpec) -> Path:
    """A package's folder, or a module's file."""
    return Path(next(iter(spec.submodule_search_locations or [spec.origin or ""]))).resolve()


def on_path(top: str) -> ModuleSpec | None:
    """Where Python would find a top-level module, whatever has been imported under that name."""
    finders = (finder for finder in sys.meta_path if not type(finder).__module__.startswith("shieldbench."))
    return next(filter(None, (finder.find_spec(top, None) for finder in finders if hasattr(finder, "find_spec"))), None)


def users_module(top: str, folder: Path | None) -> ModuleSpec | None:
    """The user's module that code in `folder` means by a top-level name; None if it means a library, or nothing.

    A library goes before a file in the folder, and that before the user's other modules.
    """
    if top in sys.stdlib_module_names or top in own_packages() or top == "__main__":
        return None
    found = on_path(top)
    if found and is_library(location(found)):
        return None
    beside = PathFinder.find_spec(top, [str(folder)]) if folder else None
    if beside and (beside.origin or not found):  # a folder without __init__.py comes last
        return beside
    return found
