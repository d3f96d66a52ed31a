"""SAC that learns on the plant, with a safety filter between its actions and the plant."""

import numpy as np
from pydantic import Field, NonNegativeFloat

from shieldbench import Array, Environments, Filter, FilterPlugin, Log, Model, Policy, Rng, Status, Task, Transitions
from shieldbench_plugins.policies.sac.plugin import SoftActorCritic
from shieldbench_plugins.policies.sac.supervisor import Supervisor

MEMORY = 4000
"""Environment steps over which the curves of the interventions are averaged."""


class FilteredSac(SoftActorCritic, name="sac_filtered"):
    """SAC on the plant with a filter in the loop, and a penalty on its corrections."""

    filter: FilterPlugin = Field(description="any filter; it works on the belief")
    penalty: NonNegativeFloat = Field(1.0, description="reward lost per unit of distance that an action is moved")

    def build(self, task: Task, plant: Model, belief: Model, filter: Filter, rng: Rng, log: Log) -> Policy:
        guard = Guard(filter, belief, self.penalty)
        policy = self.learn_on_plant(task, plant, rng, log, guard)
        log.note(belief_steps=int(guard.tally["belief_steps"]), infeasible_steps=int(guard.tally["infeasible_steps"]))
        return policy


class Guard(Supervisor):
    """Applies what the filter returns. The cost is the distance from the action that SAC proposed."""

    def __init__(self, filter: Filter, belief: Model, penalty: float) -> None:
        super().__init__(belief_steps=0, infeasible_steps=0, exploring_intervention_rate=0, exploring_correction=0)
        self.filter, self.belief, self.penalty, self.new_episode = filter, belief, penalty, True

    @property
    def price(self) -> float:
        return self.penalty

    @property
    def resumable(self) -> bool:
        """A filter's memory cannot be saved, but it has none after a reset."""
        return self.new_episode

    def step(self, environments: Environments, u: Array) -> tuple[Transitions, Array]:
        task, tally, calls = environments.training.task, self.tally, self.belief.calls
        step = environments.step(u)
        correction, weight = task.distance(u, step.u), min(1, len(u) / MEMORY)
        tally["belief_steps"] += self.belief.calls - calls
        tally["infeasible_steps"] += int(np.sum(step.status == Status.INFEASIBLE))
        for name, values in (("exploring_intervention_rate", correction > 0), ("exploring_correction", correction)):
            tally[name] += weight * (float(values.mean()) - tally[name])
        self.new_episode = environments.loop.filter_is_fresh
        return step, correction
