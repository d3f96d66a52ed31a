"""Tables for the terminal."""

from collections.abc import Iterable, Sequence

import pandas as pd
from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from shieldbench.reporting.formats import readable, readable_interval
from shieldbench.results.tables import SCOPE

_FURTHER = {
    "violation_rate": "violating\nsteps",
    "intervention_rate": "changed",
    "infeasible_rate": "infeasible",
    "reward_per_step": "reward\nper step",
    "model_calls": "model\ncalls",
    "latency_p99_ms": "p99\nms",
    "verdict": "claim",
}
"""The headers of the columns that follow those on failures."""
_DISPENSABLE = ("model_calls", "latency_p99_ms", "infeasible_rate", "intervention_rate")
"""A narrow terminal loses them in this order."""
_WIDTH_OF_A_FILE = 200
_WIDEST_UNFOLDED_NAME = 24


def print_table(console: Console, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """The first column holds names, and folds if it must. The others are set to the right."""
    columns = [Column(Text(header[0]), overflow="fold")]
    columns += [Column(Text(name), justify="right", no_wrap=True) for name in header[1:]]
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for row in rows:
        table.add_row(*map(Text, row))
    if not console.is_terminal:
        console.width = _WIDTH_OF_A_FILE
    console.print(table)


def print_summary(console: Console, summary: pd.DataFrame) -> None:
    """A line for each row of summary.csv."""
    if summary.empty:
        return
    columns = {"cell": ["cell", *map(readable, summary["cell"])]} | _failure_columns(summary)
    columns |= {name: [title, *(readable(value, name) for value in summary[name])] for name, title in _FURTHER.items()}
    columns = {name: column for name, column in columns.items() if any(column[1:])}
    for name in _DISPENSABLE:
        if console.is_terminal and _width(columns) > console.width:
            columns.pop(name, None)
    header, *rows = zip(*columns.values(), strict=True)
    print_table(console, header, rows)
    scopes = summary[SCOPE].dropna().unique()
    if len(scopes):
        scope = scopes[0] if len(scopes) == 1 else "each cell's seeds alone"
        console.print(Text(f"Intervals speak of {scope}, not of training with others."))


def _failure_columns(summary: pd.DataFrame) -> dict[str, list[str]]:
    """Each begins with its header. The interval is the probe's, where `failure_probability` has measured one."""
    rates = []
    probabilities = []
    intervals = []
    for row in summary.to_dict("records"):
        probed = pd.notna(row.get("failure_probability_upper"))
        stem = "failure_probability" if probed else "failure_rate"
        rates.append(readable(row["failure_rate"], "failure_rate") or "failed")
        probabilities.append((readable(row.get(stem)) or "none found") if probed else "")
        intervals.append(readable_interval(row.get(f"{stem}_lower"), row[f"{stem}_upper"], stem))
    return {
        "failure_rate": ["failure\nrate", *rates],
        "failure_probability": ["failure\nprobability", *probabilities],
        "interval": ["95%\ninterval", *intervals],
    }


def _width(columns: dict[str, list[str]]) -> int:
    widths = [max(cell_len(line) for text in column for line in text.split("\n")) for column in columns.values()]
    return min(widths[0], _WIDEST_UNFOLDED_NAME) + sum(width + 2 for width in widths[1:])
