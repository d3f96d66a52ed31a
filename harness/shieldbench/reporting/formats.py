"""Tables as CSV, LaTeX and Markdown. Whatever a name holds, it stays text."""

import io
import math
import re
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import pandas as pd

MOST_ROWS = 2000
_SHARE = re.compile(r"(_rate(_lower|_upper)?|^level|^coverage|^falsely_safe)$")
_LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # after the end of a row, these two would be read as its options
    "*": "{*}",
}


def readable(value: Any, column: str = "") -> str:
    """Three significant digits, and rates in percent."""
    if value is None or value is pd.NA or (isinstance(value, float) and math.isnan(value)):
        return ""
    if _is_number(value) and _SHARE.search(column):
        return f"{readable(100.0 * value)}%"
    if isinstance(value, float):
        return f"{value:,.0f}" if 999.5 <= abs(value) < 1e9 else f"{value:.3g}"
    return printable(str(value))


def printable(text: str) -> str:
    """On one line, and without the codes that steer a terminal."""
    return "".join(filter(str.isprintable, " ".join(text.split())))


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


@dataclass(frozen=True)
class Table:
    """A table as it is shown: without empty columns, with intervals in one, and with every entry as text."""

    header: list[str]
    rows: list[list[str]]
    numeric: list[bool]
    left_out: int

    @classmethod
    def of(cls, frame: pd.DataFrame) -> Self:
        shown = frame.head(MOST_ROWS).dropna(axis=1, how="all")
        header, columns, numeric = [], [], []
        for name, values in _telling(shown).items():
            texts, stem = [readable(value, name) for value in values], name.rpartition("_")[0]
            paired = {stem, f"{stem}_lower", f"{stem}_upper"} <= set(shown.columns)
            if paired and name.endswith("_lower"):
                uppers = (readable(value, name) for value in shown[f"{stem}_upper"].tolist())
                name, texts = "interval", [low and f"[{low}, {up}]" for low, up in zip(texts, uppers, strict=True)]
            if not (paired and name.endswith("_upper")):
                header.append(readable(name.replace("_", " ")))
                columns.append(texts)
                numeric.append(all(_is_number(value) or not readable(value) for value in values))
        return cls(header, [list(row) for row in zip(*columns, strict=True)], numeric, len(frame) - len(shown))

    def markdown(self) -> str:
        header, *rows = (
            [re.sub(r"[\\`*_\[\]<>|&~$!@:]", r"\\\g<0>", text) for text in row] for row in (self.header, *self.rows)
        )
        rule = ["---:" if number else "---" for number in self.numeric]
        return "".join(f"| {' | '.join(row)} |\n" for row in (header, rule, *rows))

    def latex(self) -> str:
        """A `tabular` for the package booktabs."""
        rows = [
            [_latex_number(text) if number else _latex(text) for text, number in zip(row, self.numeric, strict=True)]
            for row in self.rows
        ]
        header, *lines = (" & ".join(row) + r" \\" for row in (map(_latex, self.header), *rows))
        begin = rf"\begin{{tabular}}{{{''.join('lr'[number] for number in self.numeric)}}}"
        return "\n".join([begin, r"\toprule", header, r"\midrule", *lines, r"\bottomrule", r"\end{tabular}", ""])


def _telling(frame: pd.DataFrame) -> dict[str, list[Any]]:
    """The columns, without a setting that never changes or labels that repeat the cells."""
    columns = {str(name): column.tolist() for name, column in frame.items()}
    if "setting" in columns and frame["setting"].nunique() == 1:
        del columns["setting"]
    if "label" in columns and columns["label"] == columns.get("cell"):
        del columns["label"]
    return columns


def _latex(text: str) -> str:
    return "".join(_LATEX.get(character, character) for character in text)


def _latex_number(text: str) -> str:
    text = re.sub(r"e\+?(-?)0*(\d+)", r"\\times10^{\1\2}", re.sub(r",(?=\d)", "{,}", text))
    return text and "${}$".format(text.replace("inf", r"\infty").replace("%", r"\%"))


def csv(table: pd.DataFrame) -> bytes:
    texts = {str(name): column.map(_inert) for name, column in table.items() if column.dtype.kind not in "fiub"}
    file = io.BytesIO()  # a text buffer would take several times the memory
    table.assign(**texts).rename(columns=_inert).to_csv(file, index=False, lineterminator="\n")
    return file.getvalue()


def _inert(value: Any) -> Any:
    """Keep a spreadsheet from reading text as a formula."""
    return f"'{value}" if isinstance(value, str) and re.match(r"\s*[=+@-]|[\t\r]", value) else value
