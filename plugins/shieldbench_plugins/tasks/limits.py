"""Bounds on a measured number, as a margin."""

from typing import Self

import numpy as np
from pydantic import Field, PositiveFloat, model_validator

from shieldbench import Array, Parameters


class Bounds(Parameters):
    """The range that a number must stay within."""

    min: float | None = None
    max: float | None = None
    scale: PositiveFloat = Field(1.0, description="divides the margin, to compare constraints in different units")

    def needs_a_bound(self) -> bool:
        """If not, both may be missing."""
        return True

    @model_validator(mode="after")
    def _bounded(self) -> Self:
        if self.min is None and self.max is None and self.needs_a_bound():
            raise ValueError("needs min, max or both")
        if self.min is not None and self.max is not None and self.min >= self.max:
            raise ValueError(f"min ({self.min}) must be below max ({self.max})")
        return self

    def margin(self, value: Array) -> Array:
        """The scaled distance of each value to the nearer bound, negative outside; of the same shape."""
        distance = np.inf if self.max is None else self.max - value
        if self.min is not None:
            distance = np.minimum(value - self.min, distance)
        return np.asarray(distance if self.scale == 1 else distance / self.scale)
