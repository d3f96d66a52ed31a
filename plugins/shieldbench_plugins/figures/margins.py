"""Trajectories against the constraint, for any task."""

from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from pydantic import Field

from shieldbench import Array, Chart
from shieldbench_plugins.figures._common import (
    UNSAFE,
    VIOLATION,
    note_on_selection,
    panels,
    representatives,
    set_title,
    short_name,
)

if TYPE_CHECKING:
    from shieldbench import Page, Results

MOST_PANELS = 20
MOST_POINTS = 1000
CAPTION = (
    "The tightest margin at each step; the shaded region violates. Thin lines are the first seed's first episodes. "
    "The bold one is the worst of all seeds, which shieldbench replay shows, and is red if it violates."
)


class Margins(Chart, name="margins"):
    """The margin to the constraints over time: the first episodes of each cell, and its worst."""

    automatic: ClassVar[bool] = True
    section = "Trajectories"

    episodes: int = Field(10, ge=0, le=1000, description="how many thin lines")

    def draw(self, results: Results, page: Page) -> None:
        cells = representatives(results, MOST_PANELS)
        if not cells:
            return
        caption = CAPTION + note_on_selection(results, cells)
        grid = panels(page, "Margin to the constraint", caption, len(cells), 4, (3, 2.2))
        for axes, cell in zip(grid, cells, strict=True):
            if self.episodes:
                _plot(axes, results.first_episodes(cell, self.episodes).margins, color="C0", linewidth=0.6, alpha=0.5)
            _, seed, episode = results.worst(results.episodes_of(cell))
            worst = results.episode(cell, episode, seed)
            _plot(axes, worst.margins, color=VIOLATION if worst.violations.any() else "#123a5e", linewidth=1.3)
            bottom, top = axes.get_ylim()
            low = min(bottom, -0.1 * top)  # so that zero is in view
            high = max(top, -0.1 * bottom)
            axes.axhspan(low, 0, color=UNSAFE, zorder=0)
            axes.set(xlim=(0, worst.live.shape[1]), ylim=(low, high))
            axes.locator_params(nbins=4)
            set_title(axes, short_name(results, cell))
        grid[0].figure.supxlabel("step", fontsize=9)
        grid[0].figure.supylabel("margin", fontsize=9)


def _plot(axes: Any, margins: Array, **style: Any) -> None:
    """A long episode is thinned to the lowest margin of each stretch, so that no violation is lost."""
    steps = np.arange(0, margins.shape[1], max(1, margins.shape[1] // MOST_POINTS))
    axes.plot(steps, np.minimum.reduceat(margins.min(axis=2), steps, axis=1).T, **style)
