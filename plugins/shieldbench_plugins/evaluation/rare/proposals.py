"""Distributions of latents under which failures are common, each with its density.

A density is given as the log of its ratio to the standard normal one, over the steps up to each episode's `last`.
Later steps cannot undo a failure, so they are integrated out. Latents must be zero there: see `Layout.until`.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from shieldbench import Array, Rng
from shieldbench_plugins.evaluation.rare.layout import Layout

NUMBERS_AT_ONCE = 500_000


class Proposal(Protocol):
    def sample(self, rng: Rng, n: int) -> Array:
        """Latents, (n, size)."""

    def log_ratio(self, latents: Array, last: Array) -> Array:
        """From latents, (n, size), and their last steps, (n,), to (n,)."""


def log_sum(logs: Array, axis: int = -1) -> Array:
    """The log of the sum of exponentials, several times faster than SciPy's."""
    top = logs.max(axis=axis, keepdims=True)
    return np.asarray(np.log(np.exp(np.maximum(logs - top, -60)).sum(axis=axis)) + top.squeeze(axis))


@dataclass(frozen=True)
class Mixture:
    layout: Layout
    parts: list[tuple[float, Proposal]]
    """Each with its share; these add up to 1."""

    def sample(self, rng: Rng, n: int) -> Array:
        counts = rng.multinomial(n, [share for share, _ in self.parts]).tolist()
        return np.vstack([part.sample(rng, count) for count, (_, part) in zip(counts, self.parts, strict=True)])

    def log_ratio(self, latents: Array, last: Array) -> Array:
        ratios = np.empty(len(latents))
        at_once = max(1, NUMBERS_AT_ONCE // max(self.layout.size, 16 * self.layout.steps))
        for first in range(0, len(latents), at_once):
            rows = slice(first, first + at_once)
            logs = [np.log(share) + part.log_ratio(latents[rows], last[rows]) for share, part in self.parts]
            ratios[rows] = log_sum(np.array(logs, float), axis=0)
        return ratios


@dataclass(frozen=True)
class Widened:
    """Multiplies the lasting latents by one factor, and those of the steps by another."""

    layout: Layout
    lasting: float = 1.0
    stepwise: float = 1.0

    def sample(self, rng: Rng, n: int) -> Array:
        lasting, stepwise = self.layout.split(self.layout.sample(rng, n))
        return self.layout.join(self.lasting * lasting, self.stepwise * stepwise)

    def log_ratio(self, latents: Array, last: Array) -> Array:
        lasting, stepwise = self.layout.split(latents)
        of_lasting = log_widening(np.square(lasting).sum(axis=1), self.layout.lasting, self.lasting)
        of_steps = log_widening(np.square(stepwise).sum(axis=(1, 2)), (last + 1) * self.layout.channels, self.stepwise)
        return np.asarray(of_lasting + of_steps)


def log_widening(squares: Array, count: Array | int, scale: Array | float) -> Array:
    """Of N(0, scale^2) to N(0, 1), for `count` numbers whose squares add up to `squares`."""
    return np.asarray(squares / 2 * (1 - 1 / np.square(scale)) - count * np.log(scale))
