"""The certifier of Lipschitz constants."""

from shieldbench import Log, Model, Policy, Rng, Task, Value
from shieldbench_plugins.evaluation.certifiers.certificate import DECLARED, Certificate
from shieldbench_plugins.evaluation.certifiers.level_set import SamplingCertifier, sample_level_set
from shieldbench_plugins.evaluation.certifiers.lipschitz import (
    dynamics_bound,
    dynamics_slope,
    value_bound,
    value_constant,
)
from shieldbench_plugins.numerics.slopes import steepest


class Lipschitz(SamplingCertifier, name="lipschitz"):
    """Proved bounds on the slopes of a value and of the dynamics, beside the steepest that samples find."""

    value: str = "value"

    def build(self, task: Task, belief: Model, value: Value, nominal: Policy, rng: Rng, log: Log) -> Certificate:
        states = sample_level_set(task, belief, value, nominal, rng, self.states)
        declared = {"value_bound": value_bound(value), "dynamics_bound": belief.lipschitz}
        upheld = {
            "value_bound": value_constant(value, states).proved,
            "dynamics_bound": dynamics_bound(task, belief, states) is not None,
        }
        bounds = {name: bound for name, bound in declared.items() if bound is not None}
        wrong = [name for name in bounds if not upheld[name]]
        estimates = {
            "value_estimate": steepest(value, states),
            "dynamics_estimate": dynamics_slope(task, belief, states, rng),
        }
        return Certificate(
            statement="Lipschitz constants: each bound is proved, and each estimate may be too low",
            basis="proved" if all(upheld.values()) else "estimate",
            assumptions=("Euclidean norms, over (state, action) for the dynamics", DECLARED),
            vacuous=f"a sampled slope exceeds the declared {' and '.join(wrong)}" if wrong else None,
            terms=bounds | estimates,
        ).noted(log)
