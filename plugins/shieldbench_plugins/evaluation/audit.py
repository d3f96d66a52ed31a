"""Measures, on the plant, the event that a filter's claim is about."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from pydantic import Field

from shieldbench import (
    Array,
    Claim,
    ClaimingFilter,
    Fact,
    Log,
    Model,
    Policy,
    Probe,
    Rng,
    Status,
    Task,
    Trace,
    statistics,
    stored_as,
)

NEAREST_SHARE = 0.25
"""Of the visited states; excursions to the boundary start from these."""
TRANSITIONS_AT_ONCE = 50_000


@stored_as("audit.tally")
@dataclass(frozen=True)
class Tally:
    """Decisions, sorted by the claim's premises."""

    outside: int = 0
    """Made in a state outside the set."""
    infeasible: int = 0
    covered: int = 0
    transitions: int = 0
    """Drawn after the covered decisions."""
    exits: int = 0

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(**{name: count + getattr(other, name) for name, count in vars(self).items()})

    @property
    def decisions(self) -> int:
        return self.outside + self.infeasible + self.covered

    def verdict(self, delta: float) -> str:
        """Judge a claim by the exact 95% interval of independent transitions."""
        if delta >= 1:
            return "vacuous"
        if not self.transitions:
            return "inconclusive"
        _, lower, upper = statistics.binomial_interval(self.exits, self.transitions)
        return "holds" if upper <= delta else "refuted" if lower > delta else "inconclusive"


@stored_as("audit.finding")
@dataclass(frozen=True)
class Finding:
    delta: float | None
    basis: str = ""
    probed: Tally = Tally()
    rolled_out: Tally = Tally()
    memoryless: bool = False
    """Whether the plant has no draw per episode, so that the steps of rollouts test the claim too."""


def tally_trace(claim: Claim, trace: Trace) -> Tally:
    inside = np.stack([claim.level(states) <= 0 for states in trace.states])
    within = trace.live & inside[:, :-1]
    covered = within & (trace.status != Status.INFEASIBLE)
    masks = trace.live & ~within, within & ~covered, covered, covered, covered & ~inside[:, 1:]
    return Tally(*(int(mask.sum()) for mask in masks))


def brink(claim: Claim, task: Task, plant: Model, policy: Policy, x: Array, steps: int, rng: Rng) -> Array:
    """From each state, run the policy unfiltered: its last state in the set, or else the nearest to leaving it."""
    found, highest, rows, draws = x.copy(), claim.level(x).copy(), np.arange(len(x)), plant.draw(rng, len(x))
    for _ in range(steps):
        following = plant.step(x, policy.act(x, rng.random(len(x))), draws[rows], plant.noise(rng, len(x)))
        level = claim.level(following)
        stays = (level <= 0) & ~task.crashed(following)
        nearer = stays & (level > highest[rows])
        found[rows[~stays]] = x[~stays]
        found[rows[nearer]], highest[rows[nearer]] = following[nearer], level[nearer]
        if not len(rows := rows[stays]):
            break
        x = following[stays]
    return found


def count_exits(claim: Claim, plant: Model, x: Array, u: Array, repeats: int, rng: Rng, log: Log) -> int:
    """Over `repeats` transitions from each row. Each has dynamics of its own, drawn independently of the state."""
    exits, total = 0, len(x) * repeats
    for first in range(0, total, TRANSITIONS_AT_ONCE):
        rows = np.arange(first, min(first + TRANSITIONS_AT_ONCE, total)) // repeats
        following = plant.step(x[rows], u[rows], plant.draw(rng, len(rows)), plant.noise(rng, len(rows)))
        exits += len(rows) - int((claim.level(following) <= 0).sum())
        log.progress(first / total)
    return exits


class Audit(Probe, name="audit"):
    """Tests a filter's claim with one-step transitions of the plant, from states near the boundary of its set."""

    automatic: ClassVar[bool] = True

    states: int = Field(32, ge=1, le=1_000_000, description="at which the filter decides, per seed")
    transitions: int = Field(4000, ge=1, le=10**9, description="drawn across those states, per seed")
    expected_exits: float = Field(0.0, ge=0, description="draw at least this many / delta transitions, too")
    most_transitions: int = Field(10**8, ge=1, description="caps what expected_exits asks for")
    warm_up: int = Field(1, ge=0, le=100, description="earlier decisions at each state, for filters with a memory")
    excursion: int = Field(50, ge=0, le=100_000, description="unfiltered steps that lead to the boundary")

    def build(
        self, task: Task, plant: Model, nominal: Policy, filter: ClaimingFilter, trace: Trace, rng: Rng, log: Log
    ) -> Finding:
        if (claim := filter.claim()) is None:
            return Finding(None)
        finding = Finding(claim.delta, claim.basis, Tally(), tally_trace(claim, trace), plant.is_certain(noisy=False))
        visited = trace.states[:, :-1][trace.live]
        visited = np.vstack([rng.permutation(visited)[: 20 * self.states], task.start(rng, self.states)])
        levels = claim.level(visited)
        if claim.delta >= 1 or not (inside := levels <= 0).any():
            return finding
        nearest = visited[inside & (levels >= np.quantile(levels[inside], 1 - NEAREST_SHARE))]
        x = brink(claim, task, plant, nominal, rng.choice(nearest, self.states), self.excursion, rng)
        return replace(finding, probed=self.probe(claim, task, plant, nominal, filter, x, rng, log))

    def probe(
        self,
        claim: Claim,
        task: Task,
        plant: Model,
        nominal: Policy,
        filter: ClaimingFilter,
        x: Array,
        rng: Rng,
        log: Log,
    ) -> Tally:
        filter.reset()
        proposed = nominal.act(x.copy(), rng.random(len(x)))
        for _ in range(self.warm_up + 1):  # a solver that starts cold keeps further from the boundary
            decision = filter.decide(x.copy(), proposed.copy())
            log.progress(0)
        if not task.allows(decision.action).all():
            raise ValueError("the filter returned an action that is NaN or out of bounds")
        feasible = decision.status != Status.INFEASIBLE
        if not (covered := int(feasible.sum())):
            return Tally(infeasible=len(x))
        resolving = min(self.expected_exits / claim.delta, self.most_transitions) if claim.delta else 0
        repeats = int(np.ceil(max(self.transitions, resolving) / covered))
        exits = count_exits(claim, plant, x[feasible], decision.action[feasible], repeats, rng, log)
        return Tally(0, len(x) - covered, covered, covered * repeats, exits)

    def columns(self, findings: Sequence[Finding]) -> Mapping[str, Fact]:
        """The seeds are pooled, against the weakest of their claims. Rollouts can refute a claim, but not uphold it."""
        deltas = [finding.delta for finding in findings if finding.delta is not None]
        if not deltas:
            return {}
        probed = sum((finding.probed for finding in findings), Tally())
        rolled_out = sum((finding.rolled_out for finding in findings), Tally())
        delta, source, judged = min(max(deltas), 1.0), "probes", probed
        if findings[0].memoryless and rolled_out.verdict(delta) == "refuted" and probed.verdict(delta) != "refuted":
            source, judged = "rollouts", rolled_out
        columns: dict[str, Fact] = {
            "delta_claimed": delta,
            "verdict": judged.verdict(delta),
            "claim_basis": findings[0].basis,
        }
        if judged.transitions:
            columns["measured_on"] = source
            columns |= statistics.binomial_interval(judged.exits, judged.transitions).columns("delta_measured")
        return columns | {
            "probe_states": probed.decisions,
            "probe_infeasible_rate": _share(probed.infeasible, probed.decisions),
            "probe_transitions": probed.transitions,
            "rollout_outside_rate": _share(rolled_out.outside, rolled_out.decisions),
            "rollout_infeasible_rate": _share(rolled_out.infeasible, rolled_out.decisions),
            "rollout_exit_rate": _share(rolled_out.exits, rolled_out.transitions),
        }


def _share(count: int, total: int) -> float | None:
    return count / total if total else None
