"""Choosing the threshold xi-bar of a value from sampled states (eq. 8, 9)."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from pydantic import Field

from shieldbench import Array, CostToGo, Learner, Log, Model, Policy, Rng, Task, Unsupported, Value
from shieldbench_plugins.policies.visits import near_the_limit
from shieldbench_plugins.safety.values.sampler import NEIGHBOURS, StateSampler


def lowest_unsafe(task: Task, value: Callable[[Array], Array], states: Array, quantile: float = 0.0) -> float:
    """Eq. 9 on a sample. It can only be too high, since the sample may miss the lowest unsafe state.

    Args:
        task: Says which states are unsafe.
        value: From states, (n, state), to their values, (n,).
        states: The sample, (n, state).
        quantile: The share of its unsafe states that may lie under the result.
    """
    unsafe = states[task.margin(states) < 0]
    if not len(unsafe):
        raise Unsupported("no sampled state violates a constraint, so the threshold cannot be calibrated")
    return float(np.quantile(value(unsafe), quantile))


class ThresholdLearner(Learner):
    """Gives a value a new threshold, from states near the constraints."""

    value: str = "value"
    nominal: str = "nominal"
    states: int = Field(20_000, ge=1000)

    def sample(self, task: Task, belief: Model, value: Value, nominal: Policy, rng: Rng, log: Log) -> Array:
        """About `states` states, (n, state), where the nominal and the backup policy take turns."""
        visited = near_the_limit(task, belief, nominal, value.backup, rng, self.states // (1 + NEIGHBOURS))
        states = StateSampler(task, belief, value.backup, nominal, rng, log).with_neighbours(visited)
        log.note(belief_steps=belief.calls)
        return states


class Calibrate(ThresholdLearner, name="calibrate"):
    """A value whose threshold is its lowest among sampled unsafe states (eq. 9): an estimate."""

    quantile: float = Field(0.0, ge=0, lt=1, description="share of those states that may count as safe")

    def build(self, task: Task, belief: Model, value: Value, nominal: Policy, rng: Rng, log: Log) -> Value:
        states = self.sample(task, belief, value, nominal, rng, log)
        threshold = lowest_unsafe(task, value, states, self.quantile)
        log.note(threshold=threshold)
        return replace(value, threshold=threshold)


class CostBound(ThresholdLearner, name="cost_bound"):
    """A cost-to-go with the cautious threshold of eq. 8, from its lowest sampled value: an estimate."""

    def build(self, task: Task, belief: Model, value: CostToGo, nominal: Policy, rng: Rng, log: Log) -> CostToGo:
        states = self.sample(task, belief, value, nominal, rng, log)
        lowest = max(0.0, float(value(states).min()))
        threshold = value.discount * lowest + task.unsafe_cost
        log.note(threshold=threshold)
        return replace(value, threshold=threshold)
