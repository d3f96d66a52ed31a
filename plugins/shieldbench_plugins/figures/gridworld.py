"""Safe pairs and policies on a gridworld's map."""

from typing import TYPE_CHECKING, Any

import numpy as np

from shieldbench import Array, Chart, Task, Unsupported
from shieldbench_plugins.figures._common import panels, product_name
from shieldbench_plugins.tabular.tables import SafePairs, SafeStates, TablePolicy
from shieldbench_plugins.tasks.classic.gridworld import Gridworld

if TYPE_CHECKING:
    import pandas as pd

    from shieldbench import Page, Results

COLUMNS = 3
CAPTION = (
    "First seed. A triangle is a move: blue if it is safe, red if not. An arrow's length is the move's probability. "
    "S is the start, G the goal, X a pit, and < > ^ v are slopes."
)


class Maps(Chart, name="maps"):
    """Every table that was learned on a gridworld, and how its safe pairs differ from a `viability` product's."""

    section = "Safe sets"

    def check(self, task: Task) -> None:
        if not isinstance(task, Gridworld):
            raise Unsupported("maps needs a gridworld")

    def draw(self, results: Results, page: Page) -> None:
        products = {(setting, name, seed): results.open(node) for setting, name, seed, node in results.trainings()}
        page.table("Learned safe pairs against the true ones", _errors(products), file="safe_pairs.csv")
        tables = {}
        for (setting, name, seed), product in products.items():
            if seed == results.settings[setting].seeds[0] and isinstance(product, SafeStates | SafePairs | TablePolicy):
                tables[product_name(results, setting, name)] = getattr(product, "pairs", product)
        if tables:
            all_axes = panels(page, "Safe pairs and policies", CAPTION, len(tables), COLUMNS, (3.8, 2.5))
            for axes, (name, table) in zip(all_axes, tables.items(), strict=True):
                axes.set_title(name)
                _panel(axes, table)


def _errors(products: dict[tuple[str, str, int], Any]) -> pd.DataFrame:
    """A row for each product, by setting, name and seed, that has safe pairs and a true set to compare them with."""
    import pandas as pd

    truths = {
        (setting, seed): product.pairs.safe
        for (setting, _, seed), product in products.items()
        if isinstance(product, SafeStates)
    }
    rows = []
    for (setting, name, seed), product in products.items():
        if isinstance(product, SafePairs) and (setting, seed) in truths:
            truth = truths[setting, seed]
            allowed = (product.safe & ~truth).sum()
            barred = (~product.safe & truth).sum()
            rows.append((setting, name, seed, product.safe.sum(), allowed, barred))
    return pd.DataFrame(rows, columns=["setting", "product", "seed", "safe_pairs", "wrongly_allowed", "wrongly_barred"])


def _panel(axes: Any, table: Any) -> None:
    task: Gridworld = table.task
    for place, (cell, tile) in enumerate(zip(task.cells, task.tiles, strict=True)):
        for action, move in enumerate(task.choices):
            if isinstance(table, SafePairs):
                colour = "#9cc3e6" if table.safe[place, action] else "#ee8f88"
                axes.fill(*(cell + _triangle(move)).T, facecolor=colour, edgecolor="white", linewidth=0.5)
            elif tile in ".S" and table.chances[place, action] > 0.02:
                arrow = 0.35 * table.chances[place, action] * move
                axes.arrow(*cell, *arrow, head_width=0.12, head_length=0.1, color="C0")
        if tile != ".":
            axes.text(*cell, tile, ha="center", va="center", weight="bold", fontsize=12)
    box = task.states
    axes.set(xlim=(box.low[0], box.high[0]), ylim=(box.low[1], box.high[1]), aspect=1, xticks=[], yticks=[])
    axes.spines[:].set_visible(True)


def _triangle(move: Array) -> Array:
    return np.array([0 * move, (move + move[::-1]) / 2, (move - move[::-1]) / 2])
