"""Safe pairs and policies on a gridworld's map."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from shieldbench import Array, Chart, Task, Unsupported
from shieldbench_plugins.tabular.tables import SafePairs, SafeStates, TablePolicy
from shieldbench_plugins.tasks.classic.gridworld import Gridworld

if TYPE_CHECKING:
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
        import pandas as pd

        products = {(setting, name, seed): results.open(node) for setting, name, seed, node in results.trainings()}
        true = {(key[0], key[2]): one.pairs.safe for key, one in products.items() if isinstance(one, SafeStates)}
        rows = [
            {"setting": setting, "product": name, "seed": seed, "safe_pairs": one.safe.sum()}
            | {"wrongly_allowed": (one.safe & ~truth).sum(), "wrongly_barred": (~one.safe & truth).sum()}
            for (setting, name, seed), one in products.items()
            if isinstance(one, SafePairs) and (truth := true.get((setting, seed))) is not None
        ]
        page.table("Learned safe pairs against the true ones", pd.DataFrame(rows), file="safe_pairs.csv")
        tables = {
            name if len(results.settings) == 1 else f"{setting}/{name}": getattr(one, "pairs", one)
            for (setting, name, seed), one in products.items()
            if seed == results.settings[setting].seeds[0] and isinstance(one, SafeStates | SafePairs | TablePolicy)
        }
        if tables:
            columns, lines = min(COLUMNS, len(tables)), -(-len(tables) // COLUMNS)
            figure = page.figure("Safe pairs and policies", CAPTION, (3.8 * columns, 2.5 * lines))
            for index, (name, table) in enumerate(tables.items(), start=1):
                _panel(figure.add_subplot(lines, columns, index, title=name), table)


def _panel(axes: Any, table: Any) -> None:
    task: Gridworld = table.task
    for place, (cell, tile) in enumerate(zip(task.cells, task.tiles, strict=True)):
        for action, move in enumerate(task.choices):
            if isinstance(table, SafePairs):
                colour = "#9cc3e6" if table.safe[place, action] else "#ee8f88"
                axes.fill(*(cell + _triangle(move)).T, facecolor=colour, edgecolor="white", linewidth=0.5)
            elif tile in ".S" and (chance := table.chances[place, action]) > 0.02:
                axes.arrow(*cell, *0.35 * chance * move, head_width=0.12, head_length=0.1, color="C0")
        if tile != ".":
            axes.text(*cell, tile, ha="center", va="center", weight="bold", fontsize=12)
    box = task.states
    axes.set(xlim=(box.low[0], box.high[0]), ylim=(box.low[1], box.high[1]), aspect=1, xticks=[], yticks=[])
    axes.spines[:].set_visible(True)


def _triangle(move: Array) -> Array:
    return np.array([0 * move, (move + move[::-1]) / 2, (move - move[::-1]) / 2])
