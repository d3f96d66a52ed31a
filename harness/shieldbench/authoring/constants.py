"""What a plugin may read but never write to: what `build` is given, and the constants of modules and classes."""

import contextlib
import functools
import sys
import types
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from shieldbench.contracts.model import Model
from shieldbench.contracts.products import Product
from shieldbench.contracts.task import Task
from shieldbench.deployment.snapshot import Snapshot, stored_attributes


class Constants:
    """Takes snapshots of public data. Private attributes are taken for scratch space.

    Args:
        plugins: Those of a bench. Their packages are looked into, like the user's own modules, even if installed.
    """

    def __init__(self, plugins: Iterable[object]) -> None:
        self._packages = {"shieldbench", *(_package(type(plugin).__module__) for plugin in plugins)}
        # As they are now: loading an export puts its own copies of the user's modules into `sys.modules`.
        self._modules = dict(sys.modules)

    def of(self, objects: Mapping[str, Any]) -> Snapshot:
        return Snapshot(objects, self._attributes)

    def of_modules(self) -> Snapshot:
        """Of all that are loaded, but for libraries and the harness."""
        modules = {
            _shown_name(module): module
            for name, module in self._modules.items()
            if _package(name) != "shieldbench" and self._is_own(name)
        }
        return self.of(modules)

    def _attributes(self, value: Any) -> dict[str, Any]:
        if isinstance(value, types.ModuleType):
            found = dict(vars(value))
            if _package(value.__name__) == "shieldbench" or not self._is_own(value.__name__):
                found = {name: inner for name, inner in found.items() if isinstance(inner, int | float)}
        elif isinstance(value, type):
            found = dict(vars(value)) if self._is_own(value.__module__) else {}
        elif isinstance(value, types.SimpleNamespace) or self._is_own(type(value).__module__):
            found = _properties(value) | stored_attributes(value)
        else:
            found = {}
        if isinstance(value, Model):
            found.pop("calls", None)
        return {name: inner for name, inner in found.items() if not name.startswith("_")}

    def _is_own(self, module: str) -> bool:
        """Whether it is no library's."""
        if _package(module) in self._packages:
            return True
        file = _file(self._modules.get(module))
        is_installed = "site-packages" in file or "dist-packages" in file or _package(module) in sys.stdlib_module_names
        return not is_installed and Path(file).is_absolute()


def _properties(value: object) -> dict[str, Any]:
    found = {}
    if isinstance(value, Task | Product | Model):
        for cls in type(value).__mro__:
            for name, attribute in vars(cls).items():
                if isinstance(attribute, property | functools.cached_property) and not name.startswith("_"):
                    with contextlib.suppress(Exception):  # such as `crash_reward`, of a task that cannot crash
                        found[name] = getattr(value, name)
    return found


def _file(module: object) -> str:
    return str(getattr(module, "__dict__", {}).get("__file__") or "")


def _shown_name(module: types.ModuleType) -> str:
    """A plugin file's module has a generated name."""
    stem = Path(_file(module)).stem
    return module.__name__ if stem in ("", "__init__") or module.__name__.endswith(stem) else f"{stem}.py"


def _package(module: str) -> str:
    return module.partition(".")[0]
