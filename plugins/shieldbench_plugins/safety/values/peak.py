"""The peak value: the worst constraint value along the backup policy's trajectory."""

from dataclasses import dataclass, replace

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveInt

from shieldbench import Array, Log, Model, Policy, Rng, Task, Value, stored_as
from shieldbench_plugins.safety.values.evaluation import PolicyEvaluation, Regressor, smaller_half
from shieldbench_plugins.safety.values.sampler import StateSampler


@stored_as("value.peak")
@dataclass(frozen=True)
class PeakValue(Value):
    """max(-margin now, fitted worst -margin later). Unsafe states lie above zero whatever the fit's error."""

    later: Regressor
    relative: bool = False
    """Whether `later` gives only the rise over the present -margin."""

    def __call__(self, x: Array) -> Array:
        now = -self.later.task.margin(x)
        later = self.later(x)
        return np.asarray(np.maximum(now, now + later if self.relative else later))


def later_peaks(sampler: StateSampler, x: Array, horizon: int, overrun: float = 0.0) -> Array:
    """The highest -margin, (n,), in the `horizon` steps that the backup policy takes from each of x, (n, state).

    A trajectory that violates counts as at least as deep as `overrun` more steps like its last one before would go.
    """
    loop = sampler.loop_from(x)
    margins = np.array([sampler.task.margin(sampler.step_backup(loop)) for _ in range(horizon)])
    peaks: Array = -margins.min(axis=0)
    if not overrun:
        return peaks
    margins = np.vstack([sampler.task.margin(x), margins])
    first = (margins < 0).argmax(axis=0)
    rows = np.arange(len(x))
    drops = margins[:-1] - margins[1:]
    last_drop = drops[(first - 2).clip(0), rows]
    return np.where(first > 0, np.fmax(peaks, overrun * last_drop), peaks)


class Peak(PolicyEvaluation, name="peak_value"):
    """The worst constraint value that the backup policy meets from a state; its threshold is zero."""

    horizon: PositiveInt = Field(30, description="steps in which the backup policy must be past its worst")
    expectile: float = Field(0.7, gt=0, lt=1, description="above a half, the fit errs towards danger")
    coverage: float = Field(0.99, gt=0, lt=1, description="share of held-out errors that the slack absorbs")
    relative: bool = Field(False, description="fit only the rise over the present margin, which is known exactly")
    overrun: NonNegativeFloat = Field(
        0.0, description="steps for which a collision counts as going on, since contact stops the margin near zero"
    )

    def build(self, task: Task, belief: Model, policy: Policy, nominal: Policy, rng: Rng, log: Log) -> PeakValue:
        sampler = self.sampler(task, belief, policy, nominal, rng, log)

        def label(x: Array) -> tuple[Array, Array]:
            peaks = later_peaks(sampler, x, self.horizon, self.overrun)
            return x, np.maximum(peaks + task.margin(x), 0) if self.relative else peaks

        def fit(rounds: list[tuple[Array, Array]], old: PeakValue | None, held_out: Array) -> PeakValue:
            states, labels = map(np.concatenate, zip(*rounds, strict=True))
            later = self.regress(sampler, old.later if old else None, states, labels, self.epochs, self.expectile)
            value = PeakValue(later, self.relative, backup=policy, threshold=0.0)

            margin = task.margin(held_out)
            fitted = value(held_out)
            simulated = np.maximum(-margin, later_peaks(sampler, held_out, self.horizon, self.overrun))
            shortfall = (simulated - fitted)[smaller_half(fitted)]
            log.note(
                held_out_error=np.sqrt(np.mean(shortfall**2)),
                safe_states_admitted=(fitted[margin >= 0] <= 0).mean(),
            )
            return replace(value, slack=max(0.0, float(np.quantile(shortfall, self.coverage))))

        return self.fit_in_rounds(sampler, label, fit)
