"""A set of users' modules, each imported afresh and once.

Python keeps one module per name for the life of a process. Here an import in a user's module means the file beside it,
in the namespace that loaded it: its `__import__` puts that module into `sys.modules` first. So two folders may each
have a `utils.py`, an edit counts in the next run, and a filter can have other copies than the code that judges it.
"""

import builtins
import contextlib
import importlib
import importlib.abc
import importlib.util
import sys
import weakref
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from importlib.machinery import ExtensionFileLoader, ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from shieldbench.usercode.packages import location, plugin_packages, top_level, users_module

FILE_MODULE = "shieldbench_file_"
"""A plugin file's module is named this, followed by the file's stem."""
NOT_FOUND = "shieldbench.not_found"
"""An audit event, with the path, less its suffix, at which an import looked in vain."""

file_of: weakref.WeakKeyDictionary[type, Path] = weakref.WeakKeyDictionary()
"""Of each class that a plugin file defines."""


class Namespace:
    """Users' modules, by their files.

    Args:
        private: Also import afresh what the program has imported for itself, and the installed plugin packages.
    """

    def __init__(self, *, private: bool = False) -> None:
        self.private = private
        self._files: dict[tuple[Path, bytes], ModuleType] = {}
        """The one used last comes last."""
        self._packages: dict[Path, _Package] = {}
        self._found: dict[tuple[str, Path | None], _Package | None] = {}
        if _FINDER not in sys.meta_path:
            sys.meta_path.insert(0, _FINDER)
            sys.meta_path.append(_LAST_FINDER)

    @contextlib.contextmanager
    def as_current(self) -> Iterator[None]:
        """Plugins that are loaded meanwhile go into this namespace."""
        _stack.append(self)
        try:
            yield
        finally:
            _stack.pop()

    def load_file(self, path: Path) -> ModuleType:
        """Runs the file once per content."""
        source = path.read_bytes()
        module = self._files.pop((path, source), None)
        self._prefer(path.parent)
        if module is None:
            module = ModuleType(FILE_MODULE + path.stem.replace(".", "_"))
            vars(module).update(__file__=str(path), __builtins__=self.builtins_for(path.parent))
            sys.modules[module.__name__] = module
            exec(compile(source, path, "exec", dont_inherit=True), vars(module))
            classes = (member for member in vars(module).values() if isinstance(member, type))
            file_of.update({cls: path for cls in classes if cls.__module__ == module.__name__})
        self._files[path, source] = sys.modules[module.__name__] = module
        return module

    def import_module(self, name: str, folder: Path | None = None) -> ModuleType:
        """As code in `folder` would import it."""
        with self._serving(name, folder):
            return importlib.import_module(name)

    def modules_named(self, name: str) -> Iterator[ModuleType]:
        """What a stored product or a pickle may mean by a module's name, the likeliest first."""
        if name.startswith(FILE_MODULE):
            yield from (module for module in reversed(self._files.values()) if module.__name__ == name)
            return
        folders: list[Path | None] = [folder for folder in self.folders() if self.package(top_level(name), folder)]
        for folder in folders or [None]:
            yield self.import_module(name, folder)

    def reinstate(self) -> None:
        """Pickle looks classes up in `sys.modules`, where another namespace's copies may stand."""
        for (path, _), module in self._files.items():
            self._prefer(path.parent)
            sys.modules[module.__name__] = module

    def files_behind(self, pickled: bytes) -> list[Path]:
        """The plugin files that a pickle names, or beside which lies a helper that it names."""
        folders = {one.location.parent for one in self._packages.values() if one.top.encode() in pickled}
        return [
            path
            for (path, _), module in self._files.items()
            if path.is_file() and (module.__name__.encode() in pickled or path.parent in folders)
        ]

    def folders(self) -> list[Path]:
        """Of the plugin files, the one used last first."""
        return list(dict.fromkeys(path.parent for path, _ in reversed(self._files)))

    def package(self, top: str, folder: Path | None) -> _Package | None:
        """What code in `folder` means by a top-level name, if that is a user's module."""
        if (top, folder) not in self._found:
            spec = None if top in plugin_packages() and not self.private else users_module(top, folder)
            self._found[top, folder] = None
            if spec:
                place = location(spec)
                self._found[top, folder] = self._packages.setdefault(place, _Package(self, top, place, spec))
        return self._found[top, folder]

    def builtins_for(self, folder: Path) -> dict[str, Any]:
        """For the modules in a folder: Python's, with imports that go through this namespace."""

        def import_module(name: str, package: str | None = None) -> ModuleType:
            return self.import_module(importlib.util.resolve_name(name, package), folder)

        own_importlib = ModuleType("importlib")
        vars(own_importlib).update(import_module=import_module, __getattr__=lambda name: getattr(importlib, name))

        def import_(name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
            absolute = ((globals or {}).get("__package__") or "") if level else name
            with self._serving(absolute, folder):
                module = builtins.__import__(name, globals, locals, fromlist, level)
            return own_importlib if module is importlib else module

        return vars(builtins) | {"__import__": import_}

    @contextlib.contextmanager
    def _serving(self, name: str, folder: Path | None) -> Iterator[None]:
        """Meanwhile, `sys.modules` has what code in `folder` means by the name. The program gets its own back."""
        top = top_level(name)
        package = self.package(top, folder) if top else None
        if package is None:
            if folder and top in _present and top not in plugin_packages():  # it is another folder's
                _evict(top)
            try:
                yield
            except ModuleNotFoundError as error:
                if folder and error.name == top:
                    sys.audit(NOT_FOUND, folder / top)
                raise
        elif _present.get(top) is package or (not self.private and package.is_the_programs()):
            yield
        else:
            programs = package.install()
            try:
                yield
            finally:
                if programs:
                    _evict(top)
                    sys.modules.update(programs)

    def _prefer(self, folder: Path) -> None:
        """Libraries, such as pickle, look names up in `sys.modules`. Let them find this folder's."""
        for top in list(_present):
            package = self.package(top, folder)
            if package and _present[top] is not package:
                package.install()


@dataclass(eq=False)
class _Package:
    """A top-level module of a user's, with its submodules."""

    namespace: Namespace
    top: str
    location: Path
    spec: ModuleSpec
    modules: dict[str, ModuleType] = field(default_factory=dict)

    def is_the_programs(self) -> bool:
        """Whether the program has imported the same file for itself."""
        spec = getattr(sys.modules.get(self.top), "__spec__", None)
        return self.top not in _present and spec is not None and location(spec) == self.location

    def install(self) -> dict[str, ModuleType]:
        """Returns the modules that the program had imported under the same name."""
        ours = self.top in _present
        displaced = _evict(self.top)
        sys.modules.update(self.modules)
        _present[self.top] = self
        return {} if ours else displaced


def _evict(top: str) -> dict[str, ModuleType]:
    """Takes a package out of `sys.modules`, but for native extensions, which cannot be loaded twice."""
    evicted = {
        name: module
        for name, module in list(sys.modules.items())
        if top_level(name) == top and not isinstance(getattr(module, "__loader__", None), ExtensionFileLoader)
    }
    for name in evicted:
        del sys.modules[name]
    package = _present.pop(top, None)
    if package:
        package.modules = evicted
    return evicted


class _Loader(SourceFileLoader):
    package: _Package

    def get_code(self, fullname: str) -> CodeType:
        """From the source, since cached bytecode misses an edit within the same second."""
        return compile(self.get_data(self.path), self.path, "exec", dont_inherit=True)

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = self.package.namespace.builtins_for(self.package.location.parent)
        super().exec_module(module)


class _Finder(importlib.abc.MetaPathFinder):
    """Finds the modules of the packages that are installed in `sys.modules`."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        package = _present.get(top_level(name))
        if package is None:
            return None
        spec = PathFinder.find_spec(name, path or [str(package.location.parent)])
        if name == package.top and (spec is None or location(spec) != package.location):
            spec = package.spec  # an editable install may map the name to any folder
        if spec is None:
            sys.audit(NOT_FOUND, package.location.parent.joinpath(*name.split(".")))
        elif isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, spec.loader.path)
            spec.loader.package = package
        return spec


class _LastFinder(importlib.abc.MetaPathFinder):
    """A library may import a plugin's helper by name, as pickle and `gymnasium.make` do."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        namespace = current()
        for folder in namespace.folders() if path is None else ():
            package = namespace.package(name, folder)
            if package:
                package.install()
                return _FINDER.find_spec(name, None)
        return None


_FINDER = _Finder()
_LAST_FINDER = _LastFinder()
_present: dict[str, _Package] = {}
"""Which package each top-level name stands for in `sys.modules` just now."""
_stack: list[Namespace] = []


def current() -> Namespace:
    if not _stack:
        _stack.append(Namespace())
    return _stack[-1]


def start_afresh() -> None:
    """From now on, users' code is read from disk again. Objects that exist keep the code that they have."""
    for top in list(_present):
        _evict(top)
    importlib.invalidate_caches()
    _stack[:1] = [Namespace()]
