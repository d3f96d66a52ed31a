"""All the randomness of an episode as one row of standard normal numbers, its latents."""

from dataclasses import dataclass

import numpy as np

from shieldbench import Array, Rng


@dataclass(frozen=True)
class Layout:
    """A row holds the latents that last for the episode, and then those of each step."""

    lasting: int
    """For the start, the plant's and the sensor's draws, and the first measurement."""
    steps: int
    channels: int
    """Latents per step: for the noise of plant and sensor, and for a random policy or filter."""

    @property
    def size(self) -> int:
        return self.lasting + self.steps * self.channels

    def split(self, latents: Array) -> tuple[Array, Array]:
        """Views of (n, size) as (n, lasting) and (n, steps, channels)."""
        return latents[:, : self.lasting], latents[:, self.lasting :].reshape(len(latents), self.steps, self.channels)

    def join(self, lasting: Array, stepwise: Array) -> Array:
        """The inverse of `split`."""
        return np.hstack([lasting, stepwise.reshape(len(lasting), self.steps * self.channels)])

    def sample(self, rng: Rng, n: int) -> Array:
        """The latents of n ordinary episodes, (n, size)."""
        return rng.standard_normal((n, self.size), np.float32)

    def until(self, latents: Array, last: Array) -> Array:
        """The latents, (n, size), with zeros for the steps after each row's `last`, (n,)."""
        kept = self.lasting + (last + 1) * self.channels
        return np.asarray(latents * (np.arange(self.size) < kept[:, None]))

    def reversed(self, latents: Array, last: Array) -> Array:
        """The latents, (n, size), with each row's steps running back from its `last`, (n,), and then zeros."""
        lasting, stepwise = self.split(latents)
        steps = last[:, None] - np.arange(self.steps)
        return self.join(lasting, stepwise[np.arange(len(last))[:, None], steps] * (steps >= 0)[..., None])
