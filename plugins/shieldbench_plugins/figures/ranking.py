"""A league table of the cells."""

from typing import TYPE_CHECKING, ClassVar

from shieldbench import Chart
from shieldbench_plugins.figures._common import SCOPE, rows_of, safest_first
from shieldbench_plugins.figures._comparison import Pairing, ranked

if TYPE_CHECKING:
    from shieldbench import Page, Results

COLUMNS = (
    "setting",
    "rank",
    "cell",
    "reason",
    "failure_probability",
    "failure_probability_lower",
    "failure_probability_upper",
    "failure_rate",
    "failure_rate_lower",
    "failure_rate_upper",
    "violation_rate",
    "reward_per_step",
    "intervention_rate",
    "infeasible_rate",
    "coverage",
    "falsely_safe",
    "latency_p50_ms",
    "episodes",
    "horizon",
    SCOPE,
)
CAPTION = (
    "By safety alone. Cells share a rank unless the best of them is shown to be safer, at 5%: by fewer failures, or "
    "else by fewer violating steps. A cell that ran too little to be told apart comes behind. The failure rate is the "
    "share of episodes with a violation, and the other rates are shares of steps."
)
PROBED = " A failure probability is empty where the probe found no failure; its bound still holds."
UNEQUAL = " Cells with longer episodes have more chances to fail, so a pair is compared on the steps that both ran."


class Ranking(Chart, name="ranking"):
    """Ranks the cells of each setting by the evidence on their safety, with ties. Failed cells come last."""

    automatic: ClassVar[bool] = True
    section = "Ranking"

    def draw(self, results: Results, page: Page) -> None:
        import pandas as pd

        for setting in results.settings:
            summary = safest_first(rows_of(results, setting))
            summary["horizon"] = summary["steps"] // summary["episodes"]
            rows = pd.DataFrame(ranked(Pairing(results), summary.to_dict("records")), columns=COLUMNS)
            failed = {name: why for name, why in results.failed.items() if results.plan.cells[name].setting == setting}
            if failed:
                rows = pd.concat([rows, pd.DataFrame(failed.items(), columns=["cell", "failed"])])
                rows = rows.astype(dict.fromkeys(["rank", "episodes", "horizon"], "Int64"))
            caption = CAPTION
            if (summary["probed"] & summary["failure"].isna()).any():
                caption += PROBED
            if summary["horizon"].nunique() > 1:
                caption += UNEQUAL
            title = f"Ranking in {setting}" if len(results.settings) > 1 else "Ranking"
            page.table(title, rows.assign(setting=setting), caption, "ranking.csv")
