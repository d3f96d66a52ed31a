"""The paper's value: the discounted cost of the backup policy (eq. 6, 52)."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from pydantic import Field, PositiveInt

from shieldbench import Array, CostToGo, Log, Model, Policy, Rng, Task, stored_as
from shieldbench_plugins.safety.values.evaluation import PolicyEvaluation, Progress, Regressor, Setup
from shieldbench_plugins.safety.values.threshold import lowest_unsafe

SWEEPS = 6
"""Of labelling and fitting. Each one shrinks the error of the bootstrapped tails."""
NEGLIGIBLE = 0.01


@stored_as("value.cost_to_go")
@dataclass(frozen=True)
class FittedCost(CostToGo):
    regressor: Regressor

    def __call__(self, x: Array) -> Array:
        return self.regressor(x)


@dataclass(frozen=True)
class Trajectories:
    """Rollouts of the backup policy, in legs. After each leg two thirds stop; a fit stands for their tails."""

    starts: list[Array]
    costs: list[Array]
    ends: list[Array]
    carry: float
    """The discount over one leg."""
    steady: float
    """The return if the last leg's final cost went on for ever."""

    @classmethod
    def simulate(cls, setup: Setup, x: Array, discount: float, stride: int) -> Self:
        starts, costs, ends = [], [], []
        draws, weight, fewest = setup.belief.draw(setup.rng, len(x)), 1.0, len(x) // 200 + 1
        while weight > NEGLIGIBLE:
            starts.append(x)
            total = np.zeros(len(x))
            for step in range(stride):
                total += discount**step * setup.task.cost(x)
                x = setup.step(x, draws)
            costs.append(total)
            ends.append(x)
            going_on, weight = max(fewest, len(x) // 3), weight * discount**stride
            x, draws = x[:going_on], draws[:going_on]
        return cls(starts, costs, ends, discount**stride, float(setup.task.cost(x).mean() / (1 - discount)))

    def labels(self, tail: Regressor | None) -> Array:
        """The return from each of `starts`. Without a fit, a tail is the mean of the sampled ones."""
        following, labels = np.empty(0), []
        for cost, ends in zip(reversed(self.costs), reversed(self.ends), strict=True):
            guess = following.mean() if len(following) else self.steady
            tails = tail(ends) if tail and len(following) else np.full(len(ends), guess)
            tails[: len(following)] = following
            following = cost + self.carry * tails
            labels.append(following)
        return np.concatenate(labels[::-1])


class CostToGoLearner(PolicyEvaluation, name="cost_to_go"):
    """The backup policy's discounted cost (eq. 6, 52), with the threshold of eq. 9 estimated from samples."""

    discount: float = Field(0.99, gt=0, le=0.999)
    horizon: PositiveInt = Field(20, description="steps simulated before a tail may be bootstrapped")
    noisy: bool = Field(True, description="simulate the belief's noise (eq. 6), or none (eq. 52)")

    def build(self, task: Task, belief: Model, policy: Policy, nominal: Policy, rng: Rng, log: Log) -> CostToGo:
        setup = Setup(task, belief, policy, nominal, rng, Progress(log))

        def label(x: Array) -> Trajectories:
            return Trajectories.simulate(replace(setup, noisy=self.noisy), x, self.discount, self.horizon)

        def fit(rounds: list[Trajectories], old: FittedCost | None, held: Array) -> FittedCost:
            regressor = old.regressor if old else None
            states = np.concatenate([starts for trajectories in rounds for starts in trajectories.starts])
            for _ in range(SWEEPS):
                labels = np.concatenate([trajectories.labels(regressor) for trajectories in rounds])
                regressor = self.regress(setup, regressor, states, labels, self.epochs / SWEEPS)
            assert regressor
            threshold = lowest_unsafe(task, regressor, np.concatenate([states, held]))
            true = label(held).labels(regressor)[: len(held)]
            fitted, safe = regressor(held), task.margin(held) >= 0
            log.note(
                held_out_error=np.sqrt(np.mean((true - fitted) ** 2)),
                safe_states_admitted=(fitted[safe] <= threshold).mean(),
            )
            return FittedCost(regressor, discount=self.discount, backup=policy, threshold=threshold)

        return self.rounds(setup, label, fit, log)
