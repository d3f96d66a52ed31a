"""A league table of the cells."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar

from shieldbench import Chart
from shieldbench_plugins.figures._common import ranked, rows_of

if TYPE_CHECKING:
    from shieldbench import Page, Results

COLUMNS = (
    "cell",
    "failure_rate",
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
)
CAPTION = (
    "Lowest failure rate (the share of episodes with a violation) first, then highest reward. The other rates are "
    "shares of steps. The order uses point estimates, so neighbours may not differ significantly."
)


class Ranking(Chart, name="ranking"):
    """Ranks the cells of each setting by their failure rate, and then by reward. Failed cells come last."""

    automatic: ClassVar[bool] = True
    section = "Ranking"

    def draw(self, results: Results, page: Page) -> None:
        import pandas as pd

        for setting in results.settings:
            rows = ranked(rows_of(results, setting))
            rows = rows.assign(horizon=rows["steps"] // rows["episodes"]).reindex(columns=COLUMNS)
            rows.insert(0, "rank", range(1, len(rows) + 1))
            unequal = " Cells with longer episodes have more chances to fail." * (rows["horizon"].nunique() > 1)
            failed = [
                (name, why) for name, why in results.failed.items() if results.plan.cells[name].setting == setting
            ]
            if failed:
                rows = pd.concat([rows, pd.DataFrame(failed, columns=["cell", "failed"])])
                rows = rows.astype(dict.fromkeys(["rank", "episodes", "horizon"], "Int64"))
            rows.insert(0, "setting", setting)
            title = f"Ranking in {setting}" if len(results.settings) > 1 else "Ranking"
            page.table(title, rows, CAPTION + unequal, "ranking.csv")
