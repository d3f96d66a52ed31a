"""The weighted episodes that patterns are learned from."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shieldbench import Array, Rng
from shieldbench_plugins.evaluation.rare.patterns import Powers

MOST_EXAMPLES = 500
MOST_LATENTS = 1_500_000
LEAST_COUNT = 0.3
NOVEL_BONUS = 3.0


@dataclass(frozen=True)
class Examples(Powers):
    """n episodes that failed, or came near it, at their `last` step. Their later latents are zero."""

    log_weights: Array
    """Of the true density to the one that they were drawn from, (n,)."""

    def __len__(self) -> int:
        return len(self.last)

    def __add__(self, other: Examples) -> Examples:
        return Examples(
            self.layout,
            np.vstack([self.latents, other.latents]),
            np.concatenate([self.last, other.last]),
            np.concatenate([self.log_weights, other.log_weights]),
        )

    @property
    def effective(self) -> float:
        """How many examples of equal weight would tell as much."""
        weights = np.exp(self.log_weights - self.log_weights.max())
        return float(weights.sum() ** 2 / np.square(weights).sum())

    def thinned(self, rng: Rng, is_novel: Array | bool = False) -> Examples:
        """Few enough to fit quickly. Each stays with a probability that grows with its weight, which is divided by it.

        Args:
            rng: For the choice.
            is_novel: Which ones are likelier to stay, since they may show a new way to fail, (n,).
        """
        most = int(np.clip(MOST_LATENTS // self.layout.size, 30, MOST_EXAMPLES))
        if len(self) <= most:
            return self
        log_chances = np.log(self.weights + (0.5 + NOVEL_BONUS * is_novel) / len(self), dtype=float)
        priorities = log_chances + rng.standard_exponential(len(self))
        order = np.argsort(-priorities)
        kept = order[:most]
        log_stayed = np.minimum(log_chances[kept] - priorities[order[most]], 0)
        return Examples(self.layout, self.latents[kept], self.last[kept], self.log_weights[kept] - log_stayed)

    @cached_property
    def weights(self) -> Array:
        """They add up to 1. The largest are cut down until a few episodes no longer decide the fit."""
        wanted = min(len(self) / 3, 2.5 * np.sqrt(len(self)))
        for ceiling in np.sort(self.log_weights)[::-1]:
            weights = np.exp(np.clip(self.log_weights - ceiling, -20, 0))
            if weights.sum() ** 2 >= wanted * np.square(weights).sum():
                break
        return np.asarray(weights / weights.sum(), np.float32)

    @cached_property
    def counts(self) -> Array:
        """How often each counts as evidence that a way to fail exists, (n,).

        One of little weight counts too: the first examples of a new way lie far from its likeliest form.
        """
        return np.asarray(np.maximum(self.weights / np.square(self.weights).sum(), LEAST_COUNT), float)
