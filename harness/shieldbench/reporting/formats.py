"""Tables as CSV, LaTeX and Markdown. Whatever a name holds, it stays text."""

import io
import itertools
import math
import re
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import pandas as pd

from shieldbench.results.tables import SCOPE

MOST_ROWS = 2000
_SHARE = re.compile(r"(_rate(_lower|_upper)?|^level|^coverage|^falsely_safe)$")
_SPECIAL_IN_MARKDOWN = re.compile(r"[\\`*_\[\]<>|&~$!@:]")
_START_OF_FORMULA = re.compile(r"\s*[=+@-]|[\t\r]")
_LEFT_BY_PANDAS = str.maketrans(
    {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"}
)
"""LaTeX's default font lacks the first three. After the end of a row, the last two would be read as its options."""


def readable(value: Any, column: str = "") -> str:
    """Three significant digits, and percent if the column's name says that it holds a share."""
    if value is None or value is pd.NA or (isinstance(value, float) and math.isnan(value)):
        return ""
    if _is_number(value) and _SHARE.search(column):
        return f"{readable(100.0 * value)}%"
    if isinstance(value, float):
        return f"{value:,.0f}" if 999.5 <= abs(value) < 1e9 else f"{value:.3g}"
    return printable(str(value))


def readable_interval(lower: Any, upper: Any, column: str = "") -> str:
    """As in [0%, 8.81%]. An end that is missing stays blank."""
    ends = [readable(lower, column), readable(upper, column)]
    return f"[{', '.join(ends)}]" if any(ends) else ""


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
    """For each column."""
    left_out: int
    """Rows beyond `MOST_ROWS`."""

    @classmethod
    def of(cls, frame: pd.DataFrame) -> Self:
        shown = frame.head(MOST_ROWS).dropna(axis=1, how="all")
        values = _informative_columns(shown)
        scope = _pop_common_scope(values)
        header = []
        columns = []
        numeric = []
        for name, column in values.items():
            stem, _, end = name.rpartition("_")
            is_interval = end in ("lower", "upper") and {f"{stem}_lower", f"{stem}_upper"} <= values.keys()
            if is_interval and end == "upper":
                continue
            if is_interval:
                title = f"interval{scope}" if stem in values else f"{stem} interval"
                texts = [readable_interval(*ends, name) for ends in zip(column, values[f"{stem}_upper"], strict=True)]
            else:
                title = name
                texts = [readable(value, name) for value in column]
            header.append(readable(title.replace("_", " ")))
            columns.append(texts)
            numeric.append(all(_is_number(value) or not readable(value) for value in column))
        return cls(header, [list(row) for row in zip(*columns, strict=True)], numeric, len(frame) - len(shown))

    def markdown(self) -> str:
        header, *rows = (
            [_SPECIAL_IN_MARKDOWN.sub(r"\\\g<0>", text) for text in row] for row in (self.header, *self.rows)
        )
        rule = ["---:" if number else "---" for number in self.numeric]
        return "".join(f"| {' | '.join(row)} |\n" for row in (header, rule, *rows))

    def latex(self) -> str:
        """A `tabular` for the package booktabs."""
        names = [title + " " * column for column, title in enumerate(self.header)]  # pandas needs them distinct
        styler: Any = pd.DataFrame(self.rows, columns=names).style.hide(axis="index")
        styler.format_index(_as_text, escape="latex", axis="columns")
        styler.format(_as_text, escape="latex")
        styler.format(_as_maths, subset=list(itertools.compress(names, self.numeric)))
        alignment = "".join("r" if numeric else "l" for numeric in self.numeric)
        return str(styler.to_latex(column_format=alignment, hrules=True))


def _informative_columns(frame: pd.DataFrame) -> dict[str, list[Any]]:
    """Without a setting that never changes, or labels that repeat the cells."""
    columns = {str(name): column.tolist() for name, column in frame.items()}
    if "setting" in columns and frame["setting"].nunique() == 1:
        del columns["setting"]
    if "label" in columns and columns["label"] == columns.get("cell"):
        del columns["label"]
    return columns


def _pop_common_scope(columns: dict[str, list[Any]]) -> str:
    """If all rows' intervals speak of the same, take that column out and return it as words for their headers."""
    scopes = {readable(scope) for scope in columns.get(SCOPE, [])} - {""}
    if len(scopes) != 1:
        return ""
    del columns[SCOPE]
    return f" ({scopes.pop()})"


def _as_text(escaped: str) -> str:
    return escaped.rstrip().translate(_LEFT_BY_PANDAS)


def _as_maths(number: str) -> str:
    number = re.sub(r",(?=\d)", "{,}", number)
    number = re.sub(r"e\+?(-?)0*(\d+)", r"\\times10^{\1\2}", number)
    number = number.replace("inf", r"\infty").replace("%", r"\%")
    return f"${number}$" if number else ""


def csv(table: pd.DataFrame, *, header: bool = True) -> bytes:
    """At full precision. Text gets a leading ' where a spreadsheet would take it for a formula."""
    texts = {str(name): column.map(_inert) for name, column in table.items() if column.dtype.kind not in "fiub"}
    file = io.BytesIO()  # a text buffer would take several times the memory
    table.assign(**texts).rename(columns=_inert).to_csv(file, header=header, index=False, lineterminator="\n")
    return file.getvalue()


def _inert(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and _START_OF_FORMULA.match(value) else value
