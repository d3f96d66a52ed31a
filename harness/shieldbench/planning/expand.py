"""Scenarios and grids."""

import copy
import itertools
import math
from collections.abc import Iterator
from typing import Any

from shieldbench.planning.overrides import NAMED, assign
from shieldbench.planning.problems import Problem
from shieldbench.planning.references import Tree
from shieldbench.planning.schema import as_entry, check_label

MAX_CELLS = 10_000
SWEEPABLE = ("task", "plant", "belief", "sensor", "estimator", "delay")
ONLY_SCENARIO = "main"


def scenarios(tree: Tree) -> dict[str, Tree]:
    """A scenario's key replaces the top-level one, but an entry with no `type` adjusts the one it replaces."""
    shared = {key: value for key, value in tree.items() if key != "scenarios"}
    listed = tree.get("scenarios")
    if listed is None:
        return {ONLY_SCENARIO: _with_lists_in_grid(shared)}
    if not isinstance(listed, dict) or all(own is None for own in listed.values()):
        raise Problem("scenarios", "expected a mapping from names to the keys that they override")
    merged = {}
    for name, own in listed.items():
        if own is None:
            continue
        try:
            check_label(name)
        except ValueError as error:
            raise Problem(f"scenarios.{name}", str(error)) from None
        if not isinstance(own, dict) or {"name", "version", "scenarios"} & own.keys():
            raise Problem(
                f"scenarios.{name}", "expected a mapping of top-level keys other than name, version and scenarios"
            )
        replaced = {key: _inherit(key, shared.get(key), value) for key, value in own.items()}
        merged[name] = _with_lists_in_grid(shared | replaced)
    return merged


def _with_lists_in_grid(scenario: Tree) -> Tree:
    """`delay: [0, 1]` and `delay: {grid: [0, 1]}` stand for `grid: {delay: [0, 1]}`, and likewise for estimators."""
    for key in ("delay", "estimator"):
        given = scenario.get(key)
        values = given["grid"] if isinstance(given, dict) and given.keys() == {"grid"} else given
        grid = scenario.get("grid") or {}
        if isinstance(values, list) and isinstance(grid, dict):
            others = {name: value for name, value in scenario.items() if name != key}
            scenario = others | {"grid": grid | {key: values}}
    return scenario


def _inherit(key: str, shared: Any, own: Any) -> Any:
    if key in NAMED and isinstance(shared, dict) and isinstance(own, dict):
        return {name: _inherit("task", shared.get(name), entry) for name, entry in own.items()}
    if key in SWEEPABLE and isinstance(shared, dict | str) and isinstance(own, dict) and "type" not in own:
        return as_entry(key, shared) | own
    return own


def grid_of(key: str, entry: Any) -> dict[str, list[Any]]:
    """The entry's swept parameters, with dotted names for nested ones."""
    grid = entry.get("grid") if isinstance(entry, dict) else None
    if grid is None:
        return {}
    place = f"{key}.grid".lstrip(".")
    if not isinstance(grid, dict):
        raise Problem(place, "expected a mapping from parameters to lists of values")
    swept = {name: values for name, values in _flatten(grid) if values is not None}
    fixed = dict(_flatten(entry))
    for name, values in swept.items():
        where = f"{place}.{name}"
        if not (isinstance(values, list) and values):
            raise Problem(where, "expected a list of at least one value")
        if name.split(".")[-1] == "type":
            raise Problem(where, "a type cannot be swept; give each type its own label or scenario")
        if name in fixed:
            raise Problem(where, f"{name} is both set and swept; to keep one value, write {where}=[{fixed[name]}]")
        if len({repr(float(value)) if type(value) is int else repr(value) for value in values}) < len(values):
            raise Problem(where, "a value is listed twice")
    return swept


def _flatten(tree: Tree, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in tree.items():
        yield from (_flatten(value, f"{prefix}{name}.") if isinstance(value, dict) else [(prefix + name, value)])


def combinations(key: str, tree: Tree, grid: dict[str, list[Any]]) -> Iterator[tuple[Tree, Tree]]:
    """Each combination, and a copy of the tree with its values in place."""
    count = math.prod(map(len, grid.values()))
    if count > MAX_CELLS:
        raise Problem(key, f"{count:,} combinations; a suite may have at most {MAX_CELLS:,} cells")
    for values in itertools.product(*grid.values()):
        swept = dict(zip(grid, values, strict=True))
        filled = copy.deepcopy(tree)
        for name, value in swept.items():
            assign(filled, name, copy.deepcopy(value))
        yield swept, filled


def without_grid(entry: Any) -> Any:
    return {key: value for key, value in entry.items() if key != "grid"} if isinstance(entry, dict) else entry


def grid_of_settings(scenario: Tree) -> dict[str, list[Any]]:
    """All that a scenario sweeps outside its filters: in the `grid` of an entry, or by dotted keys in its own."""
    grid = {f"{key}.{name}": values for key in SWEEPABLE for name, values in grid_of(key, scenario.get(key)).items()}
    for name, values in grid_of("", scenario).items():
        if name.partition(".")[0] not in SWEEPABLE:
            raise Problem(f"grid.{name}", f"only the keys {', '.join(SWEEPABLE)} can be swept here")
        if name in grid:
            raise Problem(f"grid.{name}", "is swept twice")
        grid[name] = values
    return grid


def settings(scenario: Tree) -> Iterator[tuple[Tree, Tree]]:
    """The combinations of `grid_of_settings`. References resolve afterwards, so `${plant}` ties."""
    grid = grid_of_settings(scenario)
    swept = {name.partition(".")[0] for name in grid}
    if "plant" in swept and scenario.get("belief") is None and "belief" not in grid:
        raise Problem("belief", "a swept plant needs an explicit belief; write ${plant} if the belief should follow it")
    bare = {key: without_grid(value) if key in SWEEPABLE else value for key, value in without_grid(scenario).items()}
    return combinations("grid", {"plant": "exact"} | bare, grid)


def with_defaults(written: Any, complete: Any) -> Any:
    """An entry as written, with its grid and references, plus the defaults from one combination of it."""
    if isinstance(written, str) and "${" in written:
        return written
    if not (isinstance(written, dict) and isinstance(complete, dict)):
        return copy.deepcopy(complete)
    filled = written | {key: with_defaults(written.get(key), value) for key, value in complete.items()}
    if isinstance(written.get("grid"), dict):
        for name in grid_of("", written):
            *parents, last = name.split(".")
            node: Any = filled
            for part in parents:
                node = node.get(part) if isinstance(node, dict) else None
            if isinstance(node, dict):
                node.pop(last, None)
    return filled
