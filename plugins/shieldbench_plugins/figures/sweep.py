"""Violations and reward along a swept parameter (Fig. 5)."""

import itertools
import json
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from pydantic import Field

from shieldbench import BadInput, Chart, choices
from shieldbench_plugins.figures._common import VIOLATION, look, note_on_failed, short_name

if TYPE_CHECKING:
    from shieldbench import Page, Results

PANELS = {"violations": "violating steps (%)", "return": "reward per step"}
MOST_FIGURES = 12
MOST_LINES = 20
CAPTION = "Means, with bands of one standard deviation between seeds (between episodes for one seed)."


class Sweep(Chart, name="sweep"):
    """Violations and reward against one swept parameter, with a line for each combination of the others."""

    automatic: ClassVar[bool] = True
    section = "Sweeps"

    label: str | None = Field(None, description="the swept filter; default: each one, and a swept task or model")
    along: str | None = Field(None, description="default: the parameter with the most values")
    references: tuple[str, ...] = Field((), description="labels whose cells are drawn as levels")

    def draw(self, results: Results, page: Page) -> None:
        swept = dict.fromkeys(name for cell in results.plan.cells.values() for name in cell.swept)
        if self.along is not None and self.along not in swept:
            raise BadInput(f"no grid sweeps '{self.along}'; {choices(self.along, swept)}")
        for title, along, cells, references in itertools.islice(self._sweeps(results), MOST_FIGURES):
            lines: dict[str, list[Any]] = {}
            for cell in cells:
                lines.setdefault(_legend(cell, along, cells), []).append(cell)
            caption = CAPTION + (f" The first {MOST_LINES} of {len(lines)} lines." if len(lines) > MOST_LINES else "")
            caption += note_on_failed(cell.name for cell in cells if cell.name in results.failed)
            figure = page.figure(title, caption, (10, 3.6))
            _draw(figure, results, along, dict(itertools.islice(lines.items(), MOST_LINES)), references)

    def _sweeps(self, results: Results) -> Iterator[tuple[str, str, list[Any], list[Any]]]:
        """For each figure: its title, the parameter on its axis, its cells, and the cells to draw as levels."""
        cells = [cell for cell in results.plan.cells.values() if cell.setting in results.settings]
        chosen = [cell for cell in cells if self.label in (None, cell.label)]
        shared = list(next(iter(results.settings.values())).swept)
        along = self._along(chosen, shared)
        if along:
            yield f"{self.label or 'Filters'} against {along}", along, chosen, []
        references = [cell for cell in results.cells.values() if cell.label in self.references]
        for (setting, label), group in itertools.groupby(chosen, lambda cell: (cell.setting, cell.label)):
            own = list(group)
            along = self._along(own, [name for name in own[0].swept if name not in shared])
            if along:
                levels = [cell for cell in references if cell.setting == setting]
                where = f" in {setting}" if len(results.settings) > 1 else ""
                yield f"{label} against its {along}{where}", along, own, levels

    def _along(self, cells: list[Any], names: list[str]) -> str | None:
        """Of these parameters the one with the most values, and of equals the last; None if none has several."""
        allowed = [name for name in reversed(names) if self.along in (None, name)]
        counts = {name: len({_text(cell.swept[name]) for cell in cells}) for name in allowed}
        return max((name for name in allowed if counts[name] > 1), key=counts.__getitem__, default=None)


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _legend(cell: Any, along: str, cells: list[Any]) -> str:
    """What tells the cell's line from the others."""
    first = cells[0]
    last = cells[-1]
    one_label = first.label == last.label
    one_setting = one_label and first.setting == last.setting
    others = []
    for name, value in cell.swept.items():
        constant = one_setting and value == first.swept[name] == last.swept[name]
        if name != along and not constant:
            others.append(f"{name} {_text(value)}")
    return ", ".join(others if one_label and others else [cell.label, *others])


def _draw(figure: Any, results: Results, along: str, lines: dict[str, list[Any]], references: list[Any]) -> None:
    values = {_text(cell.swept[along]): cell.swept[along] for cells in lines.values() for cell in cells}
    numeric = all(type(value) in (int, float) for value in values.values())
    places = values if numeric else {text: place for place, text in enumerate(values)}
    handles = {}
    for axes, (column, name) in zip(figure.subplots(1, 2), PANELS.items(), strict=True):
        for index, (legend, cells) in enumerate(lines.items()):
            at = [places[_text(cell.swept[along])] for cell in cells]
            points = [(x, *_mean_and_spread(results, cell.name, column)) for x, cell in zip(at, cells, strict=True)]
            x, mean, spread = np.transpose(sorted(points))
            (handles[legend],) = axes.plot(x, mean, markersize=4, **look(index))
            low = np.clip(mean - spread, 0 if column == "violations" else None, None)
            axes.fill_between(x, low, mean + spread, color=look(index)["color"], alpha=0.15, lw=0)
            for gap in x[np.isnan(mean)]:
                handles["failed"] = axes.axvline(gap, color=VIOLATION, linestyle=":", linewidth=1)
        for cell, dashes in zip(references, itertools.cycle(["--", ":", "-.", "-"])):
            level, _ = _mean_and_spread(results, cell.name, column)
            handles[short_name(results, cell.name)] = axes.axhline(level, color="0.25", linestyle=dashes, linewidth=1)
        axes.set_ylabel(name)
        if column == "violations":
            axes.set_ylim(bottom=-0.04 * axes.get_ylim()[1])
        _lay_out_parameter(axes, along, places, numeric)
    figure.legend(handles.values(), handles.keys(), loc="outside right upper")


def _lay_out_parameter(axes: Any, along: str, places: dict[str, Any], numeric: bool) -> None:
    axes.set_xlabel(along)
    if not numeric:
        axes.set_xticks(list(places.values()), list(places))
    elif 0 < 100 * min(places.values()) <= max(places.values()):
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter("{x:g}")
    if along == "margin":
        axes.set_xlabel("margin (the threshold rises to the right)")
        axes.invert_xaxis()


def _mean_and_spread(results: Results, cell: str, column: str) -> tuple[float, float]:
    """NaN for a failed cell, which breaks its line."""
    if cell in results.failed:
        return np.nan, np.nan
    episodes = results.episodes_of(cell)
    per_step = episodes[column] / episodes["steps"] * (100 if column == "violations" else 1)
    units = per_step.groupby(episodes["seed"]).mean() if episodes["seed"].nunique() > 1 else per_step
    return float(units.mean()), float(np.nan_to_num(units.std()))
