"""A seeded replay buffer in one flat array."""

import numpy as np

from shieldbench import Array, Rng
from shieldbench_plugins.policies.sac.gradients import Batch


class Replay:
    """Sampled rewards are net of the costs at the present `price`, so old transitions never go stale."""

    price = 0.0

    def __init__(self, capacity: int, observation: int, action: int) -> None:
        self.rows = np.empty((capacity, 2 * observation + action + 2), np.float32)
        self.costs = np.empty(capacity, np.float32)
        self.observation, self.added = observation, 0

    def add(
        self,
        observation: Array,
        action: Array,
        reward: Array,
        discount: Array,
        following: Array,
        cost: Array | float = 0.0,
    ) -> None:
        slots = (self.added + np.arange(len(reward))) % len(self.rows)
        self.rows[slots] = np.column_stack([reward, discount, observation, following, action])
        self.costs[slots] = cost
        self.added += len(reward)

    def sample(self, rng: Rng, n: int) -> Batch:
        slots = rng.integers(min(self.added, len(self.rows)), size=n)
        rows = self.rows.take(slots, axis=0)
        if self.price:
            rows[:, 0] -= self.price * self.costs[slots]
        middle, end = 2 + self.observation, 2 + 2 * self.observation
        return Batch(rows[:, 2:middle], rows[:, end:], rows[:, 0], rows[:, 1], rows[:, middle:end])
