"""The peak value: the worst constraint value along the backup policy's trajectory."""

from dataclasses import dataclass, replace

import numpy as np
from pydantic import Field, PositiveInt

from shieldbench import Array, Log, Model, Policy, Rng, Task, Value, stored_as
from shieldbench_plugins.safety.values.evaluation import PolicyEvaluation, Progress, Regressor, Setup


@stored_as("value.peak")
@dataclass(frozen=True)
class PeakValue(Value):
    """max(-margin now, fitted worst -margin later). Unsafe states lie above zero whatever the fit's error."""

    later: Regressor

    def __call__(self, x: Array) -> Array:
        return np.asarray(np.maximum(-self.later.task.margin(x), self.later(x)))


def later_peaks(setup: Setup, x: Array, horizon: int) -> Array:
    draws, peaks = setup.belief.draw(setup.rng, len(x)), np.full(len(x), -np.inf)
    for _ in range(horizon):
        x = setup.step(x, draws)
        peaks = np.maximum(peaks, -setup.task.margin(x))
    return peaks


class Peak(PolicyEvaluation, name="peak_value"):
    """The worst constraint value that the backup policy meets from a state; its threshold is zero."""

    horizon: PositiveInt = Field(30, description="steps in which the backup policy must be past its worst")
    expectile: float = Field(0.7, gt=0, lt=1, description="above a half, the fit errs towards danger")
    coverage: float = Field(0.99, gt=0, lt=1, description="share of held-out errors that the slack absorbs")

    def build(self, task: Task, belief: Model, policy: Policy, nominal: Policy, rng: Rng, log: Log) -> PeakValue:
        setup = Setup(task, belief, policy, nominal, rng, Progress(log))

        def label(x: Array) -> tuple[Array, Array]:
            return x, later_peaks(setup, x, self.horizon)

        def fit(rounds: list[tuple[Array, Array]], old: PeakValue | None, held: Array) -> PeakValue:
            states, labels = map(np.concatenate, zip(*rounds, strict=True))
            later = self.regress(setup, old.later if old else None, states, labels, self.epochs, self.expectile)
            value = PeakValue(later, backup=policy, threshold=0.0)
            fitted, true = value(held), np.maximum(-task.margin(held), later_peaks(setup, held, self.horizon))
            near = np.abs(fitted).argsort()[: len(held) // 2]
            shortfall, safe = (true - fitted)[near], task.margin(held) >= 0
            log.note(held_out_error=np.sqrt(np.mean(shortfall**2)), safe_states_admitted=(fitted[safe] <= 0).mean())
            return replace(value, slack=max(0.0, float(np.quantile(shortfall, self.coverage))))

        return self.rounds(setup, label, fit, log)
