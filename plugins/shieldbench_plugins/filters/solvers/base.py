"""The problem of eq. 50, and what a solver for it offers."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from shieldbench import Array, Decision, Filter, Model, Plugin, Rng, Sample, Task, Value
from shieldbench_plugins.filters.risk import Risk

FAR = 1e6
"""More than any distance between actions, so that every feasible action ranks before every infeasible one."""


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

    def excess(self, x: Array, candidates: Array) -> Array:
        """Risk minus the limit, over the whole sample."""
        n, k, size = candidates.shape
        following = self.sample.step(x.repeat(k, 0), candidates.reshape(-1, size))
        values = self.value(following.reshape(-1, x.shape[1])).reshape(n, k, len(self.sample))
        return _finite(self.risk(values) - self.limit)

    def estimate(self, x: Array, candidates: Array) -> Array:
        """Value minus the limit, on the mean model: one simulation per candidate."""
        n, k, size = candidates.shape
        following = self.belief.step(x.repeat(k, 0), candidates.reshape(-1, size))
        return _finite(self.value(following).reshape(n, k) - self.limit)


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


class ValueFilter(Search):
    """Solves a `RiskProblem` at every step."""

    def __init__(self, problem: RiskProblem, rng: Rng) -> None:
        self.problem = problem
        super().__init__(problem.task, rng)

    def safe_set(self, x: Array) -> Array:
        return self.problem.value(x) <= self.problem.value.threshold


class Solver(Plugin):
    kind: ClassVar[str] = "solver"

    @abstractmethod
    def filter(self, problem: RiskProblem, rng: Rng) -> ValueFilter: ...

    @abstractmethod
    def simulations(self, models: int) -> int:
        """Typical per decision."""
