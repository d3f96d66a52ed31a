"""Violations and reward along a swept parameter (Fig. 5)."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import Field

from shieldbench import Chart

if TYPE_CHECKING:
    from shieldbench import Page, Results

PANELS = {"violations": "violating steps (%)", "return": "reward per step"}


class Sweep(Chart, name="sweep"):
    """Violations and reward against one swept parameter, with a line for each combination of the others."""

    label: str = Field(description="the swept filter")
    along: str = "margin"
    references: tuple[str, ...] = Field((), description="labels whose cells are drawn as levels")

    def draw(self, results: Results, page: Page) -> None:
        for setting in results.settings:
            cells = [cell for cell in results.cells.values() if cell.setting == setting]
            swept = [cell for cell in cells if cell.label == self.label and self.along in cell.swept]
            title = f"{self.label} against its {self.along}" + (f" in {setting}" if len(results.settings) > 1 else "")
            if swept:
                caption = "Means, with bands of one standard deviation between seeds (between episodes for one seed)."
                figure = page.figure(title, caption, (10, 3.6))
                self._draw(figure, results, swept, [cell for cell in cells if cell.label in self.references])

    def _draw(self, figure: Any, results: Results, swept: list[Any], references: list[Any]) -> None:
        lines: dict[str, list[Any]] = {}
        for cell in swept:
            others = sorted(cell.swept.keys() - {self.along})
            lines.setdefault(", ".join(f"{name} {cell.swept[name]}" for name in others) or self.label, []).append(cell)
        for axes, (column, name) in zip(figure.subplots(1, 2), PANELS.items(), strict=True):
            for legend, cells in lines.items():
                cells.sort(key=lambda cell: cell.swept[self.along])
                along = [cell.swept[self.along] for cell in cells]
                mean, spread = np.transpose([_mean_and_spread(results, cell.name, column) for cell in cells])
                (line,) = axes.plot(along, mean, marker="o", markersize=3, label=legend)
                floor = 0 if column == "violations" else None
                axes.fill_between(
                    along, np.clip(mean - spread, floor, None), mean + spread, color=line.get_color(), alpha=0.15, lw=0
                )
            for index, cell in enumerate(references):
                mean, spread = _mean_and_spread(results, cell.name, column)
                axes.axhline(
                    mean, color="0.25", linestyle=("--", ":", "-.", "-")[index % 4], linewidth=1, label=cell.name
                )
            axes.set(
                xlabel=self.along + (" (the threshold rises to the right)" if self.along == "margin" else ""),
                ylabel=name,
            )
            if self.along == "margin":
                axes.invert_xaxis()
        figure.legend(*axes.get_legend_handles_labels(), loc="outside right upper")


def _mean_and_spread(results: Results, cell: str, column: str) -> tuple[float, float]:
    episodes = results.episodes[results.episodes["cell"] == cell]
    per_step = episodes[column] / episodes["steps"] * (100 if column == "violations" else 1)
    units = per_step.groupby(episodes["seed"]).mean() if episodes["seed"].nunique() > 1 else per_step
    return float(units.mean()), float(np.nan_to_num(units.std()))
