"""How a package offers its plugins."""

import importlib
import pkgutil
from collections.abc import Iterable

import pluggy

from shieldbench.contracts.plugin import Plugin

hookimpl = pluggy.HookimplMarker("shieldbench")


@pluggy.HookspecMarker("shieldbench")
def shieldbench_plugins() -> Iterable[type[Plugin]]:
    """Return named plugin classes. Implement it in a module of the entry-point group `shieldbench`."""
    raise NotImplementedError


def plugins_in(package: str) -> list[type[Plugin]]:
    """The named plugins defined under a package. Modules that start with an underscore are not imported."""
    module = importlib.import_module(package)
    found = [
        member
        for member in vars(module).values()
        if isinstance(member, type) and issubclass(member, Plugin)
        if member.plugin_name and member.__module__ == package
    ]
    for child in pkgutil.iter_modules(getattr(module, "__path__", [])):
        if not child.name.startswith("_"):
            found += plugins_in(f"{package}.{child.name}")
    return found
