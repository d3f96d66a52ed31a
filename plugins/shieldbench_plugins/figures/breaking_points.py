"""At what sensor noise and delay each filter breaks."""

import itertools
import math
from typing import TYPE_CHECKING, Any, ClassVar

from pydantic import Field

from shieldbench import Chart
from shieldbench_plugins.figures._common import SCOPE, VIOLATION, note_on_failed, panels, set_title, with_failure_bounds
from shieldbench_plugins.figures._conditions import Condition, SensorLevel, Series, all_series

if TYPE_CHECKING:
    from shieldbench import Page, Results

MOST_FIGURES = 12
MOST_PANELS = 24
LARGEST_PANEL = 6.0
"""In inches."""
FIGURE_CAPTION = (
    "Failed episodes, in percent: the failure probability where a probe has measured it, and else the count. After < "
    "stands the upper bound, where no failure was found. The filter is broken in the framed fields."
)
TABLE_CAPTION = (
    "A filter is broken where the 95% interval of its failed episodes lies above {level:g}%, for these seeds alone. "
    "Listed are the mildest such conditions: the sensor at the least delay, the delay with the best sensor, and pairs "
    "of which neither would do alone. Where none is shown to break it, see how high its worst upper bound is."
)

type Rows = dict[Any, dict[Any, Any]]
"""By cell, its row of the summary, as from `with_failure_bounds` and with `broken`."""


class BreakingPoints(Chart, name="breaking_points"):
    """Each filter's failures over sensors and delays, from a grid or from scenarios that differ only in those."""

    automatic: ClassVar[bool] = True
    section = "Sweeps"
    scope = "suite"

    level: float = Field(0.05, ge=0, lt=1, description="a filter is broken where more of its episodes fail")

    def draw(self, results: Results, page: Page) -> None:
        import pandas as pd

        problems = all_series(results)
        if not (problems and results.cells):
            return
        summary = with_failure_bounds(results.summary)
        rows = summary.assign(broken=summary["failure_lower"] > self.level).set_index("cell").to_dict("index")
        table = [
            {"setting": problem} | _breaking_points(one, _sensors(series), rows)
            for problem, series in problems.items()
            for one in series
        ]
        caption = TABLE_CAPTION.format(level=100 * self.level)
        page.table("Where each filter breaks", pd.DataFrame(table), caption, "breaking_points.csv")
        for problem, series in itertools.islice(problems.items(), MOST_FIGURES):
            where = f" in {problem}" if len(problems) > 1 else ""
            _draw_maps(page, f"Failures by noise and delay{where}", series, rows)


def _sensors(series: list[Series]) -> dict[SensorLevel, str]:
    """Their names, mildest first."""
    sensors = sorted({condition.noise for one in series for condition in one.cells})
    return {sensor: sensor.name(sensors) for sensor in sensors}


def _breaking_points(series: Series, sensors: dict[SensorLevel, str], rows: Rows) -> dict[str, Any]:
    """The series' row of the table."""
    measured = {condition: rows[cell] for condition, cell in series.cells.items() if cell in rows}
    if not measured:
        return {"filter": series.name, "finding": "no results"}
    broken = [condition for condition, row in measured.items() if row["broken"]]
    mildest = [one for one in broken if not any(other != one and other.at_most(one) for other in broken)]
    least_delay = min(condition.delay for condition in measured)
    best_sensor = min(condition.noise for condition in measured)
    by_noise = [one for one in mildest if one.delay == least_delay]
    by_delay = [one for one in mildest if one.noise == best_sensor]
    by_both = [one for one in mildest if one not in by_noise + by_delay]
    finding = "breaks" if broken else "not shown to break"
    if Condition(best_sensor, least_delay) in broken:
        finding = "broken from the start"
    worst = max(measured.values(), key=lambda row: row["failure_upper"])
    return {
        "filter": series.name,
        "finding": finding,
        "breaks_at_sensor": "; ".join(sensors[one.noise] for one in by_noise) or None,
        "breaks_at_delay": str(by_delay[0].delay) if by_delay else None,
        "breaks_at_both": "; ".join(f"{sensors[one.noise]}, delay {one.delay}" for one in by_both) or None,
        "worst_failure_rate": worst["failure"],
        "worst_failure_rate_lower": worst["failure_lower"],
        "worst_failure_rate_upper": worst["failure_upper"],
        "cells_without_results": str(len(series.cells) - len(measured)) if len(measured) < len(series.cells) else None,
        SCOPE: worst[SCOPE],
    }


def _draw_maps(page: Page, title: str, series: list[Series], rows: Rows) -> None:
    """A panel for each series, with a field for each sensor and delay."""
    sensors = _sensors(series)
    delays = sorted({condition.delay for one in series for condition in one.cells})
    shown = series[:MOST_PANELS]
    caption = FIGURE_CAPTION + (f" The first {MOST_PANELS} of {len(series)} filters." if shown != series else "")
    caption += note_on_failed(cell for one in shown for cell in one.cells.values() if cell not in rows)
    longest_name = max(map(len, sensors.values()))
    width = min(LARGEST_PANEL, max(2.0, 0.5 + 0.55 * len(sensors)))
    height = min(LARGEST_PANEL, 0.7 + 0.03 * min(longest_name, 40) + 0.35 * len(delays))
    grid = panels(page, title, caption, len(shown), max(3, int(12 // width)), (width, height))
    for axes, one in zip(grid, shown, strict=True):
        for condition, cell in one.cells.items():
            _draw_field(axes, list(sensors).index(condition.noise), delays.index(condition.delay), rows.get(cell))
        axes.set_xticks(range(len(sensors)), sensors.values(), rotation=30, ha="right", rotation_mode="anchor")
        axes.set_yticks(range(len(delays)), map(str, delays))
        axes.set(xlim=(-0.5, len(sensors) - 0.5), ylim=(-0.5, len(delays) - 0.5))
        axes.tick_params(length=0, labelsize=8)
        axes.spines[:].set_visible(False)
        set_title(axes, one.name)
    grid[0].figure.supxlabel("sensor", fontsize=9)
    grid[0].figure.supylabel("delay (steps)", fontsize=9)


def _draw_field(axes: Any, x: int, y: int, row: dict[Any, Any] | None) -> None:
    """`row` is None if the cell has no results."""
    from matplotlib import colormaps
    from matplotlib.patches import Rectangle

    style: dict[str, Any] = {"ha": "center", "va": "center", "fontsize": 8}
    if row is None:
        axes.text(x, y, "failed", color=VIOLATION, **style)
        return
    found = row["failure"] > 0
    shade = 0.1 + 0.8 * math.sqrt(row["failure"]) if found else 0
    fill = colormaps["Reds"](shade) if found else "#e8f0f7"
    axes.add_patch(Rectangle((x - 0.46, y - 0.45), 0.92, 0.9, fc=fill, ec="black" if row["broken"] else "none", lw=1.3))
    text = _percent(row["failure"]) if found else f"<{_percent(row['failure_upper'])}"
    axes.text(x, y, text, color="white" if shade > 0.55 else "black", **style)


def _percent(share: float) -> str:
    if share >= 0.1:
        return f"{100 * share:.0f}"
    return f"{100 * share:.2g}" if share >= 1e-5 else f"{100 * share:.0e}".replace("e-0", "e-")
