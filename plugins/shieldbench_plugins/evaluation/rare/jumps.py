"""The learned proposal for failures that take several unusual steps, whenever each of them comes."""

from dataclasses import dataclass, replace

import numpy as np

from shieldbench import Array, Rng
from shieldbench_plugins.evaluation.rare.denoising import shrunk
from shieldbench_plugins.evaluation.rare.examples import Examples
from shieldbench_plugins.evaluation.rare.layout import Layout

FIRST_HEIGHT = 3.0
ITERATIONS = 5
LARGEST_HEIGHT = 8.0
LARGEST_RATE = 0.45


@dataclass(frozen=True)
class Jumps:
    """At every step, independently, each channel's latent may be shifted by one of two heights."""

    layout: Layout
    lasting: Array
    """The shift of the lasting latents, (lasting,)."""
    rates: Array
    """The probability of each of the two shifts, (2, channels)."""
    heights: Array
    """(2, channels)"""

    @classmethod
    def first_guess(cls, layout: Layout) -> Jumps:
        """About two jumps in an episode, up or down."""
        signs = np.outer([1, -1], np.ones(layout.channels))
        rate = 1 / (layout.steps * layout.channels + 3)
        return cls(layout, np.zeros(layout.lasting), np.full(signs.shape, rate), FIRST_HEIGHT * signs)

    def stronger(self, factor: float) -> Jumps:
        return replace(self, lasting=factor * self.lasting, heights=factor * self.heights)

    def sample(self, rng: Rng, n: int) -> Array:
        lasting, stepwise = self.layout.split(self.layout.sample(rng, n))
        chance = rng.random(stepwise.shape)
        shift = self.heights[0] * (chance < self.rates[0]) + self.heights[1] * (1 - chance <= self.rates[1])
        return self.layout.join(lasting + self.lasting, stepwise + shift).astype(np.float32)

    def log_ratio(self, latents: Array, last: Array) -> Array:
        lasting, stepwise = self.layout.split(latents)
        _, ratios = self._ratios(stepwise)
        of_steps = (np.log(ratios).sum(axis=2) * self._seen(last)).sum(axis=1)
        return np.asarray(of_steps + lasting @ self.lasting - self.lasting @ self.lasting / 2)

    def fitted(self, examples: Examples) -> Jumps:
        """By expectation and maximisation, from these values or from the first guess, whichever ends better."""
        fits = [self, Jumps.first_guess(self.layout)]
        for _ in range(ITERATIONS):
            fits = [fit._improved(examples) for fit in fits]
        return max(fits, key=lambda fit: float(examples.weights @ fit.log_ratio(examples.latents, examples.last)))

    def _improved(self, examples: Examples) -> Jumps:
        lasting, stepwise = self.layout.split(examples.latents)
        terms, ratios = self._ratios(stepwise)
        step_weights = examples.weights[:, None] * self._seen(examples.last)
        credit = terms * (step_weights[..., None] / ratios)
        counts = credit.sum(axis=(1, 2)) + 1e-30
        rates = np.minimum(counts / step_weights.sum(), LARGEST_RATE)
        heights = np.clip((credit * stepwise).sum(axis=(1, 2)) / counts, -LARGEST_HEIGHT, LARGEST_HEIGHT)
        shift = shrunk(examples.weights @ lasting, 2 * float(np.linalg.norm(examples.weights)))
        return Jumps(self.layout, shift, rates, heights)

    def _ratios(self, stepwise: Array) -> tuple[Array, Array]:
        """Each jump's term in the density ratio of every latent, (2, n, steps, channels), and that ratio."""
        heights = self.heights[:, None, None]
        terms = self.rates[:, None, None] * np.exp(heights * stepwise - np.square(heights) / 2)
        return terms, terms.sum(axis=0) + (1 - self.rates.sum(axis=0))

    def _seen(self, last: Array) -> Array:
        return np.asarray(np.arange(self.layout.steps) <= last[:, None])
