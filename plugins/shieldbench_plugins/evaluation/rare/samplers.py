"""Any sampler of a task, a plant or a sensor, as a function of a row of latents."""

from collections.abc import Callable

import numpy as np

from shieldbench import Array, Rng
from shieldbench_plugins.evaluation.rare.generator import Cursor, LatentGenerator

Sampler = Callable[[Rng, int], Array]
Bits = Callable[[int], np.random.BitGenerator]
"""For a row, the source of the numbers that no latent stands for."""

MOST_LATENTS = 1024
TRIAL_ROWS = 37
TRIAL_SCALES = (1.0, 3.0)
"""A sampler may draw more numbers after an unusual one."""
SMALLEST_BATCH = 8
"""In a smaller one, a request for some of the rows could too easily pass for a request for all."""


class LatentSampler:
    """Row i of the result is `sampler(generator, 1)`, where the generator is fed with row i of the latents.

    That has the sampler's own distribution, whatever it does. Many rows are drawn in one call only if a trial shows
    that this gives the same result.
    """

    def __init__(self, sampler: Sampler) -> None:
        self.sampler = sampler
        self._cursor = Cursor(np.empty((1, 0)))
        self._generator = LatentGenerator(self._cursor, np.random.PCG64(0))
        rng = np.random.default_rng(0)
        trials = [scale * rng.standard_normal((TRIAL_ROWS, MOST_LATENTS)) for scale in TRIAL_SCALES]
        self.width = 0
        """Latents per row."""
        singly = []
        for row in np.vstack(trials):
            singly.append(self._one(row, rng.bit_generator))
            self.width = max(self.width, self._cursor.used)
        together = self._together(trials[0])
        expected = np.concatenate(singly[:TRIAL_ROWS])
        self.batched = together is not None and np.allclose(together, expected, rtol=1e-9, atol=0, equal_nan=True)

    def __call__(self, latents: Array, bits: Bits, first: int = 0) -> Array:
        """The samples, (n, ...), for latents of shape (n, width). `bits` knows the first row as `first`."""
        n = len(latents)
        if not self.batched or n < SMALLEST_BATCH:
            return np.concatenate([self._one(row, bits(index)) for index, row in enumerate(latents, first)])
        together = self._together(latents)
        if together is not None:
            return together
        half = n // 2
        return np.concatenate([self(latents[:half], bits, first), self(latents[half:], bits, first + half)])

    def _one(self, latents: Array, bits: np.random.BitGenerator) -> Array:
        self._cursor.load(latents[None])
        return np.asarray(self.sampler(LatentGenerator(self._cursor, bits), 1))

    def _together(self, latents: Array) -> Array | None:
        """None if the sampler drew a number that is not the latent of a row."""
        self._cursor.load(latents)
        before = self._generator.bit_generator.state
        samples = np.asarray(self.sampler(self._generator, len(latents)))
        return samples if self._generator.bit_generator.state == before else None
