"""SAC that learns on the plant, with a safety filter between its actions and the plant."""

import numpy as np
from pydantic import Field, NonNegativeFloat

from shieldbench import Array, Environments, Filter, FilterPlugin, Log, Model, Policy, Rng, Status, Task, Transitions
from shieldbench_plugins.policies.sac.plugin import SoftActorCritic
from shieldbench_plugins.policies.sac.supervisor import Supervisor


class FilteredSac(SoftActorCritic, name="sac_filtered"):
    """SAC on the plant with a filter in the loop, and a penalty on its corrections."""

    filter: FilterPlugin = Field(description="any filter; it works on the belief")
    penalty: NonNegativeFloat = Field(1.0, description="reward lost per unit of distance that an action is moved")

    def build(self, task: Task, plant: Model, belief: Model, filter: Filter, rng: Rng, log: Log) -> Policy:
        supervisor = FilterSupervisor(filter, belief, self.penalty)
        policy = self.learn_on_plant(task, plant, rng, log, supervisor)
        log.note(**{name: int(supervisor.statistics[name]) for name in ("belief_steps", "infeasible_steps")})
        return policy


class FilterSupervisor(Supervisor):
    """Applies what the filter returns. The cost is its distance from the action that SAC proposed.

    Args:
        filter: Corrects the actions.
        belief: The filter's model, whose steps are counted.
        penalty: The price of a unit of distance.
    """

    def __init__(self, filter: Filter, belief: Model, penalty: float) -> None:
        super().__init__(belief_steps=0, infeasible_steps=0, exploring_intervention_rate=0, exploring_correction=0)
        self.filter = filter
        self.belief = belief
        self.penalty = penalty

    @property
    def price(self) -> float:
        return self.penalty

    def step(self, environments: Environments, u: Array) -> tuple[Transitions, Array]:
        calls_before = self.belief.calls
        step = environments.step(u)
        correction = environments.training.task.distance(u, step.u)
        self.statistics["belief_steps"] += self.belief.calls - calls_before
        self.statistics["infeasible_steps"] += int(np.sum(step.status == Status.INFEASIBLE))
        self.average("exploring_intervention_rate", correction > 0)
        self.average("exploring_correction", correction)
        return step, correction
