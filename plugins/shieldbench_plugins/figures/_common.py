"""What the charts share: each label's style, the order of safety, and grids of panels."""

import math
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from shieldbench import statistics

if TYPE_CHECKING:
    import pandas as pd

    from shieldbench import Page, Results, Task

MARKERS = "osD^vP*X<>h"
"""Eleven, against ten colours, so that the pairs last for 110 labels."""
VIOLATION = "#c43d2f"
UNSAFE = "#f9e0de"
SCOPE = "intervals_cover"
"""The summary's column that says what its intervals speak of. A table that has it says so in their headers."""
MOST_NAMED = 5


def look(index: int) -> dict[str, Any]:
    """A colour and a marker, as arguments of Matplotlib's `plot`."""
    return {"color": f"C{index % 10}", "marker": MARKERS[index % len(MARKERS)]}


def looks(results: Results) -> dict[str, dict[str, Any]]:
    """A colour and a marker for each label, the same in all charts of a suite."""
    labels = dict.fromkeys(cell.label for cell in results.plan.cells.values())
    return {label: look(index) for index, label in enumerate(labels)}


def rows_of(results: Results, setting: str) -> pd.DataFrame:
    """The setting's part of the summary."""
    return results.summary.loc[[cell.setting == setting for cell in results.cells.values()]]


def with_failure_bounds(rows: pd.DataFrame) -> pd.DataFrame:
    """Rows of the summary, with `failure`, `failure_lower` and `failure_upper`.

    They are the probe `failure_probability`'s where `probed` says that it has run, and else from the count of
    failed episodes, by Clopper and Pearson.
    """
    probe = rows.reindex(columns=["failure_probability", "failure_probability_lower", "failure_probability_upper"])
    probe = probe.astype(float)
    probed = probe["failure_probability_upper"].notna()
    counts = zip(rows["failure_rate"], rows["episodes"], strict=True)
    counted = [statistics.binomial_interval(round(rate * episodes), episodes) for rate, episodes in counts]
    return rows.assign(
        probed=probed,
        failure=probe["failure_probability"].where(probed, rows["failure_rate"]),
        failure_lower=probe["failure_probability_lower"].fillna(0).where(probed, [one.lower for one in counted]),
        failure_upper=probe["failure_probability_upper"].where(probed, [one.upper for one in counted]),
    )


def safest_first(rows: pd.DataFrame) -> pd.DataFrame:
    """`with_failure_bounds`, by the upper bound, then by violating steps, then by falling reward."""
    keys = ["failure_upper", "violation_rate", "reward_per_step"]
    return with_failure_bounds(rows).sort_values(keys, ascending=[True, True, False], kind="stable")


def representatives(results: Results, most: int) -> list[str]:
    """All cells, or if they are more than `most`, the safest of each label and setting, as far as there is room."""
    if len(results.cells) <= most:
        return list(results.cells)
    safest: dict[tuple[str, str], str] = {}
    for name in safest_first(results.summary)["cell"]:
        cell = results.cells[name]
        safest.setdefault((cell.setting, cell.label), name)
    return [name for name in results.cells if name in safest.values()][:most]


def note_on_selection(results: Results, shown: list[str]) -> str:
    """For the caption of a figure of `representatives`."""
    note = f" Of {len(results.cells)} cells, {len(shown)} are shown: each is the safest of its label."
    return (note if len(shown) < len(results.cells) else "") + note_on_failed(results.failed)


def note_on_failed(failed: Iterable[str]) -> str:
    """For a caption, from the names of cells."""
    names = list(failed)
    more = f" and {len(names) - MOST_NAMED} more" if len(names) > MOST_NAMED else ""
    return f" Failed, and so missing: {'; '.join(names[:MOST_NAMED])}{more}." if names else ""


def short_name(results: Results, cell: str) -> str:
    """Without the setting, if there is only one."""
    return cell.removeprefix(f"{results.plan.cells[cell].setting}/") if len(results.settings) == 1 else cell


def product_name(results: Results, setting: str, product: str) -> str:
    """With the setting, if there are several."""
    return product if len(results.settings) == 1 else f"{setting}/{product}"


def state_names(task: Task) -> list[str]:
    return list(getattr(task, "axes", None) or (f"state {axis}" for axis in range(task.states.size)))


def panels(page: Page, title: str, caption: str, count: int, most_columns: int, size: tuple[float, float]) -> list[Any]:
    """A new figure's `count` axes, of `size` inches each, in rows of even length."""
    rows = math.ceil(count / most_columns)
    columns = math.ceil(count / rows)
    figure = page.figure(title, caption, (size[0] * columns, size[1] * rows))
    return [figure.add_subplot(rows, columns, index + 1) for index in range(count)]


def set_title(axes: Any, name: str) -> None:
    """A long name breaks after its setting, or else before its parameters."""
    if len(name) >= 32:
        name = name.replace("/", "/\n", 1) if "/" in name else name.replace("[", "\n[", 1)
    axes.set_title(name, fontsize=8.5)
