"""The code behind a plugin: its module, the modules that it imports, and the versions of libraries."""

import functools
import importlib.metadata
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from shieldbench.contracts.files import Function
from shieldbench.contracts.plugin import Parameters, Plugin
from shieldbench.digests import digest_data
from shieldbench.sources.syntax import Syntax, parse
from shieldbench.usercode.namespace import file_of
from shieldbench.usercode.packages import is_library, location, on_path, own_packages, top_level, users_module

_NO_EFFECT_ON_RESULTS = {"pluggy", "pydantic", "pydantic_core", "threadpoolctl"}
PLUGIN_FILE = ""
"""Stands for the name of a plugin file's module, which does not count."""


@dataclass(frozen=True)
class Module:
    name: str
    syntax: Syntax


@dataclass(frozen=True)
class Code:
    """Some modules, and all that their import statements reach."""

    modules: dict[Path, Module] = field(default_factory=dict)
    """shieldbench's and users', by file."""
    libraries: dict[str, str] = field(default_factory=dict)
    """Versions by import name."""

    @functools.cached_property
    def digest(self) -> str:
        return digest_data([sorted((one.name, one.syntax.digest) for one in self.modules.values()), self.libraries])

    def users_files(self) -> list[Path]:
        return [path for path, module in self.modules.items() if top_level(module.name) not in own_packages()]

    def named_files(self) -> set[Path]:
        """The files that a text in a user's module names, from that module's folder."""
        named = (path.parent / text for path in self.users_files() for text in self.modules[path].syntax.texts)
        return {path.resolve() for path in named if path.suffix != ".py" and path.is_file()}


Maker = type | Function | str
"""A class, a user's function, or the name of a module."""


def makers(part: Parameters) -> list[Maker]:
    """What brings code into an entry of a suite, apart from the entries nested in it."""
    if isinstance(part, Plugin):
        return [type(part), *part.named_modules()]
    return [part] if isinstance(part, Function) else []


def code_of(maker: Maker) -> Code:
    """As it is on disk now."""
    if isinstance(maker, Function):
        name = maker.source
        script = Path(name) if name.endswith(".py") else None
    elif isinstance(maker, type):
        name = maker.__module__
        script = file_of.get(maker)
    else:
        name = maker
        script = None
    scan = _Scan()
    if script:
        scan.add(PLUGIN_FILE, script, script.parent)
    else:
        scan.follow([name], None)
    return scan.code


def code_of_file(path: Path) -> Code:
    """Of a file that is loaded by its path."""
    scan = _Scan()
    scan.add(PLUGIN_FILE, path, path.parent)
    return scan.code


class _Scan:
    def __init__(self) -> None:
        self.code = Code()
        self._seen: set[tuple[str, Path | None]] = set()

    def add(self, name: str, path: Path, folder: Path | None) -> None:
        if path not in self.code.modules:
            package = name if path.stem == "__init__" else name.rpartition(".")[0]
            syntax = parse(path.read_bytes(), package)
            self.code.modules[path] = Module(name, syntax)
            self.follow(syntax.imports, folder)

    def follow(self, names: Iterable[str], folder: Path | None) -> None:
        """Adds the modules that code in `folder` means by these names."""
        for name in names:
            top = top_level(name)
            if top in sys.stdlib_module_names or top in _NO_EFFECT_ON_RESULTS or (name, folder) in self._seen:
                continue
            self._seen.add((name, folder))
            version = library_version(top)
            if version:
                self.code.libraries[top] = version
                continue
            if top in own_packages():
                for module, path in _own_files_along(name):
                    self.add(module, path, None)
                continue
            root = _root(top, folder)
            if root:
                for module, path in _files_along(name, root):
                    self.add(module, path, root.parent)


def syntax_of(module: str) -> str | None:
    """The digest of a module on this machine, without importing it; None if it is not installed."""
    root = _root(top_level(module), None)
    path = dict(_files_along(module, root)).get(module) if root else None
    return parse(path.read_bytes()).digest if path else None


def _root(top: str, folder: Path | None) -> Path | None:
    """The folder or file of a top-level module that counts by its source."""
    spec = users_module(top, folder) or on_path(top)
    return location(spec) if spec else None


def _files_along(module: str, root: Path) -> Iterator[tuple[str, Path]]:
    """The module's file, after those of the packages that hold it. `root` is the top level's."""
    top, *inner = module.split(".")
    if root.suffix == ".py":
        yield top, root
        return
    for depth in range(len(inner) + 1):
        stem = root.joinpath(*inner[:depth])
        for path in (stem / "__init__.py", stem.with_name(f"{stem.name}.py")):
            if path.is_file():
                yield ".".join([top, *inner[:depth]]), path
                break


@functools.cache
def _own_files_along(module: str) -> list[tuple[str, Path]]:
    root = _installed_at(top_level(module))
    return list(_files_along(module, root)) if root else []


@functools.cache
def _installed_at(top: str) -> Path | None:
    spec = on_path(top)
    return location(spec) if spec else None


@functools.cache
def library_version(top: str) -> str | None:
    """None for code that is edited in place, whose source counts instead."""
    root = _installed_at(top)
    if top in own_packages() or root is None or not is_library(root):
        return None
    try:
        return importlib.metadata.version(top).partition("+")[0]  # torch's CPU and CUDA builds count as one
    except importlib.metadata.PackageNotFoundError:  # imported under another name than it is installed by
        return ",".join(map(importlib.metadata.version, importlib.metadata.packages_distributions().get(top, [])))
