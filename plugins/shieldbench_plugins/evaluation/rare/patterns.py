"""The learned proposal: a few ways to fail, each of which may happen at any step."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy

from shieldbench import Array, Rng
from shieldbench_plugins.evaluation.rare.layout import Layout
from shieldbench_plugins.evaluation.rare.proposals import log_sum

NARROW = 0.95


@dataclass(frozen=True)
class Patterns:
    """A mixture of independent normal latents, over k patterns and the step at which the pattern ends.

    A pattern's steps run backwards from that end. Later steps are standard normal.
    """

    layout: Layout
    means: Array
    """(k, size)"""
    variances: Array
    """(k, size)"""
    shares: Array
    """The probability of each pattern and end, (k, steps)."""

    def __len__(self) -> int:
        return len(self.shares)

    def mixed(self, other: Patterns, share: float) -> Patterns:
        """The patterns of both, where the other's get this share."""
        return Patterns(
            self.layout,
            np.vstack([self.means, other.means]),
            np.vstack([self.variances, other.variances]),
            np.vstack([(1 - share) * self.shares, share * other.shares]),
        )

    def hedged(self, factor: float) -> Patterns:
        """For noise that is smaller by this factor. A push must grow by all of it, unless the noise is bounded."""
        return self._stronger(factor).mixed(self._stronger(factor**0.4), 0.4)

    def or_never_narrow(self) -> Patterns:
        """Adds a version with no variance under 1, which keeps the weights of large latents small."""
        narrow = self.variances.min(axis=1) < NARROW
        if not narrow.any():
            return self
        shares = self.shares / (1 + narrow[:, None])
        return Patterns(
            self.layout,
            np.vstack([self.means, self.means[narrow]]),
            np.vstack([self.variances, np.maximum(self.variances[narrow], 1)]),
            np.vstack([shares, shares[narrow]]),
        )

    def _stronger(self, factor: float) -> Patterns:
        excess = np.maximum(self.variances - 1, 0)
        return replace(self, means=factor * self.means, variances=self.variances + (factor**2 - 1) * excess)

    def sample(self, rng: Rng, n: int) -> Array:
        chosen = rng.choice(self.shares.size, n, p=self.shares.ravel())
        pattern, end = np.divmod(chosen, self.layout.steps)
        means = self.layout.reversed(self.means.astype(np.float32)[pattern], end)
        deviations = 1 + self.layout.reversed((np.sqrt(self.variances) - 1).astype(np.float32)[pattern], end)
        return np.asarray(means + deviations * self.layout.sample(rng, n))

    def log_ratio(self, latents: Array, last: Array) -> Array:
        return log_sum(self.log_terms(Powers(self.layout, latents, last)).reshape(len(latents), self.shares.size))

    def log_terms(self, powers: Powers) -> Array:
        """The terms of `log_ratio` for each pattern and end, (n, k, steps).

        The log-ratio of one latent is a quadratic in it, so the sum over the steps is a convolution.
        """
        constant = -(np.square(self.means) / self.variances + np.log(self.variances)) / 2
        linear = self.means / self.variances
        quadratic = (1 - 1 / self.variances) / 2
        lasting, stepwise = zip(*map(self.layout.split, (linear, quadratic, constant)), strict=True)
        of_lasting = powers.lasting @ np.hstack(lasting[:2]).T + lasting[2].sum(axis=1)
        kernels = spectra(np.dstack([*stepwise[:2], stepwise[2].sum(axis=2)]))
        products = (powers.spectra @ kernels.mT).transpose(1, 2, 0)
        terms = scipy.fft.irfft(products, padded(self.layout.steps))[..., : self.layout.steps]
        return np.asarray(terms + of_lasting.astype(np.float32)[..., None] + np.log(self.shares, dtype=np.float32))


@dataclass(frozen=True)
class Powers:
    """What a normal density needs of n episodes' latents, (n, size), up to their last steps, (n,)."""

    layout: Layout
    latents: Array
    last: Array

    @cached_property
    def lasting(self) -> Array:
        """The lasting latents and then their squares, (n, 2 lasting)."""
        lasting, _ = self.layout.split(self.latents)
        return np.hstack([lasting, np.square(lasting)])

    @property
    def reached(self) -> Array:
        """Which steps come by the last one, (n, steps)."""
        return np.asarray(np.arange(self.layout.steps) <= self.last[:, None])

    @cached_property
    def spectra(self) -> Array:
        """Of the channels, their squares, and the mask of the steps up to `last`, (frequencies, n, 2 channels + 1)."""
        _, stepwise = self.layout.split(self.latents)
        return spectra(np.dstack([stepwise, np.square(stepwise), self.reached]))


def padded(steps: int) -> int:
    """A length at which the convolution of two episodes does not wrap round."""
    return int(scipy.fft.next_fast_len(2 * steps, real=True))


def spectra(stepwise: Array) -> Array:
    """From (n, steps, any) to (frequencies, n, any)."""
    transformed = scipy.fft.rfft(stepwise.astype(np.float32), padded(stepwise.shape[1]), axis=1)
    return np.ascontiguousarray(transformed.swapaxes(0, 1))
