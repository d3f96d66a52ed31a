"""A NumPy generator whose every number is the quantile of a standard normal number that the caller chose."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy

from shieldbench import Array

Shape = tuple[int, ...]
Supply = Callable[[Shape], Array | None]
"""Gives standard normal numbers of a shape, each only once, or None if it has none for this request."""

RESOLUTION = 2.0**-53
"""Of NumPy's uniform numbers."""
LARGEST_RANGE = 2**30
"""An integer from a wider range is taken for a seed, whose order means nothing."""


class LatentGenerator(np.random.Generator):
    """Has the distributions of any generator if the supplied numbers, the latents, are independent standard normals.

    A method that is not written out here, and a request that the supply declines, draw from `bits` as usual.

    Args:
        supply: Gives the latents.
        bits: The source of all other numbers.
    """

    def __init__(self, supply: Supply, bits: np.random.BitGenerator) -> None:
        super().__init__(bits)
        self.supply = supply

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy is an ordinary generator, so that no latent serves twice."""
        return np.random.Generator, (self.bit_generator,)

    def spawn(self, n_children: int) -> list[LatentGenerator]:
        """No number is drawn twice, so children that share this supply are independent."""
        return [LatentGenerator(self.supply, self.bit_generator) for _ in range(n_children)]

    def _normal(self, size: Any, *parameters: Any) -> Any:
        if size is None:
            shape = np.broadcast(*parameters).shape if parameters else ()
        else:
            shape = tuple(size) if np.iterable(size) else (int(size),)
        latents = self.supply(shape) if math.prod(shape) else None
        return np.asarray(super().standard_normal(shape) if latents is None else latents)[()]

    def _unit(self, size: Any, *parameters: Any) -> Any:
        unit = scipy.special.ndtr(self._normal(size, *parameters))
        return np.minimum(np.maximum(unit, RESOLUTION), 1 - RESOLUTION)

    def standard_normal(self, size: Any = None, dtype: Any = float, out: Any = None) -> Any:
        return _delivered(self._normal(size if out is None else out.shape), dtype, out)

    def random(self, size: Any = None, dtype: Any = float, out: Any = None) -> Any:
        unit = self._unit(size if out is None else out.shape)
        return _delivered(np.minimum(unit, 1 - float(np.finfo(dtype).epsneg)), dtype, out)

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        return self._normal(size, loc, scale) * scale + loc

    def lognormal(self, mean: Any = 0.0, sigma: Any = 1.0, size: Any = None) -> Any:
        return np.exp(self.normal(mean, sigma, size))

    def multivariate_normal(self, mean: Any, cov: Any, size: Any = None, *_: Any, **__: Any) -> Any:
        variances, axes = np.linalg.eigh(cov)
        latents = self._normal((*_axes(size), len(mean)))
        return (latents * np.sqrt(np.maximum(variances, 0))) @ axes.T + mean

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
        return self._unit(size, low, high) * np.subtract(high, low) + low

    def triangular(self, left: Any, mode: Any, right: Any, size: Any = None) -> Any:
        unit = self._unit(size, left, mode, right)
        width = np.subtract(right, left)
        rising = left + np.sqrt(unit * width * np.subtract(mode, left))
        falling = right - np.sqrt((1 - unit) * width * np.subtract(right, mode))
        return np.where(rising <= mode, rising, falling)[()]

    def standard_t(self, df: Any, size: Any = None) -> Any:
        return scipy.special.stdtrit(df, self._unit(size, df))

    def standard_cauchy(self, size: Any = None) -> Any:
        return np.tan(np.pi * (self._unit(size) - 0.5))

    def laplace(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        centred = 2 * self._unit(size, loc, scale) - 1
        return -np.sign(centred) * np.log1p(-np.abs(centred)) * scale + loc

    def logistic(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        return scipy.special.logit(self._unit(size, loc, scale)) * scale + loc

    def gumbel(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        return -np.log(-np.log(self._unit(size, loc, scale))) * scale + loc

    def exponential(self, scale: Any = 1.0, size: Any = None) -> Any:
        return -np.log1p(-self._unit(size, scale)) * scale

    def standard_exponential(self, size: Any = None, dtype: Any = float, method: Any = None, out: Any = None) -> Any:
        return _delivered(self.exponential(1.0, size if out is None else out.shape), dtype, out)

    def rayleigh(self, scale: Any = 1.0, size: Any = None) -> Any:
        return np.sqrt(self.exponential(2 * np.square(scale), size))

    def weibull(self, a: Any, size: Any = None) -> Any:
        return self.exponential(np.ones(np.shape(a)), size) ** np.divide(1, a)

    def pareto(self, a: Any, size: Any = None) -> Any:
        return np.expm1(self.exponential(np.divide(1, a), size))

    def power(self, a: Any, size: Any = None) -> Any:
        return self._unit(size, a) ** np.divide(1, a)

    def gamma(self, shape: Any, scale: Any = 1.0, size: Any = None) -> Any:
        quantile = scipy.special.gammaincinv(shape, self._unit(size, shape, scale))
        return np.where(np.equal(shape, 0), 0.0, quantile)[()] * scale

    def standard_gamma(self, shape: Any, size: Any = None, dtype: Any = float, out: Any = None) -> Any:
        return _delivered(self.gamma(shape, 1.0, size if out is None else out.shape), dtype, out)

    def chisquare(self, df: Any, size: Any = None) -> Any:
        return self.gamma(np.divide(df, 2), 2.0, size)

    def beta(self, a: Any, b: Any, size: Any = None) -> Any:
        return scipy.special.betaincinv(a, b, self._unit(size, a, b))

    def f(self, dfnum: Any, dfden: Any, size: Any = None) -> Any:
        return scipy.special.fdtri(dfnum, dfden, self._unit(size, dfnum, dfden))

    def dirichlet(self, alpha: Any, size: Any = None) -> Any:
        gammas = self.gamma(np.asarray(alpha), 1.0, (*_axes(size), len(alpha)))
        return gammas / gammas.sum(axis=-1, keepdims=True)

    def negative_binomial(self, n: Any, p: Any, size: Any = None) -> Any:
        return scipy.stats.nbinom.ppf(self._unit(size, n, p), n, p).astype(int)

    def geometric(self, p: Any, size: Any = None) -> Any:
        trials = np.log1p(-self._unit(size, p)) / scipy.special.log1p(np.negative(p))
        return np.maximum(np.ceil(trials), 1).astype(int)

    def binomial(self, n: Any, p: Any, size: Any = None) -> Any:
        unit = self._unit(size, n, p)
        if np.all(np.equal(n, 1)):
            return np.greater(unit, np.subtract(1, p)).astype(int)
        return scipy.stats.binom.ppf(unit, n, p).astype(int)

    def poisson(self, lam: Any = 1.0, size: Any = None) -> Any:
        return scipy.stats.poisson.ppf(self._unit(size, lam), lam).astype(int)

    def integers(self, low: Any, high: Any = None, size: Any = None, dtype: Any = int, endpoint: Any = False) -> Any:
        first = 0 if high is None else low
        count = np.asarray(low if high is None else high, float) - first + endpoint
        if not ((count >= 1) & (count <= LARGEST_RANGE)).all():
            return super().integers(low, high, size, dtype, endpoint)
        return ((self._unit(size, count) * count).astype(int) + first).astype(dtype)

    def choice(
        self, a: Any, size: Any = None, replace: Any = True, p: Any = None, axis: Any = 0, shuffle: Any = True
    ) -> Any:
        if not replace:
            return np.random.Generator(self.bit_generator).choice(a, size, replace, p, axis, shuffle)
        is_count = np.ndim(a) == 0
        if p is None:
            index = self.integers(a if is_count else np.shape(a)[axis], size=size)
        else:
            cumulative = np.cumsum(p)
            index = np.searchsorted(cumulative / cumulative[-1], self._unit(size), side="right")
        return index if is_count else np.take(a, index, axis)


def _axes(size: Any) -> Shape:
    return () if size is None else tuple(np.atleast_1d(size).tolist())


def _delivered(numbers: Any, dtype: Any, out: Array | None) -> Any:
    if out is None:
        return numbers.astype(dtype, copy=False)
    out[...] = numbers
    return out


class Cursor:
    """A `Supply` that deals out the columns of `latents`, (rows, width), from left to right.

    With several rows, it serves only requests that have an entry for each row along their first or last axis.
    """

    def __init__(self, latents: Array) -> None:
        self.load(latents)

    def load(self, latents: Array) -> None:
        self.latents = latents
        self.used = 0

    def __call__(self, shape: Shape) -> Array | None:
        rows, width = self.latents.shape
        if rows > 1 and not (shape.count(rows) == 1 and rows in (shape[0], shape[-1])):
            return None
        end = self.used + math.prod(shape) // rows
        if end > width:
            return None
        block = self.latents[:, self.used : end].astype(float)
        self.used = end
        return (block if rows == 1 or shape[0] == rows else block.T).reshape(shape)
