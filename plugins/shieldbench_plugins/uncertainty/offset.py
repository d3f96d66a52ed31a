"""A constant error of the model."""

from dataclasses import dataclass

import numpy as np
from pydantic import Field

from shieldbench import Array, Model, Physics, Rng, Task, Uncertainty, stored_as
from shieldbench_plugins.uncertainty.additive import PerAxis, check_axes, on_axes
from shieldbench_plugins.uncertainty.parameters import Exact


@stored_as("model.offset")
@dataclass(frozen=True)
class OffsetModel(Model):
    """Its draw is the base model's, followed by one column per state axis if the offset varies.

    `mean` and `std` are (state,).
    """

    base: Model
    mean: Array
    std: Array
    task: Task | None = None
    """Says which states are valid; without one, all are."""

    def draw(self, rng: Rng, n: int) -> Array:
        draws = self.base.draw(rng, n)
        return np.hstack([draws, self.std * rng.standard_normal((n, len(self.std)))]) if self.std.any() else draws

    def noise(self, rng: Rng, n: int) -> Array:
        return self.base.noise(rng, n)

    def transition(self, x: Array, u: Array, draw: Array | None, noise: Array | None) -> Array:
        offset = self.mean
        if draw is not None and self.std.any():
            offset = self.mean + draw[:, -len(self.mean) :]
            draw = draw[:, : -len(self.mean)]
        x_next: Array = self.base.transition(x, u, draw, noise) + offset
        return x_next if self.task is None else self.task.nearest_state(x_next)

    @property
    def disturbance_bound(self) -> float | None:
        return self.base.disturbance_bound

    @property
    def mean_physics(self) -> Physics | None:
        return None if self.mean.any() else self.base.mean_physics

    @property
    def lipschitz(self) -> float | None:
        return self.base.lipschitz

    def gaussian_scale(self, *, noisy: bool = True) -> float | None:
        inner = self.base.gaussian_scale(noisy=noisy)
        return None if inner is None else float(np.hypot(inner, self.std.max()))


class Offset(Uncertainty, name="offset"):
    """Adds one Gaussian vector, drawn once per episode, to every next state: a steady wind."""

    mean: float | tuple[float, ...] = Field(0.0, description="one number, or one per state axis")
    std: PerAxis = 0.0
    base: Uncertainty = Exact()

    def check(self, task: Task) -> None:
        check_axes(task, mean=self.mean, std=self.std)

    def build(self, task: Task, base: Model) -> OffsetModel:
        return OffsetModel(base, on_axes(task, self.mean), on_axes(task, self.std), task)
