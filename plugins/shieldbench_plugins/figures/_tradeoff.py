"""The tables and the figure of `tradeoff`. Cells are compared only within a setting."""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter

from shieldbench import Array, BadInput, Page, Results, choices, statistics
from shieldbench_plugins.figures._common import entitle, gaps, looks, rows_of

MOST_PANELS = 12
MOST_FOR_ALL_PAIRS = 5
FEWEST_FOR_A_CLOSE_UP = 4


def draw(results: Results, page: Page, levels: Sequence[float], against: str | None) -> None:
    known = {name for cell in results.plan.cells.values() for name in (cell.name, cell.label)}
    if against is not None and against not in known:
        raise BadInput(f"there is no label or cell '{against}'; {choices(against, known)}")
    if not (settings := {name: cells for name in results.settings if len(cells := _points(results, name))}):
        return
    _figure(results, page, dict(itertools.islice(settings.items(), MOST_PANELS)))
    points = pd.concat(settings.values())
    page.table(
        "Pareto front",
        points[points["pareto"]].drop(columns="pareto"),
        "No other cell of the setting is as safe and as rewarding. Intervals and upper bounds are at 95%.",
        "pareto.csv",
    )
    page.table(
        "Reward at equal safety",
        pd.DataFrame([row for cells in settings.values() for row in _equal_safety(cells, levels)]),
        "Each label's best cell whose measured share of violating steps is within the level, listed at the strictest "
        "such level. Choosing the best of many cells flatters a label a little.",
        "equal_safety.csv",
    )
    page.table(
        "Paired differences",
        pd.DataFrame([row for cells in settings.values() for row in _differences(results, cells, against)]),
        "The cell minus the other, on the episodes and steps that both ran, with 95% intervals that are not "
        "corrected for the number of pairs.",
        "differences.csv",
    )


def _points(results: Results, setting: str) -> pd.DataFrame:
    """The setting's cells, safest first and then by falling reward."""
    rows = rows_of(results, setting)
    horizon = rows["steps"] // rows["episodes"]
    points = rows[["cell", "label"]].assign(
        horizon=horizon,
        violation_rate=rows["violation_rate"],
        violation_rate_upper=rows["violation_rate_upper"],
        reward_per_step=rows["reward_per_step"],
        reward_per_step_lower=rows["return_lower"] / horizon,
        reward_per_step_upper=rows["return_upper"] / horizon,
        pareto=statistics.pareto_front(rows["violation_rate"].to_numpy(), rows["reward_per_step"].to_numpy()),
    )
    points.insert(0, "setting", setting)
    return points.sort_values(["violation_rate", "reward_per_step"], ascending=[True, False])


def _equal_safety(points: pd.DataFrame, levels: Sequence[float]) -> Iterator[dict[Any, Any]]:
    listed = set()
    for level in sorted(levels):
        within = points[points["violation_rate"] <= level].sort_values("reward_per_step", ascending=False)
        for row in within.drop_duplicates("label").drop(columns="pareto").to_dict("records"):
            if row["cell"] not in listed:
                listed.add(row["cell"])
                yield {"setting": row["setting"], "level": level} | row


def _pairs(points: pd.DataFrame, against: str | None) -> list[tuple[str, str]]:
    """All pairs of a few cells. Of many, each against the best of the safest."""
    names = list(points["cell"])
    chosen = list(points["cell"][(points["cell"] == against) | (points["label"] == against)])
    if not chosen and len(names) <= MOST_FOR_ALL_PAIRS:
        return [(name, other) for other, name in itertools.combinations(names, 2)]
    reference = (chosen or names)[0]
    return [(name, reference) for name in names if name != reference]


def _totals(results: Results, cell: str, steps: int) -> Array:
    """The return and the violations of each episode's first steps, (2, seeds, episodes)."""
    seeds = results.cells[cell].rollouts
    if steps == results.cells[cell].horizon:
        totals = results.episodes_of(cell)[["return", "violations"]].to_numpy().T
    else:
        traces = (trace for seed in seeds for trace in results.blocks(cell, seed))
        totals = np.hstack([(one.rewards[:, :steps].sum(1), one.violations[:, :steps].sum(1)) for one in traces])
    return totals.reshape(2, len(seeds), -1)


def _differences(results: Results, points: pd.DataFrame, against: str | None) -> Iterator[dict[str, Any]]:
    totals = functools.lru_cache(MOST_FOR_ALL_PAIRS)(functools.partial(_totals, results))
    for name, other in _pairs(points, against):
        cells = results.cells[name], results.cells[other]
        episodes, steps = min(cell.episodes for cell in cells), min(cell.horizon for cell in cells)
        (returns, violations), (their_returns, their_violations) = (
            totals(cell.name, steps)[..., :episodes] for cell in cells
        )
        reward = statistics.mean_interval((returns - their_returns) / steps)
        rate = statistics.rate_difference(violations, their_violations, steps)
        row = {"cell": name, "minus": other, "episodes": returns.size, "horizon": steps}
        yield row | reward.columns("reward_per_step") | rate.columns("violation_rate")


def _figure(results: Results, page: Page, settings: dict[str, pd.DataFrame]) -> None:
    shown = [(name if len(settings) > 1 else "", points, points) for name, points in settings.items()]
    if len(shown) == 1 and (crowd := _crowd(points := shown[0][1])) is not None:
        shown = [("all cells", points, points), ("close-up", points, crowd)]
    rows = math.ceil(len(shown) / 3)
    columns = math.ceil(len(shown) / rows)
    figure = page.figure(
        "Safety against reward",
        "One mark per cell, with the 95% interval of its reward. The grey line is the Pareto front, and its cells "
        "are filled. Cells with no violation stand side by side in the grey band, left of the logarithmic axis."
        + f" The first {MOST_PANELS} settings." * (len(results.settings) > MOST_PANELS)
        + gaps(results.failed),
        (8, 4.4) if len(shown) == 1 else (4.2 * columns + 1.6, 3.8 * rows),
    )
    styles, handles = looks(results), dict[str, Any]()
    for index, (name, points, framed) in enumerate(shown, start=1):
        axes = figure.add_subplot(rows, columns, index)
        handles |= _panel(axes, points, styles)
        low, high = framed["reward_per_step"].min(), framed["reward_per_step"].max()
        room = 0.07 * (high - low or abs(high) or 1)  # of the marks, which a wide interval must not squeeze together
        axes.set_ylim(low - room, high + room)
        entitle(axes, name)
    legend = {label: handles[label] for label in styles if label in handles}
    figure.legend(legend.values(), legend.keys(), loc="outside right upper", ncols=1 + len(legend) // 18)


def _crowd(points: pd.DataFrame) -> pd.DataFrame | None:
    """The cells without the outliers in reward, if those squeeze them into under a third of the axis."""
    rewards = points["reward_per_step"]
    low, high = rewards.quantile([0.25, 0.75])
    crowd = points[rewards.between(low - 1.5 * (high - low), high + 1.5 * (high - low))]
    squeezed = len(points) >= FEWEST_FOR_A_CLOSE_UP and 0 < 3 * np.ptp(crowd["reward_per_step"]) < np.ptp(rewards)
    return crowd if squeezed else None


def _panel(axes: Axes, points: pd.DataFrame, styles: dict[str, dict[str, Any]]) -> dict[str, Any]:
    rates = points["violation_rate"]
    decade = math.floor(math.log10(min([*rates[rates > 0], 0.01])))
    unit, clean = 10.0**decade, pd.factorize(points["label"][rates == 0], sort=True)[0]
    axes.set_xscale("symlog", linthresh=unit, linscale=0.4 * (1 - decade))
    half = unit * min(0.05 * (clean.max(initial=0) + 1), 0.45)
    axes.axvspan(-1.15 * half, 1.15 * half, color="0.95", zorder=-1)
    rates = rates.copy()
    rates[rates == 0] = half * ((2 * clean + 1) / (clean.max(initial=0) + 1) - 1)  # side by side, to hide no other
    points = points.assign(violation_rate=rates)
    front, handles = points[points["pareto"]], {}
    axes.step(front["violation_rate"], front["reward_per_step"], where="post", color="0.75", zorder=1)
    for label, own in points.groupby("label"):
        style, best, others = styles[str(label)], own[own["pareto"]], own[~own["pareto"]]
        handles[str(label)] = axes.scatter(best["violation_rate"], best["reward_per_step"], 44, zorder=2, **style)
        hollow: dict[str, Any] = {"facecolors": "none", "zorder": 3, "linewidths": 1.2}  # so that they hide no other
        axes.scatter(others["violation_rate"], others["reward_per_step"], 44, **hollow, **style)
    colours = [styles[label]["color"] for label in points["label"]]
    ends = points["reward_per_step_lower"], points["reward_per_step_upper"]
    axes.vlines(rates, *ends, colors=colours, alpha=0.4, linewidth=1, zorder=0)
    axes.set_xticks([0, *10.0 ** np.arange(decade, 1)])
    axes.xaxis.set_major_formatter(FuncFormatter(lambda rate, _: f"{100 * rate:g}"))
    right = min(1.3, 2 * max(rates.max(), unit))
    axes.set(xlim=(-1.15 * half - 0.05 * unit, right), xlabel="violating steps (%)", ylabel="reward per step")
    return handles
