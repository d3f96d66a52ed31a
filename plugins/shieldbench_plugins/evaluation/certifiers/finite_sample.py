"""A bound on a filter's risk that is valid for finitely many samples."""

import math
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from shieldbench import Log, Model, Policy, Rng, Status, Task
from shieldbench_plugins.certificates.sampling import exits_allowed, sample_bound
from shieldbench_plugins.evaluation.certifiers.certificate import BELIEF, TRUE_STATE, Certificate
from shieldbench_plugins.evaluation.certifiers.level_set import SamplingCertifier, next_values, sample_level_set
from shieldbench_plugins.evaluation.stepping import decide_at
from shieldbench_plugins.solvers.base import ValueFilter


class FiniteSample(SamplingCertifier, name="finite_sample"):
    """The risk of a filter's feasible decisions at sampled states, from fresh samples of the belief."""

    states: int = Field(100, ge=2, le=100_000, description="sampled from the level set, half of them on its edge")
    models: int = Field(1000, ge=1, le=10_000_000, description="fresh samples per state")
    delta: float | None = Field(None, gt=0, lt=1, description="to be shown; refused if the samples are too few")

    @model_validator(mode="after")
    def _enough_samples(self) -> Self:
        if self.delta:
            exits_allowed(self.delta, self.models, attempts=self.states)
        return self

    def build(self, task: Task, belief: Model, nominal: Policy, filter: ValueFilter, rng: Rng, log: Log) -> Certificate:
        value = filter.problem.value
        x = sample_level_set(task, belief, value, nominal, rng, self.states)
        step = decide_at(task, filter, x, nominal(x))
        sample = belief.sample(rng, self.models)
        exits = []
        for row in np.flatnonzero(step.status != Status.INFEASIBLE):
            values = next_values(sample, value, x[row, None], step.action[row, None], log)
            exits.append(int((values > value.threshold).sum()))

        most = max(exits, default=len(sample))
        delta = float(most) if belief.is_certain() else sample_bound(most, self.models, attempts=self.states)
        vacuous = None
        if delta >= 1 or delta > (self.delta or math.inf):
            vacuous = f"{most} of {len(sample)} samples leave from one state" if exits else "no decision is feasible"
        return Certificate(
            statement="Each feasible decision at the sampled states leaves with probability at most delta",
            basis="95% confidence",
            assumptions=(BELIEF, TRUE_STATE, "nothing is said of other states"),
            delta=delta,
            vacuous=vacuous,
            terms={"feasible_states": len(exits), "states": len(x), "samples": len(sample), "most_exits": most},
        ).noted(log)
