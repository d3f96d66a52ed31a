"""Compares the cells of a setting on the episodes that they share, and ranks them by what that shows."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from shieldbench import Array, statistics

if TYPE_CHECKING:
    from shieldbench import Results

SIGNIFICANCE = 2 * statistics.TAIL
FEWEST_TELLING_EPISODES = 6
"""With fewer, no paired test can reach that significance."""
LOOSER_BOUND = 4
"""Between cells of equal size, bounds that differ by this factor have a significant difference behind them."""
MOST_SHORTENED_EPISODES = 2000
"""Per seed. To cut an episode to another cell's horizon takes its trace, which a large cell must compute again."""

Row = dict[Any, Any]
"""Of the summary, as from `with_failure_bounds`."""


@dataclass(frozen=True)
class Totals:
    """Over the first `steps` of each episode. The arrays are (seeds, episodes)."""

    steps: int
    returns: Array
    violations: Array

    @property
    def failed(self) -> Array:
        return self.violations > 0


class Pairing:
    """Gives any two cells' totals over the episodes and steps that both ran."""

    def __init__(self, results: Results) -> None:
        self.results = results
        self._totals: dict[tuple[str, int], Array] = {}

    def __call__(self, name: str, other: str) -> tuple[Totals, Totals]:
        steps = min(self.results.cells[name].horizon, self.results.cells[other].horizon)
        first = self._of(name, steps)
        second = self._of(other, steps)
        episodes = min(first.shape[-1], second.shape[-1])
        return Totals(steps, *first[..., :episodes]), Totals(steps, *second[..., :episodes])

    def _of(self, name: str, steps: int) -> Array:
        """Returns and violations, (2, seeds, episodes)."""
        if (name, steps) not in self._totals:
            cell = self.results.cells[name]
            if steps == cell.horizon:
                totals = self.results.episodes_of(name)[["return", "violations"]].to_numpy().T
            else:
                totals = np.hstack([self._shortened(name, seed, steps) for seed in cell.rollouts])
            self._totals[name, steps] = totals.reshape(2, len(cell.rollouts), -1)
        return self._totals[name, steps]

    def _shortened(self, name: str, seed: int, steps: int) -> Array:
        blocks = []
        for trace in self.results.blocks(name, seed):
            blocks.append(np.array([trace.rewards[:, :steps].sum(axis=1), trace.violations[:, :steps].sum(axis=1)]))
            if sum(block.shape[1] for block in blocks) >= MOST_SHORTENED_EPISODES:
                break
        return np.hstack(blocks)


def less_safe(pairing: Pairing, row: Row, other: Row) -> str:
    """Why the cell of `row` ranks behind that of `other`, as words that its name follows. Empty if it does not."""
    ours, theirs = pairing(row["cell"], other["cell"])
    tests = [  # what speaks against the cell, and what against the other; the first that tells them apart decides
        ("fails more often than", _bounded_above(row, other), _bounded_above(other, row)),
        ("fails more often than", *_excesses(ours.failed, theirs.failed)),
        ("violates more steps than", *_excesses(ours.violations, theirs.violations)),
        ("ran too little to match", _is_unproven(row, other), False),
    ]
    for reason, worse, better in tests:
        if worse or better:
            return reason if worse else ""
    return ""


def _bounded_above(row: Row, other: Row) -> bool:
    """Whether its interval lies above the other's, although its episodes are no longer."""
    return bool(row["horizon"] <= other["horizon"] and row["failure_lower"] > other["failure_upper"])


def _excesses(ours: Array, theirs: Array) -> tuple[bool, bool]:
    """For each of the two, whether it is larger in sum, and in significantly more of the pairs."""
    if statistics.sign_test(ours, theirs) >= SIGNIFICANCE:
        return False, False
    more_often = np.count_nonzero(ours > theirs) > np.count_nonzero(ours < theirs)
    return bool(more_often and ours.sum() > theirs.sum()), bool(not more_often and ours.sum() < theirs.sum())


def _is_unproven(row: Row, other: Row) -> bool:
    """Whether it had so few chances to fail that a tie would flatter it."""
    shorter = other["horizon"] / row["horizon"]
    if row["probed"] and shorter <= 1:
        return False
    if row["steps"] >= other["steps"] and not other["probed"]:
        return False
    bound = min(1.0, row["failure_upper"] * max(1, shorter))  # as if each stretch of an episode were as risky
    factor = 1 if row["episodes"] < FEWEST_TELLING_EPISODES else LOOSER_BOUND
    return bool(bound > factor * other["failure_upper"])


def ranked(pairing: Pairing, rows: list[Row]) -> list[Row]:
    """The rows, which come `safest_first`, in order of a new `rank`, and with its `reason`.

    The best of the remaining cells shares its rank with all that are not `less_safe` than it.
    """
    done: list[Row] = []
    remaining = rows
    reasons: dict[str, str] = {}
    while remaining:
        best = remaining[0]
        for row in remaining[1:]:
            if less_safe(pairing, best, row):
                best = row
        others = [row for row in remaining if row is not best]
        behind = {row["cell"]: less_safe(pairing, row, best) for row in others}
        tied = [best, *(row for row in others if not behind[row["cell"]])]
        rank = len(done) + 1
        for row in tied:
            tie = f"tie of {len(tied)}" if len(tied) > 1 else ""
            done.append(row | {"rank": rank, "reason": "; ".join(filter(None, [tie, reasons.get(row["cell"])]))})
        remaining = [row for row in others if behind[row["cell"]]]
        name = best["cell"].removeprefix(f"{pairing.results.cells[best['cell']].setting}/")
        reasons = {row["cell"]: f"{behind[row['cell']]} {name}" for row in remaining}
    return done
