"""A barrier as the value of the paper's filters."""

from dataclasses import dataclass

import numpy as np
from pydantic import Field, NonNegativeFloat

from shieldbench import Array, Barrier, Learner, Value, stored_as
from shieldbench_plugins.safety.barriers.polytope import InvariantPolytope
from shieldbench_plugins.safety.reachability.products import GridBarrier, OptimalSafePolicy


@stored_as("value.of_barrier")
@dataclass(frozen=True)
class NegatedBarrier(Value):
    """V = -h, so the value is at most zero exactly where the `barrier` calls a state safe."""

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
            return NegatedBarrier(barrier, backup=barrier.policy, threshold=0.0, slack=self.slack, lipschitz=lipschitz)
        backup = OptimalSafePolicy(barrier)
        steepness = self._steepness(barrier)
        return NegatedBarrier(barrier, backup=backup, threshold=0.0, slack=self.slack, steepness=steepness)

    def _steepness(self, barrier: GridBarrier) -> float:
        """The largest gradient among the nodes within the slack of zero, or else the nearest twentieth."""
        grid = barrier.grid
        distances = np.abs(barrier.values)
        near_zero = distances <= max(self.slack, np.quantile(distances, 0.05))
        gradients = np.gradient(barrier.values.reshape(grid.shape), *grid.spacing)
        by_node = np.reshape(gradients, (-1, len(distances)))
        return float(np.linalg.norm(by_node[:, near_zero], axis=0).max())
