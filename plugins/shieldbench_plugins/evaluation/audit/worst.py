"""The worst of the probed decisions, and bounds on its chance of leaving that allow for how it was chosen."""

from dataclasses import dataclass

import numpy as np

from shieldbench import Array, statistics
from shieldbench_plugins.evaluation.audit.findings import WorstDecision, exit_interval
from shieldbench_plugins.evaluation.audit.trials import Trials

TRIALS_TO_UPHOLD = 4
"""Upholding a claim takes at least this many / delta trials of each decision, even if none leaves."""


@dataclass(frozen=True)
class Budget:
    """Numbers of trials, over all decisions."""

    first_pass: int
    screening: int
    """The most for the first pass and all later ones."""
    confirmation: int


def find_worst(trials: Trials, delta: float, budget: Budget, random_states: int) -> tuple[WorstDecision, int, int]:
    """Screen all decisions, then try the worst again.

    Args:
        trials: Holds at least one decision.
        delta: The claim. Decisions whose upper bound is above it get more trials.
        budget: How many.
        random_states: How many of the first decisions were made at random states. Any others were picked.

    Returns:
        The worst decision, the number of all counted trials, and the number of all exits.
    """
    screening = _Screening(trials, -(-budget.first_pass // len(trials)))
    first_shares = screening.exits / np.maximum(screening.counted, 1)
    while screening.should_go_on(delta, budget.screening):
        screening.double(screening.upper > delta)

    worst = int(screening.lower(statistics.TAIL).argmax())
    repeats = np.zeros(len(trials), int)
    if screening.exits.any():
        repeats[worst] = budget.confirmation
    counted, exits = trials.run(repeats)
    decision = WorstDecision(
        state=trials.states[worst],
        action=trials.actions[worst],
        trials=int(counted[worst]),
        exits=int(exits[worst]),
        upper=float(screening.upper.max()),
        shares=first_shares[:random_states],
    )
    return decision, int(screening.counted.sum()) + decision.trials, int(screening.exits.sum()) + decision.exits


class _Screening:
    """Counts and upper bounds for each of k decisions, (k,) each.

    The j-th look at a decision may err with probability TAIL / (j (j + 1)), so all looks together err with at most
    TAIL. The largest bound needs no correction for k: it is too low only if that of the truly worst decision is.
    """

    def __init__(self, trials: Trials, repeats: int) -> None:
        self.trials = trials
        self.made = np.zeros(len(trials), int)
        self.counted = np.zeros(len(trials), int)
        self.exits = np.zeros(len(trials), int)
        self.upper = np.ones(len(trials))
        self.looks = 0
        self._look(np.full(len(trials), repeats))

    def double(self, rows: Array) -> None:
        self._look(np.where(rows, self.made, 0))

    def lower(self, tail: float) -> Array:
        return self._intervals(slice(None), tail)[:, 1]

    def should_go_on(self, delta: float, budget: int) -> bool:
        unsettled = self.upper > delta
        affordable = self.made.sum() + self.made[unsettled].sum() <= budget
        within_reach = unsettled.sum() * TRIALS_TO_UPHOLD <= delta * budget
        looks_refuted = (self.lower(statistics.TAIL / len(self.trials)) > delta).any()
        return bool(unsettled.any() and affordable and within_reach and not looks_refuted)

    def _look(self, repeats: Array) -> None:
        counted, exits = self.trials.run(repeats)
        self.made += repeats
        self.counted += counted
        self.exits += exits
        self.looks += 1
        rows = repeats > 0
        tail = statistics.TAIL / (self.looks * (self.looks + 1))
        self.upper[rows] = np.minimum(self.upper[rows], self._intervals(rows, tail)[:, 2])

    def _intervals(self, rows: Array | slice, tail: float) -> Array:
        pairs = zip(self.exits[rows].tolist(), self.counted[rows].tolist(), strict=True)
        return np.array([exit_interval(exits, counted, tail) for exits, counted in pairs])
