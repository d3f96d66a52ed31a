"""Paths in the plane, one panel per cell (Fig. 3)."""

from typing import TYPE_CHECKING

from pydantic import PositiveInt

from shieldbench import Chart, Task, Unsupported
from shieldbench_plugins.figures._common import note_on_selection, panels, representatives, set_title, short_name

if TYPE_CHECKING:
    from shieldbench import Page, Results

MOST_PANELS = 20
CAPTION = "The unsafe region is shaded, dots mark the starts, and episodes that violate are red."


class Paths(Chart, name="paths"):
    """The first seed's episodes of a task with two states, or that names two as its `plane`, over its unsafe region."""

    section = "Trajectories"

    episodes: PositiveInt = 30

    def check(self, task: Task) -> None:
        if task.states.size != 2 and not hasattr(task, "plane"):
            raise Unsupported("paths needs a task with two states, or with a `plane`")

    def draw(self, results: Results, page: Page) -> None:
        cells = representatives(results, MOST_PANELS)
        if not cells:
            return
        all_axes = panels(page, "Paths", CAPTION + note_on_selection(results, cells), len(cells), 5, (2.6, 2.8))
        for axes, cell in zip(all_axes, cells, strict=True):
            task = results.task(results.cells[cell].setting)
            plane = list(getattr(task, "plane", (0, 1)))
            page.shade_unsafe(axes, task, plane)
            trace = results.first_episodes(cell, self.episodes)
            for path, violations in zip(trace.states, trace.violations, strict=True):
                colour = "tab:red" if violations.any() else "tab:blue"
                axes.plot(*path.T[plane], color=colour, linewidth=0.8, marker=".", markevery=[0])
            goal = getattr(task, "goal", None)
            if goal:
                axes.plot(*(goal[axis] for axis in plane), "*", color="tab:green", markersize=12)
            set_title(axes, short_name(results, cell))
