"""The code behind a plugin: its module, the project modules it imports, and library versions."""

import ast
import functools
import importlib.metadata
import importlib.util
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from shieldbench import registry
from shieldbench.contracts.files import Function
from shieldbench.digests import digest

_NO_EFFECT_ON_RESULTS = {"pluggy", "pydantic", "pydantic_core", "threadpoolctl"}


@dataclass(frozen=True)
class Code:
    """A module, and all that it imports. Comments and layout do not count. Imports inside functions do."""

    files: dict[str, Path]
    """By module name."""
    syntax: dict[str, str]
    """A digest of each of those modules."""
    libraries: dict[str, str]
    """Versions by import name."""

    @property
    def digest(self) -> str:
        parts = {*self.syntax.values(), *(f"{top}=={version}" for top, version in self.libraries.items())}
        return digest("\n".join(sorted(parts)).encode())


def code_of(maker: type | Function) -> Code:
    if isinstance(maker, Function):
        root, origin = maker.module.__name__, Path(maker.module.__file__ or "")
    else:
        root, origin = maker.__module__, registry.source_file(maker)
    offered = [plugin for named in registry.catalogue().plugins.values() for same in named.values() for plugin in same]
    projects = {"shieldbench", *(name.partition(".")[0] for name in [root, *(one.__module__ for one in offered)])}
    code, waiting = Code({}, {}, {}), [(root, origin)] if origin.suffix == ".py" else []
    while waiting:
        module, path = waiting.pop()
        if module in code.files:
            continue
        code.files[module] = path
        code.syntax[module], imports = _parse(path.read_bytes(), _package(module, path))
        for name in imports:
            top = name.partition(".")[0]
            if top in sys.stdlib_module_names or top in _NO_EFFECT_ON_RESULTS or name in code.files:
                continue
            if top not in projects and (version := library_version(top)):
                code.libraries[top] = version
            elif file := _locate(name):
                waiting.append((name, file))
    return code


def syntax_of(module: str) -> str | None:
    """As in `Code.syntax`, without importing the module; None if it is not installed."""
    path = _locate(module)
    return _parse(path.read_bytes(), _package(module, path))[0] if path else None


def _package(module: str, path: Path) -> str:
    return module if path.stem == "__init__" else module.rpartition(".")[0]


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
def library_version(top: str) -> str | None:
    """None for code that is edited in place, whose source counts instead."""
    root = _top_level(top)
    if root is None or root.parent.name not in ("site-packages", "dist-packages"):
        return None
    try:
        return importlib.metadata.version(top).partition("+")[0]  # torch's CPU and CUDA builds count as one
    except importlib.metadata.PackageNotFoundError:  # imported under another name than it is installed by
        return ",".join(map(importlib.metadata.version, importlib.metadata.packages_distributions().get(top, [])))
