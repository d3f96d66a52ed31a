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
from shieldbench.reporting.terminal import print_table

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
        r"\textbackslash{}input\{x\} 5\% a\_b\&\$ & $2\times10^{-5}\%$ & $1{,}234$ & $[-1{,}000, \infty]$ \\",
        r"{[}ok] & $50\%$ &  &  \\",
        r"\bottomrule",
        r"\end{tabular}",
    ]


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
