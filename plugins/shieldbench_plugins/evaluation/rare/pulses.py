"""A proposal that knows nothing of the problem, and so reaches the ways to fail that have been overlooked."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shieldbench import Array, Rng
from shieldbench_plugins.evaluation.rare.layout import Layout
from shieldbench_plugins.evaluation.rare.proposals import log_sum

HEIGHT = 5.5
"""The mean norm of a pulse. A normal number exceeds it with probability 2e-8."""
HEIGHT_DEVIATION = 1.7


@dataclass(frozen=True)
class Pulses:
    """Adds a pulse of either sign to one lasting latent, or to one channel for 1, 3, 9, ... or all steps."""

    layout: Layout
    scale: float = 1.0
    """The pulses are this many times lower."""

    @property
    def lengths(self) -> list[int]:
        steps = self.layout.steps
        return [3**power for power in range(steps.bit_length()) if 2 * 3**power <= steps] + [steps]

    @cached_property
    def windows(self) -> tuple[Array, Array]:
        """The first step of each, and the step after its last."""
        spans = [
            (begin, begin + length)
            for length in self.lengths
            for begin in sorted({0, *range(self.layout.steps - length, -1, -max(1, length // 3))})
        ]
        begins, ends = np.array(spans).T
        return begins, ends

    @cached_property
    def shares(self) -> Array:
        """Of each lasting latent, and then of each window and channel. Every length gets as much as the former."""
        begins, ends = self.windows
        of_same_length = np.bincount(ends - begins)[ends - begins]
        lasting = np.ones(self.layout.lasting) / max(1, self.layout.lasting)
        stepwise = np.repeat(1 / of_same_length, self.layout.channels) / max(1, self.layout.channels)
        shares = np.concatenate([lasting, stepwise])
        return np.asarray(shares / shares.sum())

    def kinds(self) -> list[Array]:
        """Indices into `shares`, in groups of pulses that differ only in when they come."""
        begins, ends = self.windows
        lasting = [np.array([index]) for index in range(self.layout.lasting)]
        firsts = [self.layout.lasting + self.layout.channels * np.flatnonzero(ends - begins == n) for n in self.lengths]
        return lasting + [first + channel for first in firsts for channel in range(self.layout.channels)]

    def shapes(self, indices: Array) -> Array:
        """The pulses with these indices into `shares`, as latents of norm 1, (n, size)."""
        shapes = np.zeros((len(indices), self.layout.size), np.float32)
        lasting, stepwise = self.layout.split(shapes)
        begins, ends = self.windows
        for row, index in enumerate(indices.tolist()):
            if index < self.layout.lasting:
                lasting[row, index] = 1
            else:
                window, channel = divmod(index - self.layout.lasting, self.layout.channels)
                stepwise[row, begins[window] : ends[window], channel] = (ends[window] - begins[window]) ** -0.5
        return shapes

    def random_shapes(self, rng: Rng, n: int) -> Array:
        """Pulses of norm 1 and either sign, (n, size)."""
        signs = rng.choice(np.array([-1, 1], np.float32), (n, 1))
        return np.asarray(signs * self.shapes(rng.choice(len(self.shares), n, p=self.shares)))

    def heights(self, latents: Array) -> Array:
        """The projections of latents, (n, size), on every pulse, (n, pulses)."""
        lasting, stepwise = self.layout.split(latents)
        begins, ends = self.windows
        running = np.cumulative_sum(stepwise, axis=1, include_initial=True)
        sums = (running[:, ends] - running[:, begins]) / np.sqrt(ends - begins, dtype=np.float32)[:, None]
        return np.hstack([lasting, sums.reshape(len(latents), len(self.shares) - self.layout.lasting)])

    def sample(self, rng: Rng, n: int) -> Array:
        heights = rng.normal(HEIGHT / self.scale, HEIGHT_DEVIATION / self.scale, (n, 1)).astype(np.float32)
        return np.asarray(self.layout.sample(rng, n) + heights * self.random_shapes(rng, n))

    def log_ratio(self, latents: Array, last: Array) -> Array:
        mean = float(HEIGHT / self.scale)
        variance = float(HEIGHT_DEVIATION / self.scale) ** 2
        seen = self._seen(last)
        heights = np.abs(self.heights(latents))
        inflation = 1 + variance * seen
        of_same_sign = (heights * (variance * heights + 2 * mean) - mean**2 * seen) / (2 * inflation)
        with_other_sign = (1 + np.exp(-2 * mean * heights / inflation)) / (2 * np.sqrt(inflation))
        return log_sum(of_same_sign + np.log(with_other_sign * self.shares.astype(np.float32)))

    def _seen(self, last: Array) -> Array:
        """The share of each pulse that comes by the last step, (n, pulses)."""
        begins, ends = self.windows
        elapsed = np.clip((last[:, None] + 1 - begins) / (ends - begins), 0, 1).astype(np.float32)
        lasting = np.ones((len(last), self.layout.lasting), np.float32)
        return np.hstack([lasting, elapsed.repeat(self.layout.channels, axis=1)])
