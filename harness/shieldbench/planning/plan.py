"""A plan is plain data. Stored beside the results, it is all that a later report needs to find them."""

from typing import Any

from pydantic import BaseModel

from shieldbench.planning.graph import Node
from shieldbench.registry import Entry

BySeed = dict[int, str]
"""Node ids."""


class Setting(BaseModel):
    """One task, plant, belief, sensor and delay. Cells of a setting meet the same episodes."""

    name: str
    scenario: str
    swept: dict[str, Any]
    seeds: list[int]
    task: str
    plant: BySeed = {}
    belief: BySeed = {}
    products: dict[str, BySeed] = {}
    metrics: list[Entry] = []
    figures: list[Entry] = []
    sensor: Entry = {"type": "exact"}
    delay: int = 0


class Cell(BaseModel):
    """One filter with fixed parameters, in one setting."""

    name: str
    setting: str
    label: str
    type: str
    swept: dict[str, Any]
    episodes: int
    horizon: int
    filter: BySeed = {}
    belief: BySeed = {}
    rollouts: dict[int, list[str]] = {}
    probes: dict[str, BySeed] = {}
    nominal: BySeed = {}
    """Empty if it protects `learn.nominal`."""
    estimator: BySeed = {}
    """Empty if policy and filter get the true state at once."""

    def own_nominal(self, seed: int) -> dict[str, str]:
        return {"nominal": self.nominal[seed]} if self.nominal else {}


class Guarantee(BaseModel):
    name: str
    setting: str
    cell: str | None
    jobs: BySeed


class Skipped(BaseModel):
    setting: str
    label: str
    reason: str


class Plan(BaseModel):
    name: str
    description: str = ""
    version: int = 1
    suite: dict[str, Any] = {}
    """With every default filled in."""
    graph: dict[str, Node] = {}
    settings: dict[str, Setting] = {}
    cells: dict[str, Cell] = {}
    guarantees: list[Guarantee] = []
    skipped: list[Skipped] = []
