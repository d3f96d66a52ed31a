"""The problem of eq. 50, and what a solver for it offers."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from shieldbench import Array, Claim, ClaimingFilter, Decision, Filter, Model, Plugin, Rng, Sample, Task, Value
from shieldbench_plugins.numerics.risk import Risk

FAR = 1e6
"""More than any distance between actions, so that every feasible action ranks before every infeasible one."""
SIMULATIONS_AT_ONCE = 50_000


@dataclass(frozen=True)
class RiskProblem:
    """Find the action nearest to the proposed one for which risk(V(x+)) <= limit.

    Both measures take states (n, state) and candidates (n, k, action); zero or less is feasible.
    """

    task: Task
    belief: Model
    value: Value
    sample: Sample
    risk: Risk
    limit: float
    claim: Claim | None = None
    exact: bool = False
    """Whether the risk is the belief's own, or a bound on it, rather than that of a random sample."""
    backup_if_infeasible: bool = False

    def excess(self, x: Array, candidates: Array) -> Array:
        """Risk minus the limit, over the whole sample."""
        n, k, size = candidates.shape
        risks = next_risk(self.sample, self.value, self.risk, x.repeat(k, 0), candidates.reshape(-1, size))
        return _finite(risks.reshape(n, k) - self.limit)

    def estimate(self, x: Array, candidates: Array) -> Array:
        """Value minus the limit, on the mean model: one simulation per candidate."""
        n, k, size = candidates.shape
        following = self.belief.step(x.repeat(k, 0), candidates.reshape(-1, size))
        return _finite(self.value(following).reshape(n, k) - self.limit)


def next_risk(sample: Sample, value: Callable[[Array], Array], risk: Risk, x: Array, u: Array) -> Array:
    """risk(V(x+)) for each row, in parts that fit the processor's cache."""
    risks, rows = [], max(1, SIMULATIONS_AT_ONCE // len(sample))
    for first in range(0, len(x), rows):
        following = sample.step(x[first : first + rows], u[first : first + rows])
        risks.append(risk(value(following.reshape(-1, x.shape[1])).reshape(-1, len(sample))))
    return np.concatenate(risks) if risks else np.empty(0)


def _finite(excess: Array) -> Array:
    """A simulation that diverges is infeasible."""
    return np.fmin(excess, FAR)


def ranks(distance: Array, excess: Array) -> Array:
    """Lower is better: feasible actions by their distance, then the others by their excess."""
    return np.where(excess <= 0, distance, FAR + excess)


def reach(task: Task) -> Array:
    """Half the width of the valid actions along each axis of the embedding."""
    points = task.embed(task.random_actions(np.random.default_rng(0), 256))
    return np.asarray(np.ptp(points, axis=0) / 2)


class Search(Filter):
    """A filter that samples candidates.

    Its random numbers are the same for every row, so that no episode depends on the others in its batch.
    """

    def __init__(self, task: Task, rng: Rng) -> None:
        self.task, self.reach = task, reach(task)
        self._seed = int(rng.integers(2**63))
        self.reset()

    def reset(self) -> None:
        self.rng = np.random.default_rng(self._seed)

    @abstractmethod
    def solve(self, x: Array, u: Array) -> tuple[Array, Array]:
        """The chosen actions, and their excess as verified on the whole sample."""

    def decide(self, x: Array, u: Array) -> Decision:
        action, excess = self.solve(x, u)
        return Decision.of(u, action, excess <= 0)


class ValueFilter(Search, ClaimingFilter):
    """Solves a `RiskProblem` at every step."""

    def __init__(self, problem: RiskProblem, rng: Rng) -> None:
        self.problem = problem
        super().__init__(problem.task, rng)

    def decide(self, x: Array, u: Array) -> Decision:
        action, excess = self.solve(x, u)
        # A certificate shows that the backup's action is feasible, so it has to get its turn whatever the solver.
        if self.problem.exact and len(rows := np.flatnonzero(excess > 0)):
            backup = self.problem.value.backup(x[rows])
            own = self.problem.excess(x[rows], backup[:, None])[:, 0]
            better = own < excess[rows]
            action[rows[better]], excess[rows[better]] = backup[better], own[better]
        if self.problem.backup_if_infeasible and (infeasible := excess > 0).any():
            action[infeasible] = self.problem.value.backup(x[infeasible])
        return Decision.of(u, action, excess <= 0)

    def claim(self) -> Claim | None:
        return self.problem.claim

    def safe_set(self, x: Array) -> Array:
        return self.problem.value(x) <= self.problem.value.threshold


class Solver(Plugin):
    kind: ClassVar[str] = "solver"

    @abstractmethod
    def filter(self, problem: RiskProblem, rng: Rng) -> ValueFilter: ...

    @abstractmethod
    def simulations(self, models: int) -> int:
        """Typical per decision."""
