"""A walk to a goal, past pits and the slopes that lead into them."""

from functools import cached_property

import numpy as np
from pydantic import Field, field_validator

from shieldbench import Array, Box, Physics, Rng
from shieldbench_plugins.tasks.finite import FiniteTask

MOVES = {">": (1, 0), "^": (0, 1), "<": (-1, 0), "v": (0, -1)}
TILES = ".SGX" + "".join(MOVES)
MOST_CELLS = 900


class Gridworld(FiniteTask, name="gridworld"):
    """Four moves on a map. The goal pays 1 per step and a pit is a crash; the uncertainty `slips` adds slips.

    The state is (column, row from the bottom). A move off the map stays put, and so does any move at a goal.
    """

    layout: tuple[str, ...] = Field(
        (".......", ".......", "..X<<..", "S.....G"),
        description="rows from the top: . floor, S start, G goal, X pit, and slopes > ^ < v that force their move",
    )

    @field_validator("layout")
    @classmethod
    def _is_a_map(cls, layout: tuple[str, ...]) -> tuple[str, ...]:
        tiles = "".join(layout)
        if len({len(row) for row in layout}) != 1:
            raise ValueError("expected rows of one length")
        unknown = set(tiles) - set(TILES)
        if unknown:
            raise ValueError(f"'{min(unknown)}' is no tile; use {' '.join(TILES)}")
        if "S" not in tiles:
            raise ValueError("the map needs a start, S")
        if len(tiles) > MOST_CELLS:
            raise ValueError(f"the map has {len(tiles)} cells; the dense tables allow {MOST_CELLS}")
        return layout

    @cached_property
    def tiles(self) -> Array:
        """The letter of each cell."""
        return np.array(list("".join(reversed(self.layout))))

    @cached_property
    def cells(self) -> Array:
        rows, columns = np.divmod(np.arange(len(self.tiles)), len(self.layout[0]))
        return np.column_stack([columns, rows]).astype(float)

    @cached_property
    def states(self) -> Box:
        return Box(self.cells[0] - 0.5, self.cells[-1] + 0.5)

    @cached_property
    def actions(self) -> Box:
        return Box.within([1, 1])

    @cached_property
    def choices(self) -> Array:
        """Anticlockwise, so neighbours in the list are at right angles."""
        return np.array(list(MOVES.values()), float)

    @property
    def constraints(self) -> tuple[str, ...]:
        return ("pit",)

    @cached_property
    def start_chances(self) -> Array:
        return np.asarray((self.tiles == "S") / (self.tiles == "S").sum())

    def index(self, x: Array) -> Array:
        columns, rows = np.rint(x).clip(0, self.cells[-1]).astype(int).T
        return np.asarray(rows * len(self.layout[0]) + columns)

    @cached_property
    def successors(self) -> Array:
        """The cell that each move leads to, (states, actions)."""
        moves = np.tile(self.choices, (len(self.cells), 1, 1))
        for tile, forced in (MOVES | {"G": (0, 0), "X": (0, 0)}).items():
            moves[self.tiles == tile] = forced
        return self.index((self.cells[:, None] + moves).reshape(-1, 2)).reshape(self.shape)

    def start(self, rng: Rng, n: int) -> Array:
        return rng.choice(self.cells, n, p=self.start_chances)

    def step(self, x: Array, u: Array, physics: Physics) -> Array:
        return np.asarray(self.cells[self.successors[self.index(x), self.action_index(u)]])

    def reward(self, x: Array, u: Array, x_next: Array) -> Array:
        return np.asarray(self.tiles[self.index(x_next)] == "G", float)

    def margins(self, x: Array) -> Array:
        return np.where(self.crashed(x), -1.0, 1.0)[:, None]

    def crashed(self, x: Array) -> Array:
        return np.asarray(self.tiles[self.index(x)] == "X")

    @property
    def crash_reward(self) -> float:
        return 0.0
