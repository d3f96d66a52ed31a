"""Proposition 3 for the robust filters."""

import math
from dataclasses import replace

import numpy as np

from shieldbench import Array, Log, Model, Policy, Rng, Status, Task
from shieldbench_plugins.certificates.bounds import UnionBound, infinite_horizon_delta, log_covering, one_step_delta
from shieldbench_plugins.certificates.covering import pair_lipschitz, pair_widths
from shieldbench_plugins.certificates.sampling import sample_bound
from shieldbench_plugins.evaluation.certifiers.certificate import (
    BELIEF,
    DECLARED,
    DISTURBANCE,
    LEVEL_SET,
    TRUE_STATE,
    Basis,
    Certificate,
)
from shieldbench_plugins.evaluation.certifiers.level_set import SamplingCertifier, sample_level_set
from shieldbench_plugins.evaluation.certifiers.lipschitz import dynamics_constant, value_constant
from shieldbench_plugins.evaluation.certifiers.proof import prove_next_value
from shieldbench_plugins.evaluation.stepping import decide_at
from shieldbench_plugins.filters.value import RobustClaim
from shieldbench_plugins.solvers.base import RiskProblem, ValueFilter

TRIVIAL = Certificate(
    statement="Proposition 3: under any disturbance, the filter ever leaves with probability at most delta",
    basis="proved",
    assumptions=(BELIEF, DISTURBANCE, LEVEL_SET, TRUE_STATE, DECLARED, "episodes start in the level set"),
    delta=1.0,
)
MOST_LOG_COVERING = 50
"""Beyond it any sample's bound is vacuous, and the exponential may overflow."""


class InfiniteHorizon(SamplingCertifier, name="infinite_horizon"):
    """Proposition 3 for each robust filter (eq. 53 to 55), with its one-step form (Remark 10)."""

    def build(self, task: Task, belief: Model, nominal: Policy, filter: ValueFilter, rng: Rng, log: Log) -> Certificate:
        claim = filter.claim()
        if not isinstance(claim, RobustClaim):
            return replace(TRIVIAL, vacuous="the filter is not a robust one with an entropic risk").noted(log)
        if belief.disturbance_bound is None:
            return replace(TRIVIAL, vacuous="the belief's noise is unbounded").noted(log)

        problem = filter.problem
        value = problem.value
        x = sample_level_set(task, belief, value, nominal, rng, self.states)
        value_lipschitz = value_constant(value, x)
        dynamics_lipschitz = dynamics_constant(task, belief, x, rng)
        tightening = value_lipschitz.number * belief.disturbance_bound
        gap = value.threshold - problem.limit - tightening
        terms = {
            "value_lipschitz": value_lipschitz.number,
            "dynamics_lipschitz": dynamics_lipschitz.number,
            "tightening": tightening,
            "delta_xi": gap,
        }
        if gap <= 0:
            return replace(
                TRIVIAL,
                basis="proved" if value_lipschitz.proved else "estimate",
                vacuous=f"the tightening {tightening:.4g} uses up the {gap + tightening:.4g} kept under xi-bar",
                terms=terms,
            ).noted(log)

        lipschitz = pair_lipschitz(value_lipschitz.number, dynamics_lipschitz.number)
        widths = pair_widths(task)
        if claim.beta is None:  # the adaptive filter fixes the tail, and leaves the whole gap to the covering
            one_step = claim.tail
            union = UnionBound(1.0, float(log_covering(widths, gap / lipschitz)), math.log(claim.tail))
        else:
            one_step = one_step_delta(claim.beta, problem.limit, value.threshold, tightening)
            union = infinite_horizon_delta(claim.beta, gap, lipschitz, widths)
        least_tail = 0.0 if problem.exact else sample_bound(0, len(problem.sample))
        terms |= union._asdict()
        terms["delta_one_step"] = max(one_step, least_tail)
        delta, flaw = _supported_delta(union, least_tail, len(problem.sample))

        always_feasible = _proved_feasible(task, belief, problem)
        infeasible = 0 if always_feasible else _count_infeasible(task, filter, nominal, x)
        if infeasible:
            delta = 1.0
            flaw = flaw or f"eq. 12 fails: the filter is infeasible at {infeasible} of {len(x)} sampled states"
        proved = always_feasible and value_lipschitz.proved and dynamics_lipschitz.proved
        basis: Basis = "proved" if proved else "estimate"
        return replace(TRIVIAL, basis=basis, delta=delta, vacuous=flaw, terms=terms).noted(log)


def _supported_delta(union: UnionBound, least_tail: float, samples: int) -> tuple[float, str | None]:
    """Eq. 55, with a tail no smaller than the filter's samples can show; and why it is 1, if it is."""
    if union.delta >= 1:
        return 1.0, f"the covering number exp({union.log_covering:.4g}) outweighs the tail exp({union.log_tail:.4g})"
    least_delta = least_tail * math.exp(min(union.log_covering, MOST_LOG_COVERING))
    if least_delta >= 1:
        return 1.0, f"{samples:,} samples cannot show a tail of exp({union.log_tail:.4g})"
    return max(union.delta, least_delta), None


def _proved_feasible(task: Task, belief: Model, problem: RiskProblem) -> bool:
    """Without noise, an exact risk grows with the mean model's next value alone. The filter tries the backup."""
    if not problem.exact:
        return False
    bound = prove_next_value(task, belief, problem.value, problem.value.backup)
    return bound is not None and bool(problem.risk(np.array([[bound.highest]]))[0] <= problem.limit)


def _count_infeasible(task: Task, filter: ValueFilter, nominal: Policy, x: Array) -> int:
    return int((decide_at(task, filter, x, nominal(x)).status == Status.INFEASIBLE).sum())
