"""What charts draw on."""

import io
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure

from shieldbench.contracts.task import Task
from shieldbench.reporting.formats import Table

STYLE: Any = {
    "text.parse_math": False,  # labels are text, whatever they hold
    "text.usetex": False,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.size": 9,
    "legend.frameon": False,
}
MOST_INCHES = 50
OWN_FILES = ("summary.csv", "episodes.csv")


@dataclass
class Item:
    """A figure or a table."""

    title: str
    caption: str = ""
    figure: Figure | None = None
    rows: pd.DataFrame | None = None
    file: str = ""
    table: Table | None = None
    exports: dict[str, bytes] = field(default_factory=dict)
    """By suffix."""
    links: dict[str, str] = field(default_factory=dict)
    """Where the exports are saved, by suffix."""


@dataclass
class Page:
    """Collects the figures and tables of one chart."""

    items: list[Item] = field(default_factory=list)

    def figure(self, title: str, caption: str = "", size: tuple[float, float] = (8, 4.5)) -> Figure:
        """A new Matplotlib figure on the page; `size` is in inches. It is also saved as PDF and PNG."""
        figure = Figure(size, layout="constrained")
        self.items.append(Item(str(title), str(caption), figure=figure))
        return figure

    def table(self, title: str, rows: pd.DataFrame, caption: str = "", file: str = "") -> None:
        """Show the columns that hold anything, and save them as LaTeX and Markdown.

        Args:
            title: It also names the files.
            rows: Columns whose names end in `_rate` are shown in percent, and `_lower` and `_upper` as one interval.
            caption: Shown under the title.
            file: The name of a CSV file that gets these rows of all scenarios.
        """
        if not isinstance(rows, pd.DataFrame) or not rows.columns.map(str).is_unique:
            raise TypeError("a table is a DataFrame whose columns have distinct names")
        if file and (file in OWN_FILES or not re.fullmatch(r"\w[\w -]{0,50}\.csv", file)):
            raise ValueError(f"cannot save a table as '{file}'; give a new plain name that ends in .csv")
        if len(rows):
            rows = rows.rename(columns=str).reset_index(drop=True)
            self.items.append(Item(str(title), str(caption), rows=rows, file=file))

    @staticmethod
    def shade_unsafe(axes: Axes, task: Task, plane: Sequence[int]) -> None:
        """Show the task's region in a plane, shaded where it is unsafe with the other states at 0.

        Args:
            axes: To draw on.
            task: Gives the region and the margins.
            plane: The indices of two states.
        """
        low = task.states.low[list(plane)]
        high = task.states.high[list(plane)]
        grid = np.meshgrid(*np.linspace(low, high, 200).T)
        states = np.zeros((grid[0].size, task.states.size))
        states[:, plane] = np.column_stack([axis.ravel() for axis in grid])
        axes.contourf(*grid, task.margin(states).reshape(grid[0].shape), levels=[-np.inf, 0], colors="#f3c1bd")
        width, height = high - low
        shape = height / width if 0.5 <= height / width <= 2 else 1  # to scale, where both may be lengths
        axes.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), box_aspect=shape)

    def export(self) -> None:
        """Turn the figures and tables into the contents of their files."""
        for item in self.items:
            if item.figure:
                item.exports = _images(item.figure)
                item.figure = None
            elif item.rows is not None:
                item.table = Table.of(item.rows)
                item.exports = {"tex": item.table.latex().encode(), "md": item.table.markdown().encode()}


def _images(figure: Figure) -> dict[str, bytes]:
    if max(figure.get_size_inches()) > MOST_INCHES:
        raise ValueError(f"a figure's size is in inches, at most {MOST_INCHES}")
    for axis in figure.findobj(Axis):
        for label in axis.get_ticklabels(which="both") if axis.get_scale() != "linear" else ():
            label.set_parse_math(True)  # Matplotlib writes these powers of ten itself
    png = io.BytesIO()
    pdf = io.BytesIO()
    figure.savefig(png, format="png", dpi=150)
    figure.set_layout_engine(None)  # keeps the layout, which costs more than the drawing
    figure.savefig(pdf, format="pdf", dpi=300, metadata={"CreationDate": None})
    return {"pdf": pdf.getvalue(), "png": png.getvalue()}
