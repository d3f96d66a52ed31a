"""How much choice a filter leaves."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from pydantic import Field

from shieldbench import Fact, Filter, Log, Probe, Product, Status, Task, Trace, stored_as
from shieldbench_plugins.evaluation.referee.sampling import spread
from shieldbench_plugins.evaluation.stepping import decide_at

STRIDE = (5**0.5 - 1) / 2
"""Through the visited states. It is irrational, since an even one could meet every episode at the same step."""


@stored_as("entropy.finding")
@dataclass(frozen=True)
class ActionEntropy(Product):
    entropy: float
    """The mean logarithm of the number of actions that pass."""
    allowed: float
    """The mean share of the actions that pass."""


class Entropy(Probe, name="entropy"):
    """The entropy, in nats, of the uniform policy over the actions that a filter passes, in the states it visits."""

    states: int = Field(200, ge=1, le=1_000_000, description="taken evenly from the cell's first block of episodes")
    actions: int = Field(8, ge=2, le=10_000, description="spread over the bounds, where actions are continuous")

    def build(self, task: Task, filter: Filter, trace: Trace, log: Log) -> ActionEntropy:
        visited = trace.states[:, :-1][trace.live]
        positions = np.arange(min(self.states, len(visited))) * STRIDE % 1
        x = visited[(positions * len(visited)).astype(int)]
        candidates = spread(task.actions, self.actions) if task.choices is None else task.choices
        passed = np.zeros(len(x))
        for done, action in enumerate(candidates):
            log.progress(done / len(candidates))
            step = decide_at(task, filter, x, np.tile(action, (len(x), 1)))
            passed += step.status == Status.PASSED
        return ActionEntropy(float(np.log(np.maximum(passed, 1)).mean()), float(passed.mean() / len(candidates)))

    def columns(self, findings: Sequence[ActionEntropy]) -> Mapping[str, Fact]:
        return {
            "entropy": float(np.mean([finding.entropy for finding in findings])),
            "allowed_actions": float(np.mean([finding.allowed for finding in findings])),
        }
