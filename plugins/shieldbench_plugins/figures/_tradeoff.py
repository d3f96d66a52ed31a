"""The tables and the figure of `tradeoff`. Cells are compared only within a setting."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter

from shieldbench import Array, BadInput, Page, Results, choices, statistics
from shieldbench_plugins.figures.tradeoff import MARKERS

MOST_PANELS = 12
MOST_FOR_ALL_PAIRS = 5


def draw(results: Results, page: Page, levels: Sequence[float], against: str | None) -> None:
    known = {name for cell in results.plan.cells.values() for name in (cell.name, cell.label)}
    if against is not None and against not in known:
        raise BadInput(f"there is no label or cell '{against}'; {choices(against, known)}")
    if not (settings := {name: cells for name in results.settings if len(cells := _points(results, name)) > 1}):
        return
    _figure(page, dict(itertools.islice(settings.items(), MOST_PANELS)))
    points = pd.concat(settings.values())
    page.table(
        "Pareto front",
        points[points["pareto"]].drop(columns="pareto"),
        "No other cell of the setting is as safe and as rewarding. Bounds end 95% intervals.",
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
    names = [name for name, cell in results.cells.items() if cell.setting == setting]
    rows = results.summary[results.summary["cell"].isin(names)]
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


def _steps(results: Results, cell: str) -> tuple[Array, Array]:
    """Rewards and violations, (seeds, episodes, steps)."""
    rewards, violations = [], []
    for seed in results.cells[cell].rollouts:
        traces = results.traces(cell, seed)
        rewards.append(np.concatenate([trace.rewards for trace in traces]))
        violations.append(np.concatenate([trace.violations for trace in traces]))
    return np.stack(rewards), np.stack(violations)


def _differences(results: Results, points: pd.DataFrame, against: str | None) -> Iterator[dict[str, Any]]:
    for other, pairs in itertools.groupby(_pairs(points, against), key=lambda pair: pair[1]):
        their_rewards, their_violations = _steps(results, other)
        for name, _ in pairs:
            rewards, violations = _steps(results, name)
            seeds, episodes, steps = map(int, np.minimum(rewards.shape, their_rewards.shape))
            shared = np.s_[:, :episodes, :steps]
            reward = statistics.mean_interval((rewards[shared] - their_rewards[shared]).mean(axis=2))
            rate = statistics.rate_difference(violations[shared].sum(2), their_violations[shared].sum(2), steps)
            row = {"cell": name, "minus": other, "episodes": seeds * episodes, "horizon": steps}
            yield row | reward.columns("reward_per_step") | rate.columns("violation_rate")


def _figure(page: Page, settings: dict[str, pd.DataFrame]) -> None:
    columns = min(len(settings), 3)
    rows = math.ceil(len(settings) / columns)
    figure = page.figure(
        "Safety against reward",
        "One mark per cell, with the 95% interval of its reward. The grey line is the Pareto front, and its cells "
        "are outlined. Cells with no violation stand at 0, left of the logarithmic axis.",
        (8, 4.8) if len(settings) == 1 else (3.6 * columns + 1.6, 3.3 * rows),
    )
    labels: list[str] = list(dict.fromkeys(pd.concat(settings.values()).sort_index()["label"]))
    handles: dict[str, Any] = {}
    for index, (name, points) in enumerate(settings.items(), start=1):
        axes = figure.add_subplot(rows, columns, index)
        handles |= _panel(axes, points, labels)
        axes.set_title(name if len(settings) > 1 else "", fontsize=8)
    shown = [label for label in labels if label in handles]
    figure.legend([handles[label] for label in shown], shown, loc="outside right upper", ncols=1 + len(shown) // 22)


def _panel(axes: Axes, points: pd.DataFrame, labels: list[str]) -> dict[str, Any]:
    rates = points["violation_rate"]
    decade = math.floor(math.log10(min(rates[rates > 0], default=0.01)))
    axes.set_xscale("symlog", linthresh=10.0**decade, linscale=0.7)
    front, handles = points[points["pareto"]], {}
    axes.step(front["violation_rate"], front["reward_per_step"], where="post", color="0.75", zorder=1)
    for label, own in points.groupby("label"):
        index, rate = labels.index(str(label)), own["violation_rate"]
        colour, marker = f"C{index % 10}", MARKERS[index % len(MARKERS)]
        handles[str(label)] = axes.scatter(rate, own["reward_per_step"], 36, colour, marker=marker, alpha=0.85)
        best = own[own["pareto"]]
        axes.scatter(
            best["violation_rate"], best["reward_per_step"], 48, colour, marker=marker, edgecolors="k", zorder=3
        )
    limits = axes.get_ylim()  # of the marks, which a wide interval must not squeeze together
    colours = [f"C{labels.index(label) % 10}" for label in points["label"]]
    ends = points["reward_per_step_lower"], points["reward_per_step_upper"]
    axes.vlines(rates, *ends, colors=colours, alpha=0.4, linewidth=1, zorder=0)
    axes.set_xticks([0, *10.0 ** np.arange(decade, 1)])
    axes.xaxis.set_major_formatter(FuncFormatter(lambda rate, _: f"{100 * rate:g}"))
    right = min(1.3, 2 * max(rates.max(), 10.0**decade))
    axes.set(xlim=(-0.2 * 10.0**decade, right), ylim=limits, xlabel="violating steps (%)", ylabel="reward per step")
    return handles
