"""What charts draw on, and its rendering as one self-contained HTML page."""

import base64
import io
import math
from dataclasses import dataclass, field
from importlib import resources
from typing import Any

import jinja2
import pandas as pd
from matplotlib.axis import Axis
from matplotlib.figure import Figure

STYLE: Any = {
    "text.parse_math": False,  # labels are text, whatever they hold
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.size": 9,
    "legend.frameon": False,
}


@dataclass
class Item:
    title: str
    caption: str = ""
    figure: Figure | None = None
    table: pd.DataFrame | None = None
    file: str = ""
    png: bytes = b""


@dataclass
class Page:
    items: list[Item] = field(default_factory=list)

    def figure(self, title: str, caption: str = "", size: tuple[float, float] = (8, 4.5)) -> Figure:
        """A new Matplotlib figure on the page; `size` is in inches."""
        figure = Figure(size, layout="constrained")
        self.items.append(Item(title, caption, figure=figure))
        return figure

    def table(self, title: str, rows: pd.DataFrame, caption: str = "", file: str = "") -> None:
        """Show the columns that hold anything. With `file`, all scenarios' rows are also saved as that CSV."""
        if len(rows):
            self.items.append(Item(title, caption, table=rows, file=file))

    def rasterise(self) -> None:
        """Turn the figures drawn so far into images."""
        for item in self.items:
            if item.figure:
                for axis in item.figure.findobj(Axis):
                    for label in axis.get_ticklabels(which="both") if axis.get_scale() != "linear" else ():
                        label.set_parse_math(True)  # Matplotlib writes these powers of ten itself
                buffer = io.BytesIO()
                item.figure.savefig(buffer, format="png", dpi=120)
                item.png, item.figure = buffer.getvalue(), None


def readable(value: Any) -> str:
    if value is None or value is pd.NA or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, float):
        return f"{value:,.0f}" if 1000 <= abs(value) < 1e9 else f"{value:.3g}"
    return str(value)


def render(title: str, description: str, sections: dict[str, Page]) -> str:
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters |= {"readable": readable, "base64": lambda png: base64.b64encode(png).decode()}
    template = (resources.files("shieldbench.reporting") / "report.html").read_text(encoding="utf-8")
    return environment.from_string(template).render(title=title, description=description, sections=sections)
