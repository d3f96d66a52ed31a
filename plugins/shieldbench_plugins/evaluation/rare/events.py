"""Sets of one latent, such as those that make a coin land heads, and how to tell them from failed episodes."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import scipy

from shieldbench import Array, Rng

THRESHOLDS = np.linspace(-7, 7, 701)


@dataclass(frozen=True)
class Event:
    """Occurs where sign * latent > threshold."""

    sign: int
    threshold: float
    is_symmetric: bool = False
    """Whether it is a test of the latent's size, as `folded` gives it."""

    @property
    def chance(self) -> float:
        """For a standard normal latent."""
        return float(scipy.special.ndtr(-self.threshold))

    def rarer(self, factor: float) -> Self:
        """About the same event, once the noise is smaller by this factor."""
        return replace(self, threshold=float(np.clip(factor * self.threshold, THRESHOLDS[0], THRESHOLDS[-1])))

    def occurs(self, latents: Array) -> Array:
        return np.asarray(self.sign * (folded(latents) if self.is_symmetric else latents) > self.threshold)

    def sample(self, rng: Rng, n: int) -> Array:
        """Standard normal latents, given that it occurs, (n,)."""
        latents = -self.sign * scipy.special.ndtri(self.chance * (1 - rng.random(n)))
        if not self.is_symmetric:
            return np.asarray(latents)
        return np.asarray(rng.choice([-1, 1], n) * scipy.special.ndtri(scipy.special.ndtr(-latents) / 2))


def folded(latents: Array) -> Array:
    """Grows with the size of a standard normal number, and is standard normal itself."""
    return np.asarray(-scipy.special.ndtri(2 * scipy.special.ndtr(-np.abs(latents, dtype=float))))


def least_ordinary(latents: Array, weights: Array) -> Event:
    """The event whose frequency at each step differs most from its chance, by relative entropy.

    Args:
        latents: Of one channel, (n, steps).
        weights: (n, steps)
    """
    one_sided, entropy = _best_threshold(latents, weights)
    symmetric, symmetric_entropy = _best_threshold(folded(latents), weights)
    return replace(symmetric, is_symmetric=True) if symmetric_entropy > entropy else one_sided


def _best_threshold(latents: Array, weights: Array) -> tuple[Event, float]:
    steps = latents.shape[1]
    bins = len(THRESHOLDS) + 1
    places = np.searchsorted(THRESHOLDS, latents) + bins * np.arange(steps)
    histogram = np.bincount(places.ravel(), weights.ravel(), bins * steps).reshape(steps, bins)
    below = histogram.cumsum(axis=1)[:, :-1]
    seen = histogram.sum(axis=1, keepdims=True) + 1e-30
    above = np.maximum(seen - below, 0)
    excess_above = scipy.special.rel_entr(above, seen * scipy.special.ndtr(-THRESHOLDS)).sum(axis=0)
    excess_below = scipy.special.rel_entr(below, seen * scipy.special.ndtr(THRESHOLDS)).sum(axis=0)
    entropies = excess_above + excess_below
    best = entropies.argmax()
    sign = 1 if excess_above[best] > excess_below[best] else -1
    return Event(sign, float(sign * THRESHOLDS[best])), float(entropies[best])
