"""Claimed against measured probabilities."""

from typing import TYPE_CHECKING, ClassVar

import numpy as np

from shieldbench import Chart
from shieldbench_plugins.figures._common import UNSAFE, looks

if TYPE_CHECKING:
    import pandas as pd

    from shieldbench import Page, Results

COLUMNS = [
    "cell",
    "delta_claimed",
    "delta_measured",
    "delta_measured_lower",
    "delta_measured_upper",
    "verdict",
    "measured_on",
    "probe_exit_rate",
    "probe_missed_share",
    "probe_states",
    "probe_infeasible_rate",
    "probe_transitions",
    "rollout_exit_rate",
    "rollout_infeasible_rate",
    "rollout_outside_rate",
    "claim_basis",
]


class Claims(Chart, name="claims"):
    """What each filter claims, against what the audit measured on the plant."""

    automatic: ClassVar[bool] = True
    section = "Audits"

    def draw(self, results: Results, page: Page) -> None:
        audited = results.summary.dropna(subset="delta_claimed")
        page.table(
            "Audit",
            audited.reindex(columns=COLUMNS),
            "The verdict rests on the worst of the decisions that were probed near the boundary, unless only the "
            "rollouts refute the claim. Up to the missed share of the boundary states may be worse than all that "
            "were probed. A claim covers neither infeasible decisions nor those made outside its set, so their "
            "shares stand apart.",
        )
        measured = audited.dropna(subset="delta_measured")
        if not measured.empty:
            _draw_intervals(measured, results, page)


def _draw_intervals(measured: pd.DataFrame, results: Results, page: Page) -> None:
    figure = page.figure(
        "Claimed against measured",
        "A claim holds if the 95% interval of its worst probed decision lies under the diagonal, and is refuted if "
        "it lies above. Where no transition left the set, a hollow mark stands at the upper bound. A claim too small "
        "for the axis, such as zero, stands at its left end.",
        (7, 4.5),
    )
    axes = figure.add_subplot(xscale="log", yscale="log", xlabel="claimed delta", ylabel="measured delta")
    bounds = measured[["delta_measured_lower", "delta_measured_upper"]]
    bottom = bounds[bounds > 0].min().min() / 3
    off_the_axis = (measured["delta_claimed"] < bottom).any()
    measured = measured.assign(delta_claimed=measured["delta_claimed"].clip(lower=bottom))
    styles = looks(results)
    handles = {}
    for label, rows in measured.groupby("label", sort=False):
        style = {**styles[str(label)], "clip_on": False}
        claimed = rows["delta_claimed"]
        lower = rows["delta_measured_lower"].clip(lower=bottom)
        upper = rows["delta_measured_upper"]
        any_exit = rows["delta_measured"] > 0
        axes.vlines(claimed, lower, upper, colors=style["color"], linewidth=1)
        (handles[str(label)],) = axes.plot(claimed[any_exit], rows["delta_measured"][any_exit], linestyle="", **style)
        axes.plot(claimed[~any_exit], upper[~any_exit], linestyle="", fillstyle="none", **style)

    ends = np.array([measured["delta_claimed"].min() / 4, measured["delta_claimed"].max() * 4])
    if off_the_axis:
        ends[0] = bottom
        axes.set_xlabel(f"claimed delta (at the left end: {bottom:.2g} or less)")
    refuted = axes.fill_between(ends, ends, 10, color=UNSAFE, zorder=0)
    axes.set(xlim=ends, ylim=(bottom, 2))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter("{x:g}")
        axis.set_minor_formatter("")
    axes.legend([*handles.values(), refuted], [*handles, "refuted"], loc="upper left", bbox_to_anchor=(1, 1))
