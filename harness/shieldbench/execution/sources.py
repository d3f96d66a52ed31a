"""A digest of the code behind a plugin: its module, the project modules it imports, and library versions."""

import ast
import functools
import importlib.metadata
import importlib.util
import sys
from collections.abc import Iterator
from pathlib import Path

from shieldbench import registry
from shieldbench.execution.store import digest

_NO_EFFECT_ON_RESULTS = {"pluggy", "pydantic", "pydantic_core", "threadpoolctl"}


def source_digest(cls: type) -> str:
    """Comments and layout do not count. Imports inside functions do."""
    offered = [plugin for named in registry.catalogue().plugins.values() for same in named.values() for plugin in same]
    projects = {"shieldbench", *(plugin.__module__.partition(".")[0] for plugin in [cls, *offered])}
    waiting, seen, parts = [(cls.__module__, registry.source_file(cls))], set(), set()
    while waiting:
        module, path = waiting.pop()
        if path in seen:
            continue
        seen.add(path)
        code, imports = _parse(path.read_bytes(), module if path.stem == "__init__" else module.rpartition(".")[0])
        parts.add(code)
        for name in imports:
            top = name.partition(".")[0]
            if top in sys.stdlib_module_names or top in _NO_EFFECT_ON_RESULTS:
                continue
            if top not in projects and (version := _library_version(top)):
                parts.add(f"{top}=={version}")
            elif file := _locate(name):
                waiting.append((name, file))
    return digest("\n".join(sorted(parts)).encode())


@functools.cache
def _parse(source: bytes, package: str) -> tuple[str, frozenset[str]]:
    tree = ast.parse(source)
    return digest(ast.dump(tree).encode()), frozenset(_imports(tree, package))


def _imports(node: ast.AST, package: str) -> Iterator[str]:
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
        yield from (module, *(f"{module}.{alias.name}" for alias in node.names))
    elif not (isinstance(node, ast.If) and ast.unparse(node.test).endswith("TYPE_CHECKING")):
        for child in ast.iter_child_nodes(node):
            if not isinstance(child, ast.expr):
                yield from _imports(child, package)


@functools.cache
def _top_level(name: str) -> Path | None:
    """A top-level package's folder, or a module's path without its suffix."""
    spec = importlib.util.find_spec(name)
    if spec and spec.submodule_search_locations:
        return Path(next(iter(spec.submodule_search_locations)))
    return Path(spec.origin).with_suffix("") if spec and spec.origin else None


def _locate(module: str) -> Path | None:
    """The module's file, without importing it."""
    top, *inner = module.split(".")
    if root := _top_level(top):
        stem = root.joinpath(*inner)
        return next((path for path in (stem / "__init__.py", stem.with_suffix(".py")) if path.is_file()), None)
    return None


@functools.cache
def _library_version(top: str) -> str | None:
    """None for code that is edited in place, whose source counts instead."""
    root = _top_level(top)
    if root is None or root.parent.name not in ("site-packages", "dist-packages"):
        return None
    try:
        return importlib.metadata.version(top)
    except importlib.metadata.PackageNotFoundError:  # imported under another name than it is installed by
        return ",".join(map(importlib.metadata.version, importlib.metadata.packages_distributions().get(top, [])))
