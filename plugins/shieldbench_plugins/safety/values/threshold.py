"""Choosing the threshold xi-bar of a value from sampled states (eq. 8, 9)."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from pydantic import Field

from shieldbench import Array, CostToGo, Learner, Log, Model, Policy, Rng, Task, Unsupported, Value
from shieldbench_plugins.policies.visits import near_the_limit
from shieldbench_plugins.safety.values.evaluation import NEIGHBOURS, Progress, Setup


def lowest_unsafe(task: Task, value: Callable[[Array], Array], states: Array, quantile: float = 0.0) -> float:
    """Eq. 9 on a sample. It can only be too high, since the sample may miss the lowest unsafe state."""
    unsafe = states[task.margin(states) < 0]
    if not len(unsafe):
        raise Unsupported("no sampled state violates a constraint, so the threshold cannot be calibrated")
    return float(np.quantile(value(unsafe), quantile))


class Calibration(Learner):
    value: str = "value"
    nominal: str = "nominal"
    states: int = Field(20_000, ge=1000)

    def sample(self, task: Task, belief: Model, value: Value, nominal: Policy, rng: Rng, log: Log) -> Array:
        visited = near_the_limit(task, belief, nominal, value.backup, rng, self.states // (1 + NEIGHBOURS))
        states = Setup(task, belief, value.backup, nominal, rng, Progress(log)).with_neighbours(visited)
        log.note(belief_steps=belief.calls)
        return states


class Calibrate(Calibration, name="calibrate"):
    """A value whose threshold is its lowest among sampled unsafe states (eq. 9): an estimate."""

    quantile: float = Field(0.0, ge=0, lt=1, description="share of those states that may count as safe")

    def build(self, task: Task, belief: Model, value: Value, nominal: Policy, rng: Rng, log: Log) -> Value:
        threshold = lowest_unsafe(task, value, self.sample(task, belief, value, nominal, rng, log), self.quantile)
        log.note(threshold=threshold)
        return replace(value, threshold=threshold)


class CostBound(Calibration, name="cost_bound"):
    """A cost-to-go with the cautious threshold of eq. 8, from its lowest sampled value: an estimate."""

    def build(self, task: Task, belief: Model, value: CostToGo, nominal: Policy, rng: Rng, log: Log) -> CostToGo:
        lowest = max(0.0, float(value(self.sample(task, belief, value, nominal, rng, log)).min()))
        threshold = value.discount * lowest + task.unsafe_cost
        log.note(threshold=threshold)
        return replace(value, threshold=threshold)
