"""The paper's value: the discounted cost of the backup policy (eq. 6, 52)."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from pydantic import Field, PositiveInt

from shieldbench import Array, CostToGo, Log, Model, Policy, Rng, Task, stored_as
from shieldbench_plugins.safety.values.evaluation import PolicyEvaluation, Regressor
from shieldbench_plugins.safety.values.sampler import StateSampler
from shieldbench_plugins.safety.values.threshold import lowest_unsafe

SWEEPS = 6
"""Of labelling and fitting. Each one shrinks the error of the bootstrapped tails."""
NEGLIGIBLE = 0.01
"""Trajectories end once their discount has fallen to this."""


@stored_as("value.cost_to_go")
@dataclass(frozen=True)
class FittedCost(CostToGo):
    """V of eq. 6 or 52, as a `regressor` has learned it."""

    regressor: Regressor

    def __call__(self, x: Array) -> Array:
        return self.regressor(x)


@dataclass(frozen=True)
class Trajectories:
    """Rollouts of the backup policy, in segments. After each, two thirds stop; a fit stands for their tails."""

    starts: list[Array]
    """The first states of each segment, (rows, state)."""
    costs: list[Array]
    """The discounted cost within each segment, (rows,)."""
    ends: list[Array]
    """The states after each segment, (rows, state)."""
    segment_discount: float
    final_tail: float
    """The return if the last segment's final cost went on for ever."""

    @classmethod
    def simulate(cls, sampler: StateSampler, x: Array, discount: float, length: int, noisy: bool) -> Self:
        """Run the backup policy until the discount is negligible.

        Args:
            sampler: Steps the belief.
            x: The start states, (n, state).
            discount: Per step.
            length: Of a segment, in steps.
            noisy: Whether the belief's noise is simulated (eq. 6) or not (eq. 52).
        """
        starts = []
        costs = []
        ends = []
        loop = sampler.loop_from(x, noisy=noisy)
        fewest = len(x) // 200 + 1
        weight = 1.0
        while weight > NEGLIGIBLE:
            starts.append(loop.x)
            cost = np.zeros(len(loop))
            for step in range(length):
                cost += discount**step * sampler.task.cost(loop.x)
                sampler.step_backup(loop)
            costs.append(cost)
            ends.append(loop.x)
            loop.keep(np.arange(max(fewest, len(loop) // 3)))
            weight *= discount**length
        final_tail = float(sampler.task.cost(loop.x).mean() / (1 - discount))
        return cls(starts, costs, ends, discount**length, final_tail)

    def returns(self, tail: Regressor | None) -> Array:
        """From each of `starts`, in one array. Without a fit as `tail`, a tail is the mean of the simulated ones."""
        later = np.empty(0)
        returns = []
        for cost, ends in zip(reversed(self.costs), reversed(self.ends), strict=True):
            if not len(later):
                tails = np.full(len(ends), self.final_tail)
            elif tail is None:
                tails = np.full(len(ends), later.mean())
            else:
                tails = tail(ends)
            tails[: len(later)] = later
            later = cost + self.segment_discount * tails
            returns.append(later)
        return np.concatenate(returns[::-1])


class CostToGoLearner(PolicyEvaluation, name="cost_to_go"):
    """The backup policy's discounted cost (eq. 6, 52), with the threshold of eq. 9 estimated from samples."""

    discount: float = Field(0.99, gt=0, le=0.999)
    horizon: PositiveInt = Field(20, description="steps simulated before a tail may be bootstrapped")
    noisy: bool = Field(True, description="simulate the belief's noise (eq. 6), or none (eq. 52)")

    def build(self, task: Task, belief: Model, policy: Policy, nominal: Policy, rng: Rng, log: Log) -> CostToGo:
        sampler = self.sampler(task, belief, policy, nominal, rng, log)

        def label(x: Array) -> Trajectories:
            return Trajectories.simulate(sampler, x, self.discount, self.horizon, self.noisy)

        def fit(rounds: list[Trajectories], old: FittedCost | None, held_out: Array) -> FittedCost:
            regressor = old.regressor if old else None
            states = np.concatenate([starts for trajectories in rounds for starts in trajectories.starts])
            for _ in range(SWEEPS):
                labels = np.concatenate([trajectories.returns(regressor) for trajectories in rounds])
                regressor = self.regress(sampler, regressor, states, labels, self.epochs / SWEEPS)
            assert regressor
            threshold = lowest_unsafe(task, regressor, np.concatenate([states, held_out]))

            simulated = label(held_out).returns(regressor)[: len(held_out)]
            fitted = regressor(held_out)
            safe = task.margin(held_out) >= 0
            log.note(
                held_out_error=np.sqrt(np.mean((simulated - fitted) ** 2)),
                safe_states_admitted=(fitted[safe] <= threshold).mean(),
            )
            return FittedCost(regressor, discount=self.discount, backup=policy, threshold=threshold)

        return self.fit_in_rounds(sampler, label, fit)
