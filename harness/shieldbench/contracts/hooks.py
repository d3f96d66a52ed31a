"""How a package offers its plugins."""

import importlib
import pkgutil
from collections.abc import Iterable
from types import ModuleType

import pluggy

from shieldbench.contracts.plugin import Plugin

hookimpl = pluggy.HookimplMarker("shieldbench")


@pluggy.HookspecMarker("shieldbench")
def shieldbench_plugins() -> Iterable[type[Plugin] | ImportError]:
    """Return named plugin classes, and errors in place of those that cannot be imported.

    A module of the entry-point group `shieldbench` may implement it; otherwise `plugins_in` searches the module.
    """
    raise NotImplementedError


def plugins_in(package: str) -> list[type[Plugin] | ImportError]:
    """The named plugins defined under a package. Modules that start with an underscore are not imported.

    A module that fails to import gives an error, and does not hide the others.
    """
    try:
        module = importlib.import_module(package)
    except (Exception, SystemExit) as error:
        return [ImportError(f"{package} failed to import: {type(error).__name__}: {error}", name=package)]
    found: list[type[Plugin] | ImportError] = [cls for cls in defined_in(module) if cls.plugin_name]
    for child in pkgutil.iter_modules(getattr(module, "__path__", [])):
        if not child.name.startswith("_"):
            found += plugins_in(f"{package}.{child.name}")
    return found


def defined_in(module: ModuleType) -> list[type[Plugin]]:
    classes = (member for member in vars(module).values() if isinstance(member, type))
    return [cls for cls in classes if cls.__module__ == module.__name__ and issubclass(cls, Plugin)]
