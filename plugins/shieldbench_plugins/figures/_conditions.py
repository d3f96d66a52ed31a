"""Finds the cells of a suite that differ only in their sensor and delay."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

if TYPE_CHECKING:
    from shieldbench import Results

SHARED_KEYS = ("task", "plant", "belief", "learn")
"""Scenarios that agree in these pose one problem, whatever their sensors and delays."""
CONDITION_KEYS = ("sensor", "delay", "estimator")


@dataclass(frozen=True, order=True)
class SensorLevel:
    """A sensor. They sort by type, and then from the mildest."""

    types: tuple[str, ...]
    """Its own and those of its bases. Empty for the exact sensor."""
    sizes: tuple[tuple[float, ...], ...]
    """For each parameter, the magnitudes of its numbers."""
    parameters: tuple[tuple[str, str], ...]
    """Dotted names, and values as text."""

    @classmethod
    def of(cls, entry: dict[str, Any]) -> Self:
        """From a suite's entry, with its defaults."""
        flat = dict(_flattened(entry))
        types = [flat.pop(name) for name in list(flat) if name.rpartition(".")[2] == "type"]
        return cls(
            types=tuple(name for name in types if name != "exact"),
            sizes=tuple(map(_magnitudes, flat.values())),
            parameters=tuple((name, _text(value)) for name, value in flat.items()),
        )

    def at_most(self, other: Self) -> bool:
        """Whether it is exact, or of the other's type with no parameter larger."""
        if not self.types or self == other:
            return True
        if self.types != other.types or self.sizes == other.sizes:
            return False
        return all(_at_most(ours, theirs) for ours, theirs in zip(self.sizes, other.sizes, strict=False))

    def name(self, among: list[Self]) -> str:
        """Its parameters that tell it from the others, and its type if theirs differ."""
        if not self.types:
            return "exact"
        alike = [other for other in among if other.types == self.types]
        varying = [pair for pair in self.parameters if any(pair not in other.parameters for other in alike)]
        words = [" ".join(pair) for pair in varying or self.parameters]
        if not words or any(other.types not in ((), self.types) for other in among):
            words.insert(0, "+".join(self.types))
        return " ".join(words)


@dataclass(frozen=True, order=True)
class Condition:
    noise: SensorLevel
    delay: int

    def at_most(self, other: Self) -> bool:
        return self.delay <= other.delay and self.noise.at_most(other.noise)


@dataclass(frozen=True)
class Series:
    """One filter, with one estimator, under several conditions."""

    name: str
    cells: dict[Condition, str]
    """The names of the cells, mildest first."""


def all_series(results: Results) -> dict[str, list[Series]]:
    """By the name of their problem, which is made of its scenarios and of the other values that they sweep."""
    by_problem: dict[str, list[Any]] = {}
    for cell in results.plan.cells.values():
        setting = results.plan.settings[cell.setting]
        written = _as_written(results, cell)
        problem = [[written.get(key) for key in SHARED_KEYS], _other_values(setting.swept)]
        by_problem.setdefault(_key(problem), []).append(cell)
    found = {}
    for cells in by_problem.values():
        series = [one for one in _series(results, cells) if len(one.cells) > 1]
        settings = [results.plan.settings[cell.setting] for cell in cells]
        scenarios = ", ".join(dict.fromkeys(setting.scenario for setting in settings))
        if series:
            found[_with_values(scenarios, _other_values(settings[0].swept))] = series
    return found


def _series(results: Results, cells: list[Any]) -> Iterator[Series]:
    """A cell that needs no estimator belongs to its filter's series under every estimator."""
    by_filter: dict[tuple[str, str], list[Any]] = {}
    for cell in cells:
        shared = results.plan.settings[cell.setting].swept
        name = _with_values(cell.label, {key: value for key, value in cell.swept.items() if key not in shared})
        entry = _as_written(results, cell)["filters"].get(cell.label)
        by_filter.setdefault((name, _key([entry, cell.horizon])), []).append(cell)
    for (name, _), own in by_filter.items():
        estimator_of = {cell.name: _estimator(results, cell) for cell in own}
        estimators = list(dict.fromkeys(filter(None, estimator_of.values()))) or [""]
        for estimator in estimators:
            members = {
                _condition(results, cell): cell.name for cell in own if estimator_of[cell.name] in ("", estimator)
            }
            yield Series(f"{name} with {estimator}" if len(estimators) > 1 else name, dict(sorted(members.items())))


def _condition(results: Results, cell: Any) -> Condition:
    setting = results.plan.settings[cell.setting]
    return Condition(SensorLevel.of(setting.sensor), setting.delay)


def _estimator(results: Results, cell: Any) -> str:
    """The suite's, by its type and parameters. Empty if the cell needs none, or its filter has its own."""
    written = _as_written(results, cell)
    if not cell.estimator or "estimator" in written["filters"].get(cell.label, ()):
        return ""
    entry = cell.swept.get("estimator", written.get("estimator"))
    parameters = dict(entry) if isinstance(entry, dict) else {"type": entry}
    parameters.pop("grid", None)
    parameters |= {key.partition(".")[2]: value for key, value in cell.swept.items() if key.startswith("estimator.")}
    return _with_values(str(parameters.pop("type", None)), parameters)


def _as_written(results: Results, cell: Any) -> dict[str, Any]:
    """The cell's scenario. Its references are unresolved, so a margin may follow `${sensor.std}`."""
    suite = results.plan.suite
    scenario: dict[str, Any] = (suite.get("scenarios") or {}).get(results.plan.settings[cell.setting].scenario, suite)
    return scenario


def _other_values(swept: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in swept.items() if key.partition(".")[0] not in CONDITION_KEYS}


def _with_values(name: str, values: dict[str, Any]) -> str:
    return f"{name}[{', '.join(f'{key}={_text(value)}' for key, value in values.items())}]" if values else name


def _flattened(entry: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in entry.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def _magnitudes(value: Any) -> tuple[float, ...]:
    values = value if isinstance(value, list | tuple) else [value]
    return tuple(abs(one) for one in values if isinstance(one, int | float))


def _at_most(sizes: tuple[float, ...], others: tuple[float, ...]) -> bool:
    """One number stands for all axes."""
    comparable = len(sizes) == len(others) or 1 in (len(sizes), len(others))
    return comparable and bool(np.less_equal(sizes, others).all())


def _text(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:g}"
    return value if isinstance(value, str) else json.dumps(value)


def _key(value: Any) -> str:
    return json.dumps(value, sort_keys=True, default=str)
