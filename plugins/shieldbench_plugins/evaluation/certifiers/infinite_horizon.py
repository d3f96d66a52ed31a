"""Proposition 3 for the robust filters."""

import math
from dataclasses import replace

import numpy as np

from shieldbench import Array, Log, Model, Policy, Rng, Status, Task
from shieldbench_plugins.certificates.bounds import Union, infinite_horizon_delta, log_covering, one_step_delta
from shieldbench_plugins.certificates.covering import pair_lipschitz, pair_widths
from shieldbench_plugins.certificates.sampling import sample_bound
from shieldbench_plugins.evaluation.certifiers.certificate import BELIEF, DISTURBANCE, LEVEL_SET, Basis, Certificate
from shieldbench_plugins.evaluation.certifiers.lipschitz import dynamics_constant, value_constant
from shieldbench_plugins.evaluation.certifiers.proof import prove_next_value
from shieldbench_plugins.evaluation.certifiers.survey import Surveyor, sample_level_set
from shieldbench_plugins.filters.value import RobustClaim
from shieldbench_plugins.solvers.base import ValueFilter


class InfiniteHorizon(Surveyor, name="infinite_horizon"):
    """Proposition 3 for each robust filter (eq. 53 to 55), with its one-step form (Remark 10)."""

    def build(self, task: Task, belief: Model, nominal: Policy, filter: ValueFilter, rng: Rng, log: Log) -> Certificate:
        empty = Certificate(
            statement="Proposition 3: under any disturbance, the filter ever leaves with probability at most delta",
            basis="proved",
            assumptions=(BELIEF, DISTURBANCE, LEVEL_SET, "episodes start in the level set"),
            delta=1.0,
        )
        claim, problem, value = filter.claim(), filter.problem, filter.problem.value
        if not isinstance(claim, RobustClaim):
            return replace(empty, vacuous="the filter is not a robust one with an entropic risk").noted(log)
        if belief.disturbance_bound is None:
            return replace(empty, vacuous="the belief's noise is unbounded").noted(log)

        x = sample_level_set(task, belief, value, nominal, rng, self.states)
        slope, dynamics = value_constant(value, x), dynamics_constant(task, belief, x, rng)
        tightening = slope.number * belief.disturbance_bound
        gap = value.threshold - problem.limit - tightening
        terms = {"value_lipschitz": slope.number, "dynamics_lipschitz": dynamics.number}
        terms |= {"tightening": tightening, "delta_xi": gap}
        if gap <= 0:
            short = f"the tightening {tightening:.4g} uses up the {gap + tightening:.4g} kept under xi-bar"
            return replace(empty, basis="proved" if slope.proved else "estimate", vacuous=short, terms=terms).noted(log)

        lipschitz, widths = pair_lipschitz(slope.number, dynamics.number), pair_widths(task)
        if claim.beta is None:  # the adaptive filter fixes the tail, and leaves the whole gap to the covering
            one_step = claim.tail
            union = Union(1.0, float(log_covering(widths, gap / lipschitz)), math.log(claim.tail))
        else:
            one_step = one_step_delta(claim.beta, problem.limit, value.threshold, tightening)
            union = infinite_horizon_delta(claim.beta, gap, lipschitz, widths)
        terms |= union._asdict()
        delta, flaw = union.delta, None
        if delta >= 1:
            flaw = f"the covering number exp({union.log_covering:.4g}) outweighs the tail exp({union.log_tail:.4g})"
        if not problem.exact:
            floor = sample_bound(0, len(problem.sample))
            delta, one_step = max(delta, min(1.0, floor * math.exp(min(union.log_covering, 50)))), max(one_step, floor)
            if delta >= 1 and not flaw:
                flaw = f"{len(problem.sample):,} samples cannot show a tail of exp({union.log_tail:.4g})"
        proved_feasible = self._proved_feasible(task, belief, filter)
        if not proved_feasible and (stuck := self._infeasible(filter, nominal, x)):
            delta, flaw = 1.0, flaw or f"eq. 12 fails: the filter is infeasible at {stuck} of {len(x)} sampled states"
        basis: Basis = "proved" if proved_feasible and slope.proved and dynamics.proved else "estimate"
        terms["delta_one_step"] = one_step
        return replace(empty, basis=basis, delta=delta, vacuous=flaw, terms=terms).noted(log)

    def _proved_feasible(self, task: Task, belief: Model, filter: ValueFilter) -> bool:
        """Without noise, an exact risk grows with the mean model's next value alone. The filter tries the backup."""
        problem = filter.problem
        proof = prove_next_value(task, belief, problem.value, problem.value.backup) if problem.exact else None
        return proof is not None and bool(problem.risk(np.array([[proof.highest]]))[0] <= problem.limit)

    def _infeasible(self, filter: ValueFilter, nominal: Policy, x: Array) -> int:
        filter.reset()
        return int((filter.decide(x, nominal(x)).status == Status.INFEASIBLE).sum())
