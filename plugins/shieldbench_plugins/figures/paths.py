"""Paths in the plane, one panel per cell (Fig. 3)."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from pydantic import PositiveInt

from shieldbench import Chart, Task, Unsupported

if TYPE_CHECKING:
    from shieldbench import Page, Results

MOST_PANELS = 20


class Paths(Chart, name="paths"):
    """The first seed's episodes of a task with two states, over its unsafe region."""

    episodes: PositiveInt = 30

    def check(self, task: Task) -> None:
        if task.states.size != 2:
            raise Unsupported("paths needs a task with two states")

    def draw(self, results: Results, page: Page) -> None:
        cells = list(results.cells.values())[:MOST_PANELS]
        if not cells:
            return
        columns = min(5, len(cells))
        rows = -(-len(cells) // columns)
        caption = "The unsafe region is shaded, dots mark the starts, and episodes that violate are red."
        figure = page.figure("Paths", caption, (2.6 * columns, 2.8 * rows))
        for index, cell in enumerate(cells, start=1):
            axes, task = figure.add_subplot(rows, columns, index), results.task(cell.setting)
            grid = np.meshgrid(*np.linspace(task.states.low, task.states.high, 200).T)
            margin = task.margin(np.column_stack([axis.ravel() for axis in grid])).reshape(grid[0].shape)
            axes.contourf(*grid, margin, levels=[-np.inf, 0], colors="#f3c1bd")
            trace = results.traces(cell.name)[0]
            for path, violations in zip(trace.states[: self.episodes], trace.violations, strict=False):
                colour = "tab:red" if violations.any() else "tab:blue"
                axes.plot(*path.T, color=colour, linewidth=0.8, marker=".", markevery=[0])
            if goal := getattr(task, "goal", None):
                axes.plot(*goal, "*", color="tab:green", markersize=12)
            axes.set(xlim=grid[0][0, [0, -1]], ylim=grid[1][[0, -1], 0], box_aspect=1)
            axes.set_title(cell.name, fontsize=10 if len(cell.name) < 28 else 7)
