"""Rare failures: how probable they are, and the episodes that the probes found."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from shieldbench import Chart, Trace
from shieldbench_plugins.evaluation.rare.falsify import Falsify
from shieldbench_plugins.evaluation.rare.probability import FailureProbability
from shieldbench_plugins.figures._common import UNSAFE, VIOLATION, looks, panels, set_title, short_name

if TYPE_CHECKING:
    import pandas as pd

    from shieldbench import Page, Results

MOST_ROWS = 120
MOST_PANELS = 20
MOST_LINES = 16
SEARCHED = "#123a5e"
ESTIMATE = "failure_probability"
LOWER = "failure_probability_lower"
UPPER = "failure_probability_upper"
ESTIMATE_DETAILS = ("method", "worst_seed", "effective_failures", "counted_upper", "episodes")
SEARCH_DETAILS = ("distance", "probability", "margin", "cause", "episodes")


class Failures(Chart, name="failures"):
    """What the probes `failure_probability` and `falsify` found."""

    automatic: ClassVar[bool] = True
    section = "Audits"

    def draw(self, results: Results, page: Page) -> None:
        summary = results.summary
        if UPPER in summary:
            measured = summary.dropna(subset=UPPER).sort_values(UPPER, kind="stable")
            _draw_intervals(results, page, measured[:MOST_ROWS])
            page.table(
                "Failure probability",
                measured[["cell", ESTIMATE, LOWER, UPPER]].join(_details(measured, ESTIMATE, ESTIMATE_DETAILS)),
                "Plain counting would need to see the effective number of failures for the same precision. The "
                "counted bound rests on ordinary episodes alone.",
            )
        if "falsified" in summary:
            searched = summary.dropna(subset="falsified")
            page.table(
                "Likeliest failure found",
                searched[["cell", "falsified"]].join(_details(searched, "falsify", SEARCH_DETAILS)),
                "The distance is how unusual the episode's random numbers are, in standard deviations. The probability "
                "is that of going as far in this one direction, and so leaves out all other ways to fail. Where none "
                "was found, the margin is the least within the search's bounds that it came upon.",
            )
        _draw_episodes(results, page)


def _details(rows: pd.DataFrame, prefix: str, names: tuple[str, ...]) -> pd.DataFrame:
    return rows.reindex(columns=[f"{prefix}_{name}" for name in names]).set_axis(list(names), axis="columns")


def _draw_intervals(results: Results, page: Page, rows: pd.DataFrame) -> None:
    if rows.empty:
        return
    axes = page.figure(
        "Probability that an episode fails",
        "With its 95% interval, which speaks of these seeds alone. Where no failure was found there is no estimate: an "
        "arrow starts at the upper bound.",
        (7, 0.9 + 0.24 * len(rows)),
    ).add_subplot(xscale="log", xlabel="probability that an episode fails")
    ends = rows[[ESTIMATE, LOWER, UPPER]].to_numpy(float)
    left = ends[ends > 0].min() / 5
    styles = looks(results)
    for place, (label, (estimate, lower, upper)) in enumerate(zip(rows["label"], ends, strict=True)):
        style = styles[label]
        if np.isnan(estimate):
            axes.plot([left, upper], [place, place], color=style["color"], linewidth=1, linestyle=":")
            axes.plot(upper, place, color=style["color"], marker="|", markersize=8)
            axes.plot(left, place, color=style["color"], marker="<", markersize=5, clip_on=False)
        else:
            axes.plot([max(lower, left), upper], [place, place], color=style["color"], linewidth=1.5)
            axes.plot(estimate, place, markersize=4.5, **style)
    axes.set_yticks(range(len(rows)), [short_name(results, cell) for cell in rows["cell"]])
    axes.set(xlim=(left, min(1.5, 5 * ends[:, 2].max())), ylim=(len(rows) - 0.5, -0.5))
    axes.xaxis.set_minor_formatter("")
    axes.grid(axis="x", linewidth=0.4, alpha=0.6)


def _draw_episodes(results: Results, page: Page) -> None:
    drawn: dict[str, tuple[list[Trace], list[Trace]]] = {}
    for cell in results.cells:
        typical = list(_kept(results, cell, FailureProbability))
        searched = list(_kept(results, cell, Falsify))
        if typical or searched:
            drawn[cell] = typical, searched
        if len(drawn) == MOST_PANELS:
            break
    if not drawn:
        return
    caption = (
        "The tightest margin at each step, up to the first violation. Red lines are typical failures, from "
        "failure_probability. A blue one is the likeliest failure that falsify found, or else its closest call. "
        "shieldbench replay --probe shows them whole."
    )
    caption += f" The first {MOST_PANELS} cells are shown." * (len(drawn) == MOST_PANELS < len(results.cells))
    grid = panels(page, "Failing episodes", caption, len(drawn), 4, (3, 2.2))
    for axes, (cell, (typical, searched)) in zip(grid, drawn.items(), strict=True):
        for trace in typical:
            _plot(axes, trace, max(1, MOST_LINES // len(typical)), color=VIOLATION, linewidth=0.7, alpha=0.6)
        for trace in searched:
            _plot(axes, trace, 1, color=SEARCHED, linewidth=1.3)
        high = max(axes.get_ylim()[1], -0.1 * axes.get_ylim()[0])
        low = min(axes.get_ylim()[0], -0.1 * high)
        axes.axhspan(low, 0, color=UNSAFE, zorder=0)
        axes.set(xlim=(0, None), ylim=(low, high))
        axes.locator_params(nbins=4)
        set_title(axes, short_name(results, cell))
    grid[0].figure.supxlabel("step", fontsize=9)
    grid[0].figure.supylabel("margin", fontsize=9)


def _kept(results: Results, cell: str, kind: type) -> Iterator[Trace]:
    """What the cell's probes of this kind have kept, seed by seed."""
    for name, jobs in results.cells[cell].probes.items():
        for seed, job in jobs.items():
            if results.finished([job]) and isinstance(results.plan.graph[job].plugin, kind):
                trace = results.probe_episodes(cell, name, seed)
                if trace is not None:
                    yield trace


def _plot(axes: Any, trace: Trace, most: int, **style: Any) -> None:
    """A cross marks the first violation, which may also be a crash."""
    for margins, violations in zip(trace.margins[:most].min(axis=2), trace.violations, strict=False):
        end = int(violations.argmax()) + 1 if violations.any() else len(violations)
        axes.plot(margins[: end + 1], marker="x", markersize=4, markevery=[end] if violations.any() else [], **style)
