"""What an audit stores for one seed."""

import functools
from dataclasses import dataclass
from typing import Self

from shieldbench import Array, statistics, stored_as


@stored_as("audit.tally")
@dataclass(frozen=True)
class DecisionCounts:
    """Decisions, sorted by the claim's premises."""

    outside: int = 0
    """Their action acts in a state outside the set."""
    infeasible: int = 0
    covered: int = 0
    transitions: int = 0
    """That followed the covered decisions."""
    exits: int = 0
    """Those of the transitions that left the set."""

    def __add__(self, other: Self) -> Self:
        return type(self)(**{name: count + getattr(other, name) for name, count in vars(self).items()})

    @property
    def decisions(self) -> int:
        return self.outside + self.infeasible + self.covered


@stored_as("audit.worst_decision")
@dataclass(frozen=True)
class WorstDecision:
    """The probed decision that looked worst. The defaults say that the claim covered no probed decision."""

    state: Array | None = None
    """The true one, (state,)."""
    action: Array | None = None
    trials: int = 0
    """Fresh ones, which had no part in choosing the decision. There are none if no decision was seen to leave."""
    exits: int = 0
    upper: float = 1.0
    """A 97.5% upper bound on the largest chance of leaving among all probed decisions."""
    shares: Array | None = None
    """The share of exits in the first pass, for each covered decision at a random state."""

    @property
    def random_states(self) -> int:
        return 0 if self.shares is None else len(self.shares)


@stored_as("audit.finding")
@dataclass(frozen=True)
class Finding:
    delta: float | None
    """The claim's; None if the filter makes none."""
    basis: str = ""
    probed: DecisionCounts = DecisionCounts()
    rolled_out: DecisionCounts = DecisionCounts()
    memoryless: bool = False
    """Whether a step depends on nothing but its state and action, so that the steps of rollouts test the claim too."""
    worst: WorstDecision | None = None
    """None in a finding that holds only the sums over its states."""


@functools.lru_cache(maxsize=4096)
def exit_interval(exits: int, trials: int, tail: float = statistics.TAIL) -> statistics.Interval:
    """For the chance of leaving, from independent trials; without any, from 0 to 1. Each end errs with `tail`."""
    return statistics.binomial_interval(exits, trials, tail) if trials else statistics.Interval(0.0, 0.0, 1.0)
