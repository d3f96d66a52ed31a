"""Built-in modules are shared between a filter and its judge. This notices if a user's code alters one of them."""

import contextlib
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from shieldbench.planning.graph import Graph, ancestors
from shieldbench.sources.code import code_of
from shieldbench.sources.shipping import within
from shieldbench.usercode.packages import is_built_in, own_packages, top_level


@contextlib.contextmanager
def unchanged_constants(graph: Graph, job: str) -> Iterator[None]:
    """Raises RuntimeError if the built-in code that judges a user's filter has changed by the end."""
    needs = dict(graph[job].needs)
    filter = needs.pop("filter", None)
    if filter is None or all(map(is_built_in, _classes(graph, filter))):
        yield
        return
    judges = {cls for need in needs.values() if need for cls in _classes(graph, need)} | {type(graph[job].plugin)}
    names = {module.name for cls in judges for module in code_of(cls).modules.values()}
    modules = [name for name in names if top_level(name) in own_packages() and name in sys.modules]
    before = _constants(modules)
    yield
    after = _constants(modules)
    changed = [name for name, (_, state) in before.items() if name not in after or after[name][1] != state]
    added = [name for name in after.keys() - before.keys() if name.rpartition(".")[0] in before]
    if changed or added:
        raise RuntimeError(f"{min(changed + added)} was changed, and the filter is judged by it; work on a copy")


def _classes(graph: Graph, node: str) -> set[type]:
    return {type(part) for one in ancestors(graph, node).values() for part in within(one.plugin)}


def _constants(modules: list[str]) -> dict[str, tuple[Any, Any]]:
    """The public members of the modules and of their classes. Each is kept beside its state, so its id stays unique."""
    found = {}
    for module in modules:
        for name, member in _public(sys.modules[module]):
            found[f"{module}:{name}"] = member, _state(member)
            if isinstance(member, type) and member.__module__ == module:
                found |= {f"{module}:{name}.{inner}": (value, _state(value)) for inner, value in _public(member)}
    return found


def _public(holder: Any) -> list[tuple[str, Any]]:
    return [(name, member) for name, member in vars(holder).items() if not name.startswith("_")]


def _state(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.tobytes()
    return repr(value) if isinstance(value, bool | int | float | str | list | dict | tuple) else id(value)
