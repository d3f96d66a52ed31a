"""Each filter's safe set over the true one."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from shieldbench import Array, Chart
from shieldbench_plugins.evaluation.referee.sets import Referee, Survey

if TYPE_CHECKING:
    from shieldbench import Page, Results

PANELS_PER_FIGURE, COLUMNS = 20, 4
RIGHT, WRONG, MISSED = (0.35, 0.62, 0.85), (0.85, 0.15, 0.15), (0.86, 0.86, 0.86)
CAPTION = (
    "The black line bounds the true safe set. Blue is rightly held safe, red is falsely safe and grey is given up; "
    "paler where only some seeds agree. Beyond two states this is a slice, while the shares are over the whole region."
)


class SafeSets(Chart, name="safe_sets"):
    """Both sets, for every cell that a `referee` probe has scored."""

    automatic: ClassVar[bool] = True
    section = "Safe sets"

    def draw(self, results: Results, page: Page) -> None:
        panels = []
        for cell in results.cells.values():
            for jobs in cell.probes.values():
                node = results.plan.graph[next(iter(jobs.values()))]
                if node.entry["type"] == Referee.plugin_name and results.finished(jobs.values()):
                    surveys = [results.open(job) for job in dict.fromkeys(jobs.values())]
                    panels += [(cell, node, surveys)] if surveys[0].picture is not None else []
        for first in range(0, len(panels), PANELS_PER_FIGURE):
            shown = panels[first : first + PANELS_PER_FIGURE]
            columns, rows = min(COLUMNS, len(shown)), -(-len(shown) // COLUMNS)
            figure = page.figure("Safe sets", CAPTION, (3.1 * columns, 3.0 * rows))
            for index, (cell, node, surveys) in enumerate(shown, start=1):
                referee: Any = node.plugin
                grid = referee.slice(task := results.task(cell.setting))
                values = results.open(str(node.needs["reference"]))(grid.reshape(-1, grid.shape[-1]))
                axes = figure.add_subplot(rows, columns, index)
                _panel(axes, referee, grid, values.reshape(grid.shape[:2]) >= 0, surveys)
                names = getattr(task, "axes", None) or [f"state {axis}" for axis in range(task.states.size)]
                axes.set(xlabel=names[referee.axes[0]], ylabel=names[referee.axes[1]], box_aspect=1)
                name = cell.name.removeprefix(f"{cell.setting}/")
                axes.set_title(f"{name}\n{_scores(referee, surveys)}", fontsize=9 if len(name) < 36 else 7)


def _panel(axes: Any, referee: Referee, grid: Array, true: Array, surveys: list[Survey]) -> None:
    claimed = np.mean([np.asarray(survey.picture) for survey in surveys], axis=0)[..., None]
    colours = claimed * np.where(true[..., None], RIGHT, WRONG) + (1 - claimed) * np.where(true[..., None], MISSED, 1)
    across, up = (grid[..., axis] for axis in referee.axes)
    dx, dy = (across[0, 1] - across[0, 0]) / 2, (up[1, 0] - up[0, 0]) / 2
    extent = (across.min() - dx, across.max() + dx, up.min() - dy, up.max() + dy)
    axes.imshow(colours.clip(0, 1), extent=extent, origin="lower", aspect="auto", interpolation="none")
    if true.any() and not true.all():
        axes.contour(across, up, true, levels=[0.5], colors="black", linewidths=0.8)


def _scores(referee: Referee, surveys: list[Survey]) -> str:
    shares: Any = referee.columns(surveys)
    return ", ".join(f"{name.replace('_', ' ')} {share:.1%}" for name, share in shares.items() if not np.isnan(share))
