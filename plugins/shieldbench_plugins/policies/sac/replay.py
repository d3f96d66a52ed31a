"""A seeded replay buffer in one flat array."""

import numpy as np

from shieldbench import Array, Rng
from shieldbench_plugins.policies.sac.gradients import Batch


class ReplayBuffer:
    """Sampled rewards are net of the costs at the present `price`, so old transitions never go stale.

    Args:
        capacity: How many of the latest transitions it keeps.
        observation_size: The length of an observation.
        action_size: The length of an action.
    """

    def __init__(self, capacity: int, observation_size: int, action_size: int) -> None:
        self.rows = np.empty((capacity, 2 + 2 * observation_size + action_size), np.float32)
        """Reward, discount, observation, next observation and action."""
        self.costs = np.empty(capacity, np.float32)
        self.observation_size = observation_size
        self.added = 0
        self.price = 0.0

    def add(
        self,
        observation: Array,
        action: Array,
        reward: Array,
        discount: Array,
        next_observation: Array,
        cost: Array | float = 0.0,
    ) -> None:
        """Keep n transitions, given as in `Batch`, and the supervisor's cost of each, (n,)."""
        slots = (self.added + np.arange(len(reward))) % len(self.rows)
        self.rows[slots] = np.column_stack([reward, discount, observation, next_observation, action])
        self.costs[slots] = cost
        self.added += len(reward)

    def sample(self, rng: Rng, n: int) -> Batch:
        """n transitions, drawn uniformly with replacement."""
        slots = rng.integers(min(self.added, len(self.rows)), size=n)
        rows = self.rows.take(slots, axis=0)
        if self.price:
            rows[:, 0] -= self.price * self.costs[slots]
        next_at = 2 + self.observation_size
        action_at = next_at + self.observation_size
        return Batch(
            observation=rows[:, 2:next_at],
            action=rows[:, action_at:],
            reward=rows[:, 0],
            discount=rows[:, 1],
            next_observation=rows[:, next_at:action_at],
        )

    def snapshot(self) -> tuple[Array, Array, int]:
        """For a checkpoint."""
        return self.rows[: self.added], self.costs[: self.added], self.added

    def restore(self, saved: tuple[Array, Array, int]) -> None:
        """Go on from a `snapshot`."""
        rows, costs, self.added = saved
        self.rows[: len(rows)] = rows
        self.costs[: len(costs)] = costs
