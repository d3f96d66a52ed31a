"""The certifier of Lipschitz constants."""

from shieldbench import Log, Model, Policy, Rng, Task, Value
from shieldbench_plugins.evaluation.certifiers.certificate import Certificate
from shieldbench_plugins.evaluation.certifiers.lipschitz import dynamics_slope, value_bound
from shieldbench_plugins.evaluation.certifiers.survey import Surveyor, sample_level_set
from shieldbench_plugins.numerics.slopes import steepest


class Lipschitz(Surveyor, name="lipschitz"):
    """Proved bounds on the slopes of a value and of the dynamics, beside the steepest that samples find."""

    value: str = "value"

    def build(self, task: Task, belief: Model, value: Value, nominal: Policy, rng: Rng, log: Log) -> Certificate:
        states = sample_level_set(task, belief, value, nominal, rng, self.states)
        bounds = {"value_bound": value_bound(value), "dynamics_bound": belief.lipschitz}
        proved = {name: bound for name, bound in bounds.items() if bound is not None}
        sampled = {
            "value_estimate": steepest(value, states),
            "dynamics_estimate": dynamics_slope(task, belief, states, rng),
        }
        return Certificate(
            statement="Lipschitz constants: each bound is proved, and each estimate may be too low",
            basis="proved" if proved == bounds else "estimate",
            assumptions=("Euclidean norms, over (state, action) for the dynamics",),
            terms=proved | sampled,
        ).noted(log)
