"""Tables for the terminal."""

from collections.abc import Iterable, Sequence

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from shieldbench.reporting.formats import readable

_HEADERS = {
    "cell": "cell",
    "violation_rate": "violating\nsteps",
    "violation_rate_upper": "upper\nbound",
    "intervention_rate": "changed",
    "infeasible_rate": "infeasible",
    "reward_per_step": "reward\nper step",
    "model_calls": "model\ncalls",
    "latency_p99_ms": "p99\nms",
    "verdict": "claim",
}


def print_table(console: Console, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(
        *(Column(Text(name)) for name in header),
        box=box.SIMPLE_HEAD,
        show_edge=False,
        pad_edge=False,
        collapse_padding=True,
    )
    table.columns[0].overflow = "fold"
    for column in table.columns[1:]:
        column.justify, column.no_wrap = "right", True
    for row in rows:
        table.add_row(*map(Text, row))
    if not console.is_terminal:
        console.width = 200
    console.print(table)


def print_summary(console: Console, summary: pd.DataFrame) -> None:
    rates = summary["violation_rate"].astype(object).mask(summary["episodes"].isna(), "failed")
    shown = summary[list(_HEADERS)].assign(violation_rate=rates).dropna(axis=1, how="all")
    rows = ([readable(value, str(name)) for name, value in row.items()] for row in shown.to_dict("records"))
    if len(summary):
        print_table(console, [_HEADERS[name] for name in shown.columns], rows)
