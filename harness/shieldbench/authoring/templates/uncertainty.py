from dataclasses import dataclass

from pydantic import NonNegativeFloat

import shieldbench as sb


@dataclass
class MyPluginModel(sb.Model):
    """The task's own step, plus wind and gusts of these standard deviations."""

    task: sb.Task
    wind: float
    gust: float

    def draw(self, rng: sb.Rng, n: int) -> sb.Array:
        """What stays fixed for an episode, a row each."""
        return rng.normal(0, self.wind, (n, self.task.states.size))

    def noise(self, rng: sb.Rng, n: int) -> sb.Array:
        """What is drawn anew at every step."""
        return rng.normal(0, self.gust, (n, self.task.states.size))

    def transition(self, x: sb.Array, u: sb.Array, draw: sb.Array | None, noise: sb.Array | None) -> sb.Array:
        """A pure function of its arguments; None stands for the mean."""
        wind = 0 if draw is None else draw
        gust = 0 if noise is None else noise
        x_next: sb.Array = self.task.step(x, u, self.task.physics) + wind + gust
        return x_next


class MyPlugin(sb.Uncertainty, name="my-plugin"):
    """Shifts every next state by a steady wind and by gusts."""

    wind: NonNegativeFloat = 0.001
    gust: NonNegativeFloat = 0.002

    def build(self, task: sb.Task) -> sb.Model:
        return MyPluginModel(task, self.wind, self.gust)
