"""The figure of `tradeoff`: reward against violating steps."""

import itertools
import math
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter

from shieldbench import Page, Results
from shieldbench_plugins.figures._common import looks, note_on_failed, set_title

MOST_PANELS = 12
FEWEST_FOR_A_CLOSE_UP = 4
CAPTION = (
    "One mark per cell, with the 95% interval of its reward, for these seeds alone. The grey line is the Pareto "
    "front, and its cells are filled. Cells with no violation stand side by side in the grey band, left of the "
    "logarithmic axis."
)


def draw_frontiers(results: Results, page: Page, by_setting: dict[str, pd.DataFrame]) -> None:
    """A panel for each setting's points, which are rows as in pareto.csv with a column `pareto`."""
    shown = _views(by_setting)
    rows = math.ceil(len(shown) / 3)
    columns = math.ceil(len(shown) / rows)
    caption = CAPTION + (f" The first {MOST_PANELS} settings." if len(results.settings) > MOST_PANELS else "")
    size = (8, 4.4) if len(shown) == 1 else (4.2 * columns + 1.6, 3.8 * rows)
    figure = page.figure("Safety against reward", caption + note_on_failed(results.failed), size)
    styles = looks(results)
    handles: dict[str, Any] = {}
    for index, (title, points, in_view) in enumerate(shown, start=1):
        axes = figure.add_subplot(rows, columns, index)
        handles |= _panel(axes, points, styles)
        low = in_view["reward_per_step"].min()
        high = in_view["reward_per_step"].max()
        room = 0.07 * (high - low or abs(high) or 1)  # of the marks, which a wide interval must not squeeze together
        axes.set_ylim(low - room, high + room)
        set_title(axes, title)
    legend = {label: handles[label] for label in styles if label in handles}
    figure.legend(legend.values(), legend.keys(), loc="outside right upper", ncols=1 + len(legend) // 18)


def _views(by_setting: dict[str, pd.DataFrame]) -> list[tuple[str, pd.DataFrame, pd.DataFrame]]:
    """For each panel its title, its points, and those of them that must be in view."""
    if len(by_setting) > 1:
        return [(name, points, points) for name, points in itertools.islice(by_setting.items(), MOST_PANELS)]
    (points,) = by_setting.values()
    rewards = points["reward_per_step"]
    low, high = rewards.quantile([0.25, 0.75])
    no_outliers = points[rewards.between(low - 1.5 * (high - low), high + 1.5 * (high - low))]
    if len(points) >= FEWEST_FOR_A_CLOSE_UP and 0 < 3 * np.ptp(no_outliers["reward_per_step"]) < np.ptp(rewards):
        return [("all cells", points, points), ("close-up", points, no_outliers)]
    return [("", points, points)]


def _panel(axes: Axes, points: pd.DataFrame, styles: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """Returns the legend's handles, by label."""
    points = points.assign(x=_lay_out_rates(axes, points))
    front = points[points["pareto"]]
    axes.step(front["x"], front["reward_per_step"], where="post", color="0.75", zorder=1)
    handles = {}
    hollow: dict[str, Any] = {"facecolors": "none", "zorder": 3, "linewidths": 1.2}  # so that they hide no other
    for label, own in points.groupby("label"):
        style = styles[str(label)]
        best = own[own["pareto"]]
        others = own[~own["pareto"]]
        handles[str(label)] = axes.scatter(best["x"], best["reward_per_step"], 44, zorder=2, **style)
        axes.scatter(others["x"], others["reward_per_step"], 44, **hollow, **style)
    colours = [styles[label]["color"] for label in points["label"]]
    ends = points["reward_per_step_lower"], points["reward_per_step_upper"]
    axes.vlines(points["x"], *ends, colors=colours, alpha=0.4, linewidth=1, zorder=0)
    axes.set_ylabel("reward per step")
    return handles


def _lay_out_rates(axes: Axes, points: pd.DataFrame) -> pd.Series:
    """Set up a logarithmic axis with a band for zero, in which labels stand side by side. Returns the points' x."""
    x = points["violation_rate"].copy()
    decade = math.floor(math.log10(min([*x[x > 0], 0.01])))
    least_tick = 10.0**decade
    slots = pd.factorize(points["label"][x == 0], sort=True)[0]
    slot_count = slots.max(initial=0) + 1
    half_band = least_tick * min(0.05 * slot_count, 0.45)
    x[x == 0] = half_band * ((2 * slots + 1) / slot_count - 1)
    axes.set_xscale("symlog", linthresh=least_tick, linscale=0.4 * (1 - decade))
    axes.axvspan(-1.15 * half_band, 1.15 * half_band, color="0.95", zorder=-1)
    axes.set_xticks([0, *10.0 ** np.arange(decade, 1)])
    axes.xaxis.set_major_formatter(FuncFormatter(lambda rate, _: f"{100 * rate:g}"))
    left = -1.15 * half_band - 0.05 * least_tick
    right = min(1.3, 2 * max(x.max(), least_tick))
    axes.set(xlim=(left, right), xlabel="violating steps (%)")
    return x
