"""The peak value: the worst constraint value along the backup policy's trajectory."""

from dataclasses import dataclass, replace

import numpy as np
from pydantic import Field, PositiveInt

from shieldbench import Array, Log, Model, Policy, Rng, Task, Value, stored_as
from shieldbench_plugins.safety.values.evaluation import PolicyEvaluation, Regressor, smaller_half
from shieldbench_plugins.safety.values.sampler import StateSampler


@stored_as("value.peak")
@dataclass(frozen=True)
class PeakValue(Value):
    """max(-margin now, fitted worst -margin later). Unsafe states lie above zero whatever the fit's error."""

    later: Regressor

    def __call__(self, x: Array) -> Array:
        return np.asarray(np.maximum(-self.later.task.margin(x), self.later(x)))


def later_peaks(sampler: StateSampler, x: Array, horizon: int) -> Array:
    """The highest -margin, (n,), in the `horizon` steps that the backup policy takes from each of x, (n, state)."""
    loop = sampler.loop_from(x)
    peaks = np.full(len(x), -np.inf)
    for _ in range(horizon):
        x_next = sampler.step_backup(loop)
        peaks = np.maximum(peaks, -sampler.task.margin(x_next))
    return peaks


class Peak(PolicyEvaluation, name="peak_value"):
    """The worst constraint value that the backup policy meets from a state; its threshold is zero."""

    horizon: PositiveInt = Field(30, description="steps in which the backup policy must be past its worst")
    expectile: float = Field(0.7, gt=0, lt=1, description="above a half, the fit errs towards danger")
    coverage: float = Field(0.99, gt=0, lt=1, description="share of held-out errors that the slack absorbs")

    def build(self, task: Task, belief: Model, policy: Policy, nominal: Policy, rng: Rng, log: Log) -> PeakValue:
        sampler = StateSampler(task, belief, policy, nominal, rng, log)

        def label(x: Array) -> tuple[Array, Array]:
            return x, later_peaks(sampler, x, self.horizon)

        def fit(rounds: list[tuple[Array, Array]], old: PeakValue | None, held_out: Array) -> PeakValue:
            states, labels = map(np.concatenate, zip(*rounds, strict=True))
            later = self.regress(sampler, old.later if old else None, states, labels, self.epochs, self.expectile)
            value = PeakValue(later, backup=policy, threshold=0.0)

            margin = task.margin(held_out)
            fitted = value(held_out)
            simulated = np.maximum(-margin, later_peaks(sampler, held_out, self.horizon))
            shortfall = (simulated - fitted)[smaller_half(fitted)]
            log.note(
                held_out_error=np.sqrt(np.mean(shortfall**2)),
                safe_states_admitted=(fitted[margin >= 0] <= 0).mean(),
            )
            return replace(value, slack=max(0.0, float(np.quantile(shortfall, self.coverage))))

        return self.fit_in_rounds(sampler, label, fit)
