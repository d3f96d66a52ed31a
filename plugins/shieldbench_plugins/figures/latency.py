"""How long a decision takes."""

from typing import TYPE_CHECKING, ClassVar

from shieldbench import Chart
from shieldbench_plugins.figures._common import looks, note_on_selection, representatives, short_name

if TYPE_CHECKING:
    from shieldbench import Page, Results

MOST_CELLS = 30
CAPTION = (
    "Wall time for one state. The mark is the median, and the line ends at the 99th percentile. "
    "Other load on the machine inflates both."
)


class Latency(Chart, name="latency"):
    """The median and the 99th percentile of each cell's time per decision."""

    automatic: ClassVar[bool] = True
    section = "Latency"

    def draw(self, results: Results, page: Page) -> None:
        cells = representatives(results, MOST_CELLS)
        if not cells:
            return
        summary = results.summary.sort_values("latency_p50_ms")
        styles = looks(results)
        rows = summary[summary["cell"].isin(cells)]
        caption = CAPTION + note_on_selection(results, cells)
        figure = page.figure("Time per decision", caption, (8, 0.8 + 0.24 * len(rows)))
        axes = figure.add_subplot(xscale="log", xlabel="milliseconds", ylim=(len(rows) - 0.4, -0.6))
        for place, row in enumerate(rows.to_dict("records")):
            milliseconds = [row["latency_p50_ms"], row["latency_p99_ms"]]
            axes.plot(milliseconds, [place, place], markevery=[0], **styles[row["label"]])
        axes.set_yticks(range(len(rows)), [short_name(results, name) for name in rows["cell"]])
        axes.xaxis.set_major_formatter("{x:g}")
        axes.set_xlim(rows["latency_p50_ms"].min() / 4, rows["latency_p99_ms"].max() * 4)  # holds a power of ten
        axes.minorticks_off()
        axes.grid(axis="x", color="0.9")
        page.table("Cost per decision", summary[["cell", "latency_p50_ms", "latency_p99_ms", "model_calls"]])
