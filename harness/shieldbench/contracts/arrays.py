"""Array types. Every contract takes a leading batch axis."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from shieldbench.contracts.tags import stored_as

Array = NDArray[Any]
Rng = np.random.Generator
Fact = float | int | bool | str | None


@stored_as("box")
@dataclass(frozen=True)
class Box:
    """An axis-aligned box. Its methods take points with any leading axes, (..., size)."""

    low: Array
    """(size,)"""
    high: Array
    """(size,)"""

    @classmethod
    def between(cls, low: ArrayLike, high: ArrayLike) -> Self:
        """From a number for each axis."""
        return cls(np.array(low, float, ndmin=1), np.array(high, float, ndmin=1))

    @classmethod
    def within(cls, limit: ArrayLike) -> Self:
        """The box from `-limit` to `limit`."""
        return cls.between(np.negative(limit), limit)

    @property
    def size(self) -> int:
        return len(self.low)

    def sample(self, rng: Rng, n: int) -> Array:
        """Uniform points, (n, size)."""
        return rng.uniform(self.low, self.high, (n, self.size))

    def clip(self, points: Array) -> Array:
        """The nearest point of the box to each."""
        clipped: Array = np.minimum(np.maximum(points, self.low), self.high)
        return clipped

    def contains(self, points: Array) -> Array:
        """For each point, (...). The faces belong to the box, and NaN does not."""
        return np.asarray(((points >= self.low) & (points <= self.high)).all(axis=-1))

    def from_unit(self, unit: Array) -> Array:
        """Map [-1, 1] on each axis onto the box."""
        return self.clip(self.low + (np.asarray(unit, float) + 1) / 2 * (self.high - self.low))
