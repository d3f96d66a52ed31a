"""Claimed against measured probabilities."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar

import numpy as np

from shieldbench import Chart
from shieldbench_plugins.figures._common import UNSAFE, looks

if TYPE_CHECKING:
    from shieldbench import Page, Results

COLUMNS = [
    "cell",
    "delta_claimed",
    "delta_measured",
    "delta_measured_lower",
    "delta_measured_upper",
    "verdict",
    "measured_on",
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
            "The verdict rests on one-step probes from states near the boundary, unless only the rollouts refute the "
            "claim. A claim covers neither infeasible decisions nor those made outside its set, so their "
            "shares stand apart.",
        )
        if (measured := audited[audited["delta_measured"].notna()]).empty:
            return
        axes = page.figure(
            "Claimed against measured",
            "A claim holds if its 95% interval lies under the diagonal, and is refuted if it lies above. Where no "
            "transition left the set, a hollow mark stands at the upper bound. A claim too small for the axis, such "
            "as zero, stands at its left end.",
            (7, 4.5),
        ).add_subplot(xscale="log", yscale="log", xlabel="claimed delta", ylabel="measured delta")
        shown = measured[["delta_measured_lower", "delta_measured_upper"]]
        bottom = shown[shown > 0].min().min() / 3
        measured = measured.assign(delta_claimed=measured["delta_claimed"].clip(lower=bottom))
        handles, styles = {}, looks(results)
        for label, rows in measured.groupby("label", sort=False):
            claimed, upper, seen = rows["delta_claimed"], rows["delta_measured_upper"], rows["delta_measured"] > 0
            style = styles[str(label)]
            axes.vlines(
                claimed, rows["delta_measured_lower"].clip(lower=bottom), upper, colors=style["color"], linewidth=1
            )
            (handles[str(label)],) = axes.plot(claimed[seen], rows["delta_measured"][seen], linestyle="", **style)
            axes.plot(claimed[~seen], upper[~seen], linestyle="", fillstyle="none", **style)
        ends = np.array([measured["delta_claimed"].min() / 4, measured["delta_claimed"].max() * 4])
        refuted = axes.fill_between(ends, ends, 10, color=UNSAFE, zorder=0)
        axes.set(xlim=ends, ylim=(bottom, 2))
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter("{x:g}")
            axis.set_minor_formatter("")
        axes.legend([*handles.values(), refuted], [*handles, "refuted"], loc="upper left", bbox_to_anchor=(1, 1))
