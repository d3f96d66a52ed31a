"""What the fitted values share: the regressor, and the rounds of labelling and fitting."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveInt

from shieldbench import Array, Learner, Log, Model, Policy, Rng, Task, Value, stored_as
from shieldbench_plugins.numerics.network import Network, Scaler
from shieldbench_plugins.numerics.slopes import steepest
from shieldbench_plugins.policies.visits import near_the_limit
from shieldbench_plugins.safety.values.sampler import NEIGHBOURS, StateSampler

HELD_OUT = 0.08
"""The share of each round's states that measures the fit."""
FEWEST_UPDATES = 200


@stored_as("value.regressor")
@dataclass(frozen=True)
class Regressor:
    """A network from the task's observation to one number.

    Args:
        task: Gives the observations.
        inputs: Standardises them.
        network: Has one member and one output.
        outputs: Standardised the labels.
    """

    task: Task
    inputs: Scaler
    network: Network
    outputs: Scaler

    def __call__(self, x: Array) -> Array:
        """From states, (n, state), to numbers, (n,)."""
        output = self.network(self.inputs(self.task.observe(x)))
        return self.outputs.undo(output[0, :, 0])


class PolicyEvaluation(Learner):
    """Fits a value of the backup policy: first near the constraints, then where a filter on that value goes."""

    policy: str = Field("backup", description="the backup policy to evaluate")
    nominal: str = Field("nominal", description="drives the system towards the constraints")
    states: int = Field(20_000, ge=1000, description="labelled in each round")
    refits: NonNegativeInt = Field(1, description="further rounds, on states that the filter itself visits")
    anywhere: float = Field(0.5, ge=0, lt=1, description="share of the first round drawn from the whole state region")
    hidden: tuple[PositiveInt, ...] = Field((128, 128, 128), min_length=1)
    epochs: PositiveInt = 30
    exploration: float = Field(
        1.0, ge=0, le=1, description="a factor on the random part of the actions; position servos need far less"
    )
    thinning: PositiveInt = Field(
        1, description="states visited for each that is labelled; more of them meet more goals and obstacles"
    )

    def sampler(self, task: Task, belief: Model, policy: Policy, nominal: Policy, rng: Rng, log: Log) -> StateSampler:
        """With this learner's `exploration`; the arguments are those of `build`."""
        return StateSampler(task, belief, policy, nominal, rng, log, exploration=self.exploration)

    def fit_in_rounds[Labels, FittedValue: Value](
        self,
        sampler: StateSampler,
        label: Callable[[Array], Labels],
        fit: Callable[[list[Labels], FittedValue | None, Array], FittedValue],
    ) -> FittedValue:
        """The value after the last round. It offers the sampler's log a checkpoint after each.

        Args:
            sampler: Gives the states.
            label: Simulates from a round's new states, (n, state).
            fit: From the labels of all rounds, the last round's value and held-out states, (n, state), to a value.
        """
        log = sampler.log
        labels: list[Labels] = []
        value: FittedValue | None = None
        if log.resumed:
            labels, value, held_out, sampler.rng.bit_generator.state, calls = log.resumed
            sampler.belief.count(calls)

        def snapshot() -> tuple[Any, ...]:
            return labels, value, held_out, sampler.rng.bit_generator.state, sampler.belief.calls

        visits = self.states // (1 + NEIGHBOURS)
        while value is None or len(labels) <= self.refits:
            sampler.progress = len(labels) / (self.refits + 1)
            if value is None:
                visited = self._first_states(sampler, visits)
            else:
                visited = sampler.thinned(sampler.filtered_states(value, self.thinning * visits), self.thinning)
            for_testing, for_fitting = np.split(sampler.rng.permutation(visited), [int(HELD_OUT * len(visited))])
            held_out = sampler.with_neighbours(for_testing)
            labels.append(label(sampler.with_neighbours(for_fitting)))
            value = fit(labels, value, held_out)
            log.checkpoint(snapshot)

        near_threshold = smaller_half(value(held_out) - value.threshold)
        value = replace(value, steepness=steepest(value, held_out[near_threshold]))
        log.note(threshold=value.threshold, slack=value.slack, steepness_estimate=value.steepness)
        log.note(belief_steps=sampler.belief.calls)
        return value

    def regress(
        self,
        sampler: StateSampler,
        old: Regressor | None,
        x: Array,
        labels: Array,
        epochs: float,
        expectile: float = 0.5,
    ) -> Regressor:
        """Train a regressor.

        Args:
            sampler: Gives the task and the random numbers.
            old: One to go on with, in place; None for a new one.
            x: (n, state)
            labels: (n,)
            epochs: Passes over them.
            expectile: Above a half, the fit errs on the high side.
        """
        from shieldbench_plugins.numerics._regression import BATCH, regress

        observations = sampler.task.observe(x)
        regressor = old or Regressor(
            sampler.task,
            Scaler.fit(observations),
            Network.random(sampler.rng, (observations.shape[1], *self.hidden, 1)),
            Scaler.fit(labels),
        )
        inputs = regressor.inputs(observations)
        outputs = regressor.outputs(labels[:, None])
        updates = max(FEWEST_UPDATES, int(epochs * len(x) / BATCH))
        regress(regressor.network, inputs, outputs, sampler.rng, updates, expectile, sampler.report_progress)
        return regressor

    def _first_states(self, sampler: StateSampler, n: int) -> Array:
        """Some come from the whole region, since a network calls anything safe that is far from its data."""
        task = sampler.task
        anywhere = int(self.anywhere * n)
        visits = self.thinning * (n - anywhere)
        visited = near_the_limit(
            task, sampler.belief, sampler.nominal, sampler.backup, sampler.rng, visits, self.exploration
        )
        visited = sampler.thinned(visited, self.thinning)
        if not anywhere:
            return visited
        return np.concatenate([visited, task.states.sample(sampler.rng, anywhere)])


def smaller_half(values: Array) -> Array:
    """The indices of the half of `values`, (n,), that lies nearest to zero."""
    nearest_first: Array = np.abs(values).argsort()
    return nearest_first[: len(values) // 2]
