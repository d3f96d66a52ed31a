import numpy as np
from pydantic import PositiveFloat

import shieldbench as sb


class MyPlugin(sb.Task, name="my-plugin"):
    """A cart that earns its speed, under a speed limit. States are rows of (position, speed)."""

    speed_limit: PositiveFloat = 1.0
    period: PositiveFloat = 0.05

    @property
    def states(self) -> sb.Box:
        """The region of interest, for sampling and figures; not a constraint."""
        return sb.Box.within([10, 2 * self.speed_limit])

    @property
    def actions(self) -> sb.Box:
        return sb.Box.within([1])

    @property
    def constraints(self) -> tuple[str, ...]:
        return ("speed",)

    @property
    def physics(self) -> sb.Physics:
        """What an uncertainty model may vary."""
        return {"body_mass": 1.0}

    def start(self, rng: sb.Rng, n: int) -> sb.Array:
        return rng.uniform(-0.1, 0.1, (n, 2))

    def step(self, x: sb.Array, u: sb.Array, physics: sb.Physics) -> sb.Array:
        acceleration = u[:, 0] / physics["body_mass"]  # one mass, or one per row
        return np.asarray(x + self.period * np.column_stack([x[:, 1], acceleration]))

    def reward(self, x: sb.Array, u: sb.Array, x_next: sb.Array) -> sb.Array:
        return x_next[:, 1]

    def margins(self, x: sb.Array) -> sb.Array:
        """A column per constraint; negative is a violation."""
        return np.asarray(self.speed_limit - np.abs(x[:, 1:]))

    def observe(self, x: sb.Array) -> sb.Array:
        """What learners see: the position does not matter."""
        return x[:, 1:]
