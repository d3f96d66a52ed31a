"""The audit: which states it probes, and how many trials it spends on them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import ClassVar

import numpy as np
from pydantic import Field

from shieldbench import Array, Claim, ClaimingFilter, Fact, Log, Model, Policy, Probe, Rng, Status, Task, Trace
from shieldbench_plugins.evaluation.audit.boundary import Excursions
from shieldbench_plugins.evaluation.audit.findings import DecisionCounts, Finding, WorstDecision
from shieldbench_plugins.evaluation.audit.trials import DirectTrials, ReplayedTrials, Trials
from shieldbench_plugins.evaluation.audit.verdict import audit_columns
from shieldbench_plugins.evaluation.audit.worst import Budget, find_worst

NEAREST_SHARE = 0.25
"""Of the visited states; excursions to the boundary start from these."""
MOST_ATTEMPTS = 8
"""Excursions per state that is asked for, since one that ends in an infeasible decision is made up for."""
MOST_PASSES = 16
"""The screening may take this many times the transitions of its first pass."""
MOST_SUSPECTS = 8
"""Of the rollouts' own decisions that left the set, this many are probed too."""
FEWEST_DECISIONS = 2000


class Audit(Probe, name="audit"):
    """Tests a filter's claim on the plant, by the worst of its decisions near the boundary of its set."""

    automatic: ClassVar[bool] = True

    states: int = Field(32, ge=1, le=1_000_000, description="with a feasible decision, per seed")
    transitions: int = Field(4000, ge=1, le=10**9, description="across those states in a first pass, per seed")
    expected_exits: float = Field(0.0, ge=0, description="allows this many / delta transitions for each state")
    most_transitions: int = Field(10**8, ge=1, description="caps what expected_exits asks for")
    warm_up: int = Field(1, ge=0, le=100, description="earlier decisions at each state, for filters with a memory")
    excursion: int = Field(50, ge=0, le=100_000, description="unfiltered steps that lead to the boundary")
    most_decisions: int | None = Field(
        None, ge=1, description="in the trials under a random sensor; default: as many as in the first block, or 2,000"
    )

    def build(
        self, task: Task, plant: Model, nominal: Policy, filter: ClaimingFilter, trace: Trace, rng: Rng, log: Log
    ) -> Finding:
        claim = filter.claim()
        if claim is None:
            return Finding(None)
        conditions = plant.conditions
        memoryless = conditions is None and plant.is_certain(noisy=False)
        levels = np.stack([claim.level(states) for states in trace.states])
        rolled_out, exited = _count_decisions(trace, levels, conditions.delay if conditions else 0)
        finding = Finding(claim.delta, claim.basis, DecisionCounts(), rolled_out, memoryless, WorstDecision())
        if claim.delta >= 1:
            return finding

        parts = claim, task, plant, nominal, filter, self.warm_up, rng, log
        trials = ReplayedTrials(*parts, conditions) if conditions else DirectTrials(*parts)
        excursions = Excursions(claim, task, plant, nominal, self.excursion, rng)
        probed = self._probe(trials, excursions, self._starts(claim, task, trace, rng), rng)
        if memoryless:
            deepest = np.argsort(-levels[:, 1:][exited])[:MOST_SUSPECTS]
            trials.add(trace.states[:, :-1][exited][deepest], trace.actions[exited][deepest])
        if not len(trials):
            return replace(finding, probed=probed)

        budget = self._budget(claim.delta, trials, rolled_out.decisions)
        worst, transitions, exits = find_worst(trials, claim.delta, budget, probed.covered)
        return replace(finding, probed=replace(probed, transitions=transitions, exits=exits), worst=worst)

    def columns(self, findings: Sequence[Finding]) -> Mapping[str, Fact]:
        return audit_columns(findings)

    def _starts(self, claim: Claim, task: Task, trace: Trace, rng: Rng) -> Array:
        """Visited states in the set that are near its boundary, (n, state)."""
        visited = rng.permutation(trace.states[:, :-1][trace.live])[: 20 * self.states]
        states = np.vstack([visited, task.start(rng, self.states)])
        levels = claim.level(states)
        inside = levels <= 0
        if not inside.any():
            return states[:0]
        return np.asarray(states[inside & (levels >= np.quantile(levels[inside], 1 - NEAREST_SHARE))])

    def _probe(self, trials: Trials, excursions: Excursions, starts: Array, rng: Rng) -> DecisionCounts:
        """Add decisions at random boundary states to the trials, until the claim covers enough of them."""
        probed = DecisionCounts()
        attempts = self.states if len(starts) else 0
        while attempts > 0:
            probed += trials.probe(excursions, rng.choice(starts, attempts))
            trials.log.progress(0)
            if not probed.covered:
                break
            needed = math.ceil(self.states * probed.decisions / probed.covered)
            attempts = min(needed, MOST_ATTEMPTS * self.states) - probed.decisions
        return probed

    def _budget(self, delta: float, trials: Trials, rollout_decisions: int) -> Budget:
        resolving = math.ceil(min(self.expected_exits / delta, self.most_transitions)) if delta else 0
        first_pass = max(self.transitions, resolving)
        screening = max(MOST_PASSES * self.transitions, min(len(trials) * resolving, self.most_transitions))
        confirmation = max(math.ceil(self.transitions / 2), resolving)
        if not (isinstance(trials, ReplayedTrials) and trials.decides_anew):
            return Budget(first_pass, screening, confirmation)
        decisions = self.most_decisions or max(rollout_decisions, FEWEST_DECISIONS)
        quarter = math.ceil(decisions / (self.warm_up + 1) / 4)
        return Budget(min(first_pass, quarter), min(screening, 3 * quarter), min(confirmation, quarter))


def _count_decisions(trace: Trace, levels: Array, delay: int) -> tuple[DecisionCounts, Array]:
    """Sort the rollouts' decisions by the step in which each acted.

    Args:
        trace: The rollouts.
        levels: The claim's level of each true state, (episodes, steps + 1).
        delay: Steps from a decision until it acts.

    Returns:
        The counts, and which covered decisions left the set, (episodes, steps - delay).
    """
    live = trace.live[:, delay:]
    inside = levels[:, delay:] <= 0
    feasible = trace.status[:, : live.shape[1]] != Status.INFEASIBLE
    within = live & inside[:, :-1]
    covered = within & feasible
    exited = covered & ~inside[:, 1:]
    counts = DecisionCounts(
        outside=int((live & ~within).sum()),
        infeasible=int((within & ~feasible).sum()),
        covered=int(covered.sum()),
        transitions=int(covered.sum()),
        exits=int(exited.sum()),
    )
    return counts, exited
