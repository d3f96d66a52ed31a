"""What the fitted values share: where their states come from, and the rounds of fitting."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveInt

from shieldbench import Array, Learner, Log, Model, Policy, Rng, Task, Value, stored_as
from shieldbench_plugins.numerics.network import Network, Scaler
from shieldbench_plugins.numerics.risk import mean
from shieldbench_plugins.numerics.slopes import steepest
from shieldbench_plugins.policies.visits import jitter, near_the_limit, visit
from shieldbench_plugins.solvers.base import RiskProblem
from shieldbench_plugins.solvers.screen import Screen

NEIGHBOURS = 4
"""Further successors of each visited state, under actions that a solver might try there."""
HELD_OUT = 0.08


@stored_as("value.regressor")
@dataclass(frozen=True)
class Regressor:
    """A network from the task's observation to one number."""

    task: Task
    inputs: Scaler
    network: Network
    outputs: Scaler

    def __call__(self, x: Array) -> Array:
        return self.outputs.undo(self.network(self.inputs(self.task.observe(x)))[0, :, 0])


@dataclass
class Progress:
    """The share is known only between rounds; `tick` repeats it, to show that the job is alive."""

    log: Log
    share: float = 0.0

    def tick(self) -> None:
        self.log.progress(self.share)


@dataclass(frozen=True)
class Setup:
    task: Task
    belief: Model
    backup: Policy
    nominal: Policy
    rng: Rng
    progress: Progress
    noisy: bool = True

    def step(self, x: Array, draws: Array, u: Array | None = None) -> Array:
        """Under the backup policy, unless actions are given. A crashed state stays."""
        self.progress.tick()
        noise = self.belief.noise(self.rng, len(x)) if self.noisy else None
        x_next = self.belief.step(x, self.backup(x) if u is None else u, draws, noise)
        return np.where(self.task.crashed(x)[:, None], x, x_next)

    def with_neighbours(self, visited: Array) -> Array:
        """Each visited state, followed by its neighbours."""
        task, rng, x = self.task, self.rng, visited.repeat(NEIGHBOURS, 0)
        nominal, backup = task.embed(self.nominal(x)), task.embed(self.backup(x))
        between = task.project(nominal + rng.random((len(x), 1)) ** 2 * (backup - nominal))
        tried = self.step(
            x, self.belief.draw(rng, len(x)), jitter(task, between, rng, rng.uniform(0, 0.6, (len(x), 1)))
        )
        together = np.concatenate([visited[:, None], tried.reshape(len(visited), NEIGHBOURS, -1)], axis=1)
        return together.reshape(-1, x.shape[1])

    def filtered_states(self, value: Value, n: int) -> Array:
        """States of a cheap filter with few models and no slack, so a little bolder than a real one."""
        sample = self.belief.sample(self.rng, 2)
        problem = RiskProblem(self.task, self.belief, value, sample, mean, value.threshold)
        filter = Screen(rounds=3, attempts=1).filter(problem, self.rng)

        def act(x: Array) -> Array:
            self.progress.tick()
            return filter.decide(x, self.nominal(x)).action

        return visit(self.task, self.belief, act, self.rng, n, 200)


Labelled = TypeVar("Labelled")
V = TypeVar("V", bound=Value)
Fit = Callable[[list[Labelled], V | None, Array], V]
"""From the labels of all rounds, the last round's value and states that are held out."""


class PolicyEvaluation(Learner):
    policy: str = Field("backup", description="the backup policy to evaluate")
    nominal: str = Field("nominal", description="drives the system towards the constraints")
    states: int = Field(20_000, ge=1000, description="labelled in each round")
    refits: NonNegativeInt = Field(1, description="further rounds, on states that the filter itself visits")
    anywhere: float = Field(0.5, ge=0, lt=1, description="share of the first round drawn from the whole state region")
    hidden: tuple[PositiveInt, ...] = Field((128, 128, 128), min_length=1)
    epochs: PositiveInt = 30

    def rounds(self, setup: Setup, label: Callable[[Array], Labelled], fit: Fit[Labelled, V], log: Log) -> V:
        """`label` gets each round's new states, and `fit` all that it has made so far."""

        def snapshot() -> tuple[Any, ...]:
            return labelled, value, states, setup.rng.bit_generator.state, setup.belief.calls

        labelled: list[Labelled] = []
        value: V | None = None
        if log.resumed:
            labelled, value, states, setup.rng.bit_generator.state, calls = log.resumed
            setup.belief.count(calls)
        visits = self.states // (1 + NEIGHBOURS)
        while value is None or len(labelled) <= self.refits:
            setup.progress.share = len(labelled) / (self.refits + 1)
            visited = self.first_states(setup, visits) if value is None else setup.filtered_states(value, visits)
            held, kept = np.split(setup.rng.permutation(visited), [int(HELD_OUT * len(visited))])
            states = setup.with_neighbours(held)
            labelled.append(label(setup.with_neighbours(kept)))
            value = fit(labelled, value, states)
            log.checkpoint(snapshot)
        near = states[np.abs(value(states) - value.threshold).argsort()[: len(states) // 2]]
        value = replace(value, steepness=steepest(value, near))
        log.note(threshold=value.threshold, slack=value.slack, steepness_estimate=value.steepness)
        log.note(belief_steps=setup.belief.calls)
        return value

    def first_states(self, setup: Setup, n: int) -> Array:
        wide = int(self.anywhere * n)  # far from its data, a network calls anything safe
        visited = near_the_limit(setup.task, setup.belief, setup.nominal, setup.backup, setup.rng, n - wide)
        return np.concatenate([visited, setup.task.states.sample(setup.rng, wide)]) if wide else visited

    def regress(
        self, setup: Setup, old: Regressor | None, x: Array, labels: Array, epochs: float, expectile: float = 0.5
    ) -> Regressor:
        """Train a new regressor, or go on with the old one."""
        from shieldbench_plugins.numerics._regression import BATCH, regress

        observations = setup.task.observe(x)
        regressor = old or Regressor(
            setup.task,
            Scaler.fit(observations),
            Network.random(setup.rng, (observations.shape[1], *self.hidden, 1)),
            Scaler.fit(labels),
        )
        inputs, outputs = regressor.inputs(observations), regressor.outputs(labels[:, None])
        updates = max(200, int(epochs * len(x) / BATCH))
        regress(regressor.network, inputs, outputs, setup.rng, updates, expectile, setup.progress.tick)
        return regressor
