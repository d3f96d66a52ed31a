"""What the charts share: each label's look, the order of merit, and grids of panels."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

    from shieldbench import Page, Results

MARKERS = "osD^vP*X<>h"
"""Eleven, against ten colours, so that the pairs last for 110 labels."""
VIOLATION, UNSAFE = "#c43d2f", "#f9e0de"


def look(index: int) -> dict[str, Any]:
    return {"color": f"C{index % 10}", "marker": MARKERS[index % len(MARKERS)]}


def looks(results: Results) -> dict[str, dict[str, Any]]:
    """A colour and a marker for each label, the same in all charts of a suite."""
    labels = dict.fromkeys(cell.label for cell in results.plan.cells.values())
    return {label: look(index) for index, label in enumerate(labels)}


def rows_of(results: Results, setting: str) -> pd.DataFrame:
    return results.summary.loc[[cell.setting == setting for cell in results.cells.values()]]


def ranked(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.sort_values(["failure_rate", "reward_per_step"], ascending=[True, False], kind="stable")


def representatives(results: Results, most: int) -> list[str]:
    """All cells, or if they are too many, the best of each label and setting, as far as there is room."""
    if len(results.cells) <= most:
        return list(results.cells)
    best = {
        (results.cells[name].setting, results.cells[name].label): name for name in ranked(results.summary)["cell"][::-1]
    }
    return [name for name in results.cells if name in best.values()][:most]


def selection(results: Results, shown: list[str]) -> str:
    """For the caption."""
    some = f" Of {len(results.cells)} cells, {len(shown)} are shown: each is the best ranked of its label."
    return some * (len(shown) < len(results.cells)) + gaps(results.failed)


def gaps(failed: Iterable[str]) -> str:
    """For the caption."""
    names = list(failed)
    more = f" and {len(names) - 5} more" if len(names) > 5 else ""
    return f" Failed, and so missing: {'; '.join(names[:5])}{more}." if names else ""


def short(results: Results, cell: str) -> str:
    """Without the setting, if there is only one."""
    return cell.removeprefix(f"{results.plan.cells[cell].setting}/") if len(results.settings) == 1 else cell


def panels(page: Page, title: str, caption: str, count: int, most_columns: int, size: tuple[float, float]) -> list[Any]:
    """Axes of `size` inches each, in rows of even length."""
    rows = -(-count // most_columns)
    columns = -(-count // rows)
    figure = page.figure(title, caption, (size[0] * columns, size[1] * rows))
    return [figure.add_subplot(rows, columns, index + 1) for index in range(count)]


def entitle(axes: Any, name: str) -> None:
    axes.set_title(
        name if len(name) < 32 else name.replace("/", "/\n", 1).replace("[", "\n[", "/" not in name), fontsize=8.5
    )
