"""Each filter's safe set over the true one."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from shieldbench import Array, Chart
from shieldbench_plugins.evaluation.referee.sets import Referee, Survey
from shieldbench_plugins.figures._common import panels, state_names

if TYPE_CHECKING:
    from shieldbench import Page, Results

PANELS_PER_FIGURE = 20
COLUMNS = 4
RIGHT = (0.35, 0.62, 0.85)
WRONG = (0.85, 0.15, 0.15)
MISSED = (0.86, 0.86, 0.86)
CAPTION = (
    "The black line bounds the true safe set. Blue is rightly held safe, red is falsely safe and grey is given up; "
    "paler where only some seeds agree. Beyond two states this is a slice, while the shares are over the whole region."
)


class SafeSets(Chart, name="safe_sets"):
    """Both sets, for every cell that a `referee` probe has scored."""

    automatic: ClassVar[bool] = True
    section = "Safe sets"

    def draw(self, results: Results, page: Page) -> None:
        scored = list(_scored(results))
        for first in range(0, len(scored), PANELS_PER_FIGURE):
            shown = scored[first : first + PANELS_PER_FIGURE]
            all_axes = panels(page, "Safe sets", CAPTION, len(shown), COLUMNS, (3.1, 3.0))
            for axes, (cell, node, surveys) in zip(all_axes, shown, strict=True):
                referee = node.plugin
                task = results.task(cell.setting)
                grid = referee.slice(task)
                reference = results.open(str(node.needs["reference"]))
                values = reference(grid.reshape(-1, grid.shape[-1]))
                _panel(axes, referee, grid, values.reshape(grid.shape[:2]) >= 0, surveys)
                across, up = (state_names(task)[axis] for axis in referee.axes)
                axes.set(xlabel=across, ylabel=up, box_aspect=1)
                name = cell.name.removeprefix(f"{cell.setting}/")
                axes.set_title(f"{name}\n{_scores(referee, surveys)}", fontsize=9 if len(name) < 36 else 7)


def _scored(results: Results) -> Iterator[tuple[Any, Any, list[Survey]]]:
    """Each cell that has a safe set, with the node of its referee and what that found for each seed."""
    for cell in results.cells.values():
        for jobs in cell.probes.values():
            node = results.plan.graph[next(iter(jobs.values()))]
            if node.entry["type"] == Referee.plugin_name and results.finished(jobs.values()):
                surveys = [results.open(job) for job in dict.fromkeys(jobs.values())]
                if surveys[0].picture is not None:
                    yield cell, node, surveys


def _panel(axes: Any, referee: Referee, grid: Array, true: Array, surveys: list[Survey]) -> None:
    """`grid` holds the states, (rows, columns, state), and `true` which of them are safe, (rows, columns)."""
    share_claiming = np.mean([np.asarray(survey.picture) for survey in surveys], axis=0)[..., None]
    if_claimed = np.where(true[..., None], RIGHT, WRONG)
    otherwise = np.where(true[..., None], MISSED, 1)
    colours = share_claiming * if_claimed + (1 - share_claiming) * otherwise
    across, up = (grid[..., axis] for axis in referee.axes)
    dx = (across[0, 1] - across[0, 0]) / 2
    dy = (up[1, 0] - up[0, 0]) / 2
    extent = (across.min() - dx, across.max() + dx, up.min() - dy, up.max() + dy)
    axes.imshow(colours.clip(0, 1), extent=extent, origin="lower", aspect="auto", interpolation="none")
    if true.any() and not true.all():
        axes.contour(across, up, true, levels=[0.5], colors="black", linewidths=0.8)


def _scores(referee: Referee, surveys: list[Survey]) -> str:
    shares: Any = referee.columns(surveys)
    return ", ".join(f"{name.replace('_', ' ')} {share:.1%}" for name, share in shares.items() if not np.isnan(share))
