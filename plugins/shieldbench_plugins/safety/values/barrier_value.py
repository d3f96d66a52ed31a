"""A barrier as the value of the paper's filters."""

from dataclasses import dataclass

import numpy as np
from pydantic import Field, NonNegativeFloat

from shieldbench import Array, Barrier, Learner, Value, stored_as
from shieldbench_plugins.safety.barriers.polytope import InvariantPolytope
from shieldbench_plugins.safety.reachability.products import GridBarrier, Safest


@stored_as("value.of_barrier")
@dataclass(frozen=True)
class Danger(Value):
    barrier: Barrier

    def __call__(self, x: Array) -> Array:
        return -self.barrier(x)


class BarrierValue(Learner, name="barrier_value"):
    """Minus a reachability value or an invariant polytope, with the policy that keeps its set as the backup."""

    barrier: str = "reach"
    slack: NonNegativeFloat = Field(0.05, description="absorbs the barrier's error; in its units")

    def build(self, barrier: GridBarrier | InvariantPolytope) -> Value:
        if isinstance(barrier, InvariantPolytope):
            lipschitz = float(np.linalg.norm(barrier.normals, axis=0).max())
            return Danger(barrier, backup=barrier.policy, threshold=0.0, slack=self.slack, lipschitz=lipschitz)
        grid, values = barrier.grid, barrier.values
        near = np.abs(values) <= max(self.slack, np.quantile(np.abs(values), 0.05))
        slopes = np.reshape(np.gradient(values.reshape(grid.shape), *grid.spacing), (-1, len(values)))
        steepness = float(np.linalg.norm(slopes[:, near], axis=0).max())
        return Danger(barrier, backup=Safest(barrier), threshold=0.0, slack=self.slack, steepness=steepness)
