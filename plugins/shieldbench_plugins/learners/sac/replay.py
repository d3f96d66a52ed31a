"""A seeded replay buffer in one flat array."""

import numpy as np

from shieldbench import Array, Rng
from shieldbench_plugins.learners.sac.gradients import Batch


class Replay:
    def __init__(self, capacity: int, observation: int, action: int) -> None:
        self.rows = np.empty((capacity, 2 * observation + action + 2), np.float32)
        self.observation, self.added = observation, 0

    def add(self, observation: Array, action: Array, reward: Array, discount: Array, following: Array) -> None:
        slots = (self.added + np.arange(len(reward))) % len(self.rows)
        self.rows[slots] = np.column_stack([reward, discount, observation, following, action])
        self.added += len(reward)

    def sample(self, rng: Rng, n: int) -> Batch:
        rows = self.rows.take(rng.integers(min(self.added, len(self.rows)), size=n), axis=0)
        middle, end = 2 + self.observation, 2 + 2 * self.observation
        return Batch(rows[:, 2:middle], rows[:, end:], rows[:, 0], rows[:, 1], rows[:, middle:end])
