"""The tables of `tradeoff`. Cells are compared only within a setting."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from shieldbench import BadInput, Page, Results, choices, statistics
from shieldbench_plugins.figures._common import SCOPE, rows_of, safest_first
from shieldbench_plugins.figures._comparison import SIGNIFICANCE, Pairing
from shieldbench_plugins.figures._frontier import draw_frontiers

MOST_FOR_ALL_PAIRS = 5


def draw(results: Results, page: Page, levels: Sequence[float], against: str | None) -> None:
    """As `Tradeoff.draw`, with its parameters."""
    known = {name for cell in results.plan.cells.values() for name in (cell.name, cell.label)}
    if against is not None and against not in known:
        raise BadInput(f"there is no label or cell '{against}'; {choices(against, known)}")
    by_setting = {name: _points(results, name) for name in results.settings}
    by_setting = {name: points for name, points in by_setting.items() if len(points)}
    if not by_setting:
        return
    draw_frontiers(results, page, by_setting)
    points = pd.concat(by_setting.values())
    page.table(
        "Pareto front",
        points[points["pareto"]].drop(columns="pareto"),
        "No other cell of the setting measured as safe and as rewarding. Intervals and upper bounds are at 95%.",
        "pareto.csv",
    )
    page.table(
        "Reward at equal safety",
        pd.DataFrame([row for points in by_setting.values() for row in _equal_safety(points, levels)]),
        "Each label's best cell whose measured share of violating steps is within the level, listed at the strictest "
        "such level. Choosing the best of many cells flatters a label a little.",
        "equal_safety.csv",
    )
    pairing = Pairing(results)
    pairs = [pair for name, points in by_setting.items() for pair in _pairs(results, name, points, against)]
    page.table(
        "Paired differences",
        pd.DataFrame([_difference(pairing, name, other) for name, other in pairs]),
        "The cell minus the other, on the episodes and steps that both ran. The p-value is that of McNemar's exact "
        "test on their failures. Neither it nor the 95% intervals are corrected for the number of pairs.",
        "differences.csv",
    )


def _points(results: Results, setting: str) -> pd.DataFrame:
    """The setting's cells, by their violating steps and then by falling reward."""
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
    points[SCOPE] = rows[SCOPE]
    return points.sort_values(["violation_rate", "reward_per_step"], ascending=[True, False])


def _equal_safety(points: pd.DataFrame, levels: Sequence[float]) -> Iterator[dict[Any, Any]]:
    listed = set()
    for level in sorted(levels):
        within = points[points["violation_rate"] <= level].sort_values("reward_per_step", ascending=False)
        for row in within.drop_duplicates("label").drop(columns="pareto").to_dict("records"):
            if row["cell"] not in listed:
                listed.add(row["cell"])
                yield {"setting": row["setting"], "level": level} | row


def _pairs(results: Results, setting: str, points: pd.DataFrame, against: str | None) -> list[tuple[str, str]]:
    """All pairs of a few cells. Of many, each against the one with the lowest bound on its failures."""
    names = list(points["cell"])
    chosen = list(points["cell"][(points["cell"] == against) | (points["label"] == against)])
    if not chosen and len(names) <= MOST_FOR_ALL_PAIRS:
        return [(name, other) for other, name in itertools.combinations(names, 2)]
    reference = chosen[0] if chosen else safest_first(rows_of(results, setting))["cell"].iloc[0]
    return [(name, reference) for name in names if name != reference]


def _difference(pairing: Pairing, name: str, other: str) -> dict[str, Any]:
    ours, theirs = pairing(name, other)
    failures = statistics.failure_difference(ours.failed, theirs.failed)
    p_value = statistics.sign_test(ours.failed, theirs.failed)
    finding = "fails more" if failures.estimate > 0 else "fails less"
    return {
        "cell": name,
        "minus": other,
        "episodes": ours.returns.size,
        "horizon": ours.steps,
        "finding": finding if p_value < SIGNIFICANCE else "undecided",
        **failures.columns("failure_rate"),
        "p_value": p_value,
        **statistics.mean_interval((ours.returns - theirs.returns) / ours.steps).columns("reward_per_step"),
        **statistics.rate_difference(ours.violations, theirs.violations, ours.steps).columns("violation_rate"),
        SCOPE: statistics.scope_of_intervals(len(ours.returns)),
    }
