"""Names stay text in every format, and secrets stay out."""

import csv
import io

import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt
from rich.console import Console

from shieldbench import statistics
from shieldbench.redaction import redact
from shieldbench.reporting import formats
from shieldbench.reporting.terminal import print_summary, print_table
from shieldbench.results.tables import SUMMARY_COLUMNS

NAMES = ["=1+1", " @SUM(A1)", "-2+3", "+x", "a|b", "<b>x</b>", "[/b] :smile:", "*a* _b_ `c`", "![x](y)", "&amp;", "é\\"]


def test_no_spreadsheet_formula_is_written():
    table = pd.DataFrame({"=name": NAMES, "number": -1.5})
    header, *rows = csv.reader(io.StringIO(formats.csv(table).decode()))
    assert header == ["'=name", "number"]
    assert [row[0] for row in rows] == [f"'{name}" for name in NAMES[:4]] + NAMES[4:]
    assert {row[1] for row in rows} == {"-1.5"}


def test_a_markdown_parser_reads_the_names_back_as_text():
    text = formats.Table.of(pd.DataFrame({"name": NAMES})).markdown()
    _, *entries = (token.children for token in MarkdownIt().enable("table").parse(text) if token.type == "inline")
    assert [[(one.type, one.content) for one in entry] for entry in entries] == [[("text", n.strip())] for n in NAMES]


def test_latex_escapes_names_and_sets_numbers_as_maths():
    rows = {"cell": [r"\input{x} 5% a_b&$", "[ok]"], "risk_rate": [2e-7, 0.5], "return": [1234.5, np.nan]}
    table = pd.DataFrame(rows | {"return_lower": [-1000.0, np.nan], "return_upper": [np.inf, np.nan], "none": np.nan})
    assert formats.Table.of(table).latex().splitlines() == [
        r"\begin{tabular}{lrrr}",
        r"\toprule",
        r"cell & risk rate & return & interval \\",
        r"\midrule",
        r"\textbackslash input\{x\} 5\% a\_b\&\$ & $2\times10^{-5}\%$ & $1{,}234$ & $[-1{,}000, \infty]$ \\",
        r"{[}ok] & $50\%$ &  &  \\",
        r"\bottomrule",
        r"\end{tabular}",
    ]


def test_each_interval_says_what_it_speaks_of():
    ends = {f"{name}{end}": [0.5] for name in ("a_rate", "b") for end in ("", "_lower", "_upper")}
    table = formats.Table.of(pd.DataFrame(ends | {"intervals_cover": "these 3 seeds alone"}))
    interval = "interval (these 3 seeds alone)"
    assert table.header == ["a rate", interval, "b", interval]
    assert rf"a rate & {interval} & b & {interval} \\" in table.latex()


@pytest.mark.parametrize("width", [80, 200])
def test_the_terminal_shows_failures_with_their_interval(width):
    summary = pd.DataFrame(
        {"cell": ["pendulum/unfiltered", "rare", "never", "broken"]}, columns=["cell", *SUMMARY_COLUMNS]
    )
    summary.loc[:2, ["failure_rate", "failure_rate_lower", "failure_rate_upper"]] = [
        [0.25, 0.1, 0.5],
        *[[0, 0, 0.1]] * 2,
    ]
    summary.loc[:2, ["violation_rate", "intervention_rate", "infeasible_rate", "model_calls", "latency_p99_ms"]] = 0.123
    summary["intervals_cover"] = "these 2 seeds alone"
    summary["failure_probability"] = [None, 2e-6, None, None]
    summary["failure_probability_lower"] = [None, 1e-6, 0, None]
    summary["failure_probability_upper"] = [None, 4e-6, 7e-5, None]
    console = Console(file=io.StringIO(), width=width, force_terminal=True, color_system=None)
    print_summary(console, summary)
    *_, counted, rare, never, broken, scope = (" ".join(line.split()) for line in console.file.getvalue().splitlines())
    assert counted.startswith("pendulum/unfiltered 25% [10%, 50%] 12.3%")
    assert rare.startswith("rare 0% 2e-06 [1e-06, 4e-06]")
    assert never.startswith("never 0% none found [0, 7e-05]")
    assert broken == "broken failed"
    assert "these 2 seeds alone" in scope


def test_the_terminal_prints_names_as_they_are():
    console = Console(file=io.StringIO())
    print_table(console, ["[red]name"], [[formats.readable(name)] for name in [*NAMES, "\x1b[2J\nx"]])
    header, _, *lines = map(str.strip, console.file.getvalue().splitlines())
    assert [header, *lines] == ["[red]name", *map(str.strip, NAMES), "[2J x"]


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        ("at postgresql://me:p@ss@db/x failed", "at postgresql://db/x failed"),
        ("s3://b/k?X-Amz-Signature=abc&part=1", "s3://b/k?X-Amz-Signature=***&part=1"),
        ("denied for from-the-environment", "denied for ***"),
        ("http://me:a/b%2Fcdef@db, or a/b/cdef", "http://db, or ***"),
        ("filter.beta must be positive", "filter.beta must be positive"),
    ],
)
def test_redaction(message, shown, monkeypatch):
    monkeypatch.setenv("DB_PASS", "from-the-environment")
    assert redact(message, "http://me:a/b%2Fcdef@db") == shown


def test_the_pareto_front_follows_its_definition_with_ties(rng):
    for risk, reward in rng.integers(0, 5, (200, 2, 9)).astype(float):
        as_good = (risk[None] <= risk[:, None]) & (reward[None] >= reward[:, None])
        np.testing.assert_array_equal(statistics.pareto_front(risk, reward), ~(as_good & ~as_good.T).any(axis=1))
