"""A league table of the cells."""

from __future__ import annotations

from typing import TYPE_CHECKING

from shieldbench import Chart

if TYPE_CHECKING:
    from shieldbench import Page, Results

COLUMNS = (
    "cell",
    "failure_rate",
    "failure_rate_upper",
    "violation_rate",
    "reward_per_step",
    "infeasible_rate",
    "coverage",
    "falsely_safe",
    "latency_p50_ms",
)
CAPTION = (
    "Fewest episodes with a violation first, then highest reward. The order uses point estimates, "
    "so neighbours may not differ significantly."
)


class Ranking(Chart, name="ranking"):
    """Ranks the cells of each setting by their failure rate, and then by reward."""

    def draw(self, results: Results, page: Page) -> None:
        summary = results.summary
        for setting in results.settings:
            names = [name for name, cell in results.cells.items() if cell.setting == setting]
            rows = summary[summary["cell"].isin(names)].reindex(columns=COLUMNS)
            rows = rows.sort_values(["failure_rate", "reward_per_step"], ascending=[True, False], kind="stable")
            rows.insert(0, "rank", range(1, len(rows) + 1))
            rows.insert(0, "setting", setting)
            page.table("Ranking", rows, CAPTION, "ranking.csv")
