"""The problem of eq. 50, and what a solver for it offers.

An action's *excess* is its risk minus the limit: zero or less is feasible.
"""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from shieldbench import Array, Claim, ClaimingFilter, Model, Plugin, Rng, Sample, Task, Value
from shieldbench_plugins.numerics.risk import Risk
from shieldbench_plugins.solvers.correcting import RandomizedFilter

FAR = 1e6
"""More than any distance between actions, so that every feasible action ranks before every infeasible one."""
SIMULATIONS_AT_ONCE = 50_000


@dataclass(frozen=True)
class RiskProblem:
    """Find the action nearest to the proposed one for which risk(V(x+)) <= limit (eq. 50)."""

    task: Task
    belief: Model
    value: Value
    sample: Sample
    """The models on which the risk is evaluated."""
    risk: Risk
    limit: float
    claim: Claim | None = None
    exact: bool = False
    """Whether the risk is the belief's own, or a bound on it, rather than that of a random sample."""
    backup_if_infeasible: bool = False

    def excess(self, x: Array, candidates: Array) -> Array:
        """Risk minus the limit, over the whole sample, (n, k).

        Args:
            x: (n, state)
            candidates: (n, k, action)
        """
        n, k, size = candidates.shape
        risks = next_risk(self.sample, self.value, self.risk, x.repeat(k, 0), candidates.reshape(-1, size))
        return capped(risks.reshape(n, k) - self.limit)

    def mean_model_excess(self, x: Array, candidates: Array) -> Array:
        """As `excess`, with the value on the mean model in place of the risk: one simulation per candidate."""
        n, k, size = candidates.shape
        x_next = self.belief.step(x.repeat(k, 0), candidates.reshape(-1, size))
        return capped(self.value(x_next).reshape(n, k) - self.limit)


def next_risk(sample: Sample, value: Callable[[Array], Array], risk: Risk, x: Array, u: Array) -> Array:
    """risk(V(x+)) for each row of x, (n, state), and u, (n, action), in parts that fit the processor's cache."""
    rows_at_once = max(1, SIMULATIONS_AT_ONCE // len(sample))
    risks = []
    for first in range(0, len(x), rows_at_once):
        rows = slice(first, first + rows_at_once)
        x_next = sample.step(x[rows], u[rows])
        values = value(x_next.reshape(-1, x.shape[1]))
        risks.append(risk(values.reshape(-1, len(sample))))
    return np.concatenate(risks) if risks else np.empty(0)


def capped(excess: Array) -> Array:
    """At most `FAR`, which NaN becomes too: a simulation that diverges is infeasible."""
    return np.asarray(np.fmin(excess, FAR))


def rank_scores(distance: Array, excess: Array) -> Array:
    """Lower is better: feasible actions by their distance from the proposed one, then the others by their excess."""
    return np.where(excess <= 0, distance, FAR + excess)


class ValueFilter(RandomizedFilter, ClaimingFilter):
    """Solves a `RiskProblem` at every step."""

    def __init__(self, problem: RiskProblem, rng: Rng) -> None:
        self.problem = problem
        super().__init__(problem.task, rng)

    @abstractmethod
    def solve(self, x: Array, u: Array) -> tuple[Array, Array]:
        """The chosen actions, (n, action), and their excess as verified on the whole sample, (n,).

        Args:
            x: (n, state)
            u: The proposed actions, (n, action).
        """

    def correct(self, x: Array, u: Array) -> tuple[Array, Array]:
        action, excess = self.solve(x, u)
        backup_policy = self.problem.value.backup
        # A certificate shows that the backup's action is feasible, so it has to get its turn whatever the solver.
        if self.problem.exact and (excess > 0).any():
            rows = np.flatnonzero(excess > 0)
            backup = backup_policy(x[rows])
            backup_excess = self.problem.excess(x[rows], backup[:, None])[:, 0]
            better = backup_excess < excess[rows]
            action[rows[better]] = backup[better]
            excess[rows[better]] = backup_excess[better]
        feasible = excess <= 0
        if self.problem.backup_if_infeasible and not feasible.all():
            action[~feasible] = backup_policy(x[~feasible])
        return action, feasible

    def claim(self) -> Claim | None:
        return self.problem.claim

    def safe_set(self, x: Array) -> Array:
        return self.problem.value(x) <= self.problem.value.threshold


class Solver(Plugin):
    """A way to search for the solution of a `RiskProblem`."""

    kind: ClassVar[str] = "solver"

    @abstractmethod
    def filter(self, problem: RiskProblem, rng: Rng) -> ValueFilter:
        """The filter that solves the problem at every step, with random numbers that `rng` settles."""
