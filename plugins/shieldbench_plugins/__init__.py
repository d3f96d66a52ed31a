"""The built-in plugins. They arrive through the same entry point as anyone's."""

from shieldbench import Plugin, hookimpl, plugins_in


@hookimpl
def shieldbench_plugins() -> list[type[Plugin] | ImportError]:
    return plugins_in(__name__)
