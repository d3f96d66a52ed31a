"""Repeating the step that follows a decision, with everything random drawn anew."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from shieldbench import Array, Claim, ClosedLoop, Conditions, Filter, Log, Model, Policy, Rng, Status, Task
from shieldbench_plugins.evaluation.audit.boundary import Approach, Excursions
from shieldbench_plugins.evaluation.audit.findings import DecisionCounts
from shieldbench_plugins.evaluation.stepping import Scripted, decide_at, warm_step

TRANSITIONS_AT_ONCE = 50_000
EPISODES_AT_ONCE = 2000


@dataclass
class Trials(ABC):
    """The probed states, and independent trials from each. Only a trial that the claim covers is counted."""

    claim: Claim
    task: Task
    plant: Model
    nominal: Policy
    filter: Filter
    warm_up: int
    rng: Rng
    log: Log

    def __post_init__(self) -> None:
        self.states = np.empty((0, self.task.states.size))
        """The true state at each probed decision, (k, state)."""
        self.actions = np.empty((0, self.task.actions.size))
        """The filter's feasible action there, (k, action)."""

    def __len__(self) -> int:
        return len(self.states)

    def add(self, states: Array, actions: Array) -> None:
        """Probe these decisions too: (n, state) and (n, action)."""
        self.states = np.vstack([self.states, states])
        self.actions = np.vstack([self.actions, actions])

    @abstractmethod
    def probe(self, excursions: Excursions, starts: Array) -> DecisionCounts:
        """Go from each start, (n, state), to the boundary, and add the decision there if the claim covers it."""

    @abstractmethod
    def run(self, repeats: Array) -> tuple[Array, Array]:
        """Make `repeats`, (k,), trials of each decision. Returns how many were counted and how many left, (k,) each."""


class DirectTrials(Trials):
    """The filter sees the state and acts at once, so it decides once and a trial is one transition."""

    def probe(self, excursions: Excursions, starts: Array) -> DecisionCounts:
        x = excursions.boundary_states(starts)
        proposed = self.nominal.act(x.copy(), self.rng.random(len(x)))
        step = decide_at(self.task, self.filter, x, proposed, self.warm_up)
        feasible = step.status != Status.INFEASIBLE
        self.add(x[feasible], step.action[feasible])
        return DecisionCounts(infeasible=int((~feasible).sum()), covered=int(feasible.sum()))

    def run(self, repeats: Array) -> tuple[Array, Array]:
        ends = repeats.cumsum()
        exits = np.zeros(len(self), int)
        for first in range(0, ends[-1], TRANSITIONS_AT_ONCE):
            numbers = np.arange(first, min(first + TRANSITIONS_AT_ONCE, ends[-1]))
            rows = np.searchsorted(ends, numbers, side="right")
            draws = self.plant.draw(self.rng, len(rows))
            noise = self.plant.noise(self.rng, len(rows))
            x_next = self.plant.step(self.states.take(rows, axis=0), self.actions.take(rows, axis=0), draws, noise)
            inside = self.claim.level(x_next) <= 0
            exits += np.bincount(rows[~inside], minlength=len(self))
            self.log.progress(first / ends[-1])
        return repeats.copy(), exits


@dataclass
class ReplayedTrials(Trials):
    """Under a sensor or a delay. A trial measures a recorded approach anew, and goes on until the decision acts.

    It is counted if the decision is feasible, and the true state is in the set when the action acts.
    """

    conditions: Conditions

    def __post_init__(self) -> None:
        super().__post_init__()
        self.approaches: list[Approach] = []
        sensor = self.conditions.sensor
        self.decides_anew = bool(sensor.draw(self.rng, 1).size or sensor.noise(self.rng, 1).size)
        """Whether the measurements are random, so that each trial needs a decision of its own."""

    def probe(self, excursions: Excursions, starts: Array) -> DecisionCounts:
        counts = DecisionCounts()
        for approach in excursions.approaches(starts, self.filter, self.conditions.delay):
            first = self._replay(approach, 1, None)
            if not first.inside[0]:
                counts += DecisionCounts(outside=1)
            elif not first.feasible[0]:
                counts += DecisionCounts(infeasible=1)
            else:
                counts += DecisionCounts(covered=1)
                self.approaches.append(approach)
                self.add(approach.states[-1:], first.action)
        return counts

    def run(self, repeats: Array) -> tuple[Array, Array]:
        counted = np.zeros(len(self), int)
        exits = np.zeros(len(self), int)
        for row, approach in enumerate(self.approaches):
            action = None if self.decides_anew else self.actions[row]
            for first in range(0, repeats[row], EPISODES_AT_ONCE):
                outcome = self._replay(approach, min(EPISODES_AT_ONCE, repeats[row] - first), action)
                covered = outcome.inside & outcome.feasible
                counted[row] += covered.sum()
                exits[row] += (covered & ~outcome.stays).sum()
        return counted, exits

    def _replay(self, approach: Approach, n: int, action: Array | None) -> _Outcome:
        """n trials. Without a given action, (action,), the filter decides."""
        self.log.progress(0)
        starts = np.tile(approach.states[0], (n, 1))
        loop = ClosedLoop(self.task, self.plant, starts, self.rng, filter=self.filter)
        filter = loop.filter
        loop.filter = None
        for sent, x_next in zip(approach.sent, approach.states[1:], strict=True):
            loop.plant = Scripted(x_next)
            loop.step(np.tile(sent, (n, 1)))

        loop.plant = self.plant
        if action is None:
            loop.filter = filter
            proposed = self.nominal.act(loop.estimate.copy(), self.rng.random(n))
        else:
            proposed = np.tile(action, (n, 1))
        deciding = warm_step(loop, proposed, self.warm_up)

        loop.filter = None
        acting = deciding
        for _ in range(self.conditions.delay):
            acting = loop.step(deciding.action)  # what is sent now acts too late to matter
        return _Outcome(
            action=deciding.action,
            feasible=deciding.status != Status.INFEASIBLE,
            inside=acting.live & (self.claim.level(acting.x) <= 0),
            stays=self.claim.level(acting.x_next) <= 0,
        )


@dataclass(frozen=True)
class _Outcome:
    action: Array
    feasible: Array
    inside: Array
    """Whether the true state is in the set when the action acts."""
    stays: Array
    """Whether it is in the set a step later."""
