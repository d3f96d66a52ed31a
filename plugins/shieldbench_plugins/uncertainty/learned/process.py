"""A Gaussian process per state axis, with whole functions drawn from its posterior."""

import warnings
from dataclasses import dataclass
from typing import Self

import numpy as np
from pydantic import Field

from shieldbench import Array, Rng, stored_as
from shieldbench_plugins.uncertainty.learned.fitting import Functions, LearnedBelief

ROWS_AT_ONCE = 500


@stored_as("belief.kernel")
@dataclass(frozen=True)
class Kernel:
    """Squared exponential with a length per input, plus white noise."""

    variance: float
    lengths: Array
    noise: float

    @classmethod
    def tune(cls, inputs: Array, output: Array) -> Self:
        """Maximise the marginal likelihood of the output, (n,), given the inputs, (n, inputs)."""
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.gaussian_process import GaussianProcessRegressor, kernels

        shape = kernels.RBF(np.full(inputs.shape[1], np.sqrt(inputs.shape[1])), (1e-2, 1e3))
        start = kernels.ConstantKernel(1.0, (1e-4, 1e3)) * shape + kernels.WhiteKernel(0.1, (1e-6, 10))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # an input that does not matter ends at its bound
            tuned = GaussianProcessRegressor(start).fit(inputs, output).kernel_
        return cls(float(tuned.k1.k1.constant_value), tuned.k1.k2.length_scale, float(tuned.k2.noise_level))

    def __call__(self, rows: Array, columns: Array) -> Array:
        """The covariances, (n, m), between (n, inputs) and (m, inputs), without the noise."""
        rows = rows / self.lengths
        columns = columns / self.lengths
        exponent = rows @ columns.T - (rows**2).sum(axis=1)[:, None] / 2 - (columns**2).sum(axis=1) / 2
        return np.asarray(self.variance * np.exp(exponent))


@stored_as("belief.process_paths")
@dataclass(frozen=True)
class PosteriorPaths:
    """Pathwise conditioning: a prior function of random Fourier features, plus the kernel's update to the data."""

    kernel: Kernel
    data: Array
    """(points, inputs)"""
    frequencies: Array
    """(inputs, waves)"""
    prior_weights: Array
    """(2 waves, members)"""
    update_weights: Array
    """(points, members)"""
    mean_weights: Array
    """(points,)"""

    @classmethod
    def condition(cls, kernel: Kernel, inputs: Array, output: Array, waves: int, members: int, rng: Rng) -> Self:
        """Draw functions from the posterior.

        Args:
            kernel: The prior's.
            inputs: (points, inputs)
            output: (points,)
            waves: How many random frequencies stand for the prior.
            members: How many functions.
            rng: For the frequencies, the weights and the noise.
        """
        frequencies = rng.standard_normal((inputs.shape[1], waves)) / kernel.lengths[:, None]
        weights = np.sqrt(kernel.variance / waves) * rng.standard_normal((2 * waves, members))
        observed = _waves(inputs, frequencies) @ weights + rng.normal(0, kernel.noise**0.5, (len(inputs), members))
        covariance = kernel(inputs, inputs) + kernel.noise * np.eye(len(inputs))
        solved = np.linalg.solve(covariance, np.column_stack([output, output[:, None] - observed]))
        return cls(kernel, inputs, frequencies, weights, solved[:, 1:], solved[:, 0])

    def __call__(self, inputs: Array, members: Array) -> Array:
        """From (n, inputs) and indices of functions, (members,), to (n, members)."""
        prior = _waves(inputs, self.frequencies) @ self.prior_weights[:, members]
        return np.asarray(prior + self.kernel(inputs, self.data) @ self.update_weights[:, members])

    def mean(self, inputs: Array) -> Array:
        """From (n, inputs) to (n,)."""
        parts = np.split(inputs, range(ROWS_AT_ONCE, len(inputs), ROWS_AT_ONCE))
        return np.concatenate([self.kernel(part, self.data) @ self.mean_weights for part in parts])


def _waves(inputs: Array, frequencies: Array) -> Array:
    phases = inputs @ frequencies
    return np.hstack([np.cos(phases), np.sin(phases)])


@stored_as("belief.processes")
@dataclass(frozen=True)
class Processes(Functions):
    """An independent process for each output."""

    outputs: list[PosteriorPaths]

    def __len__(self) -> int:
        return int(self.outputs[0].prior_weights.shape[1])

    def __call__(self, inputs: Array, members: Array) -> Array:
        return np.stack([paths(inputs, members) for paths in self.outputs], axis=-1)

    def mean(self, inputs: Array) -> Array:
        return np.column_stack([paths.mean(inputs) for paths in self.outputs])


class GaussianProcess(LearnedBelief, name="gaussian_process"):
    """Gaussian process regression; each draw is one whole function from the posterior."""

    transitions: int = Field(300, ge=20, le=5000, description="of the plant, to learn from")
    tuning: int = Field(300, ge=20, description="of those, to choose the kernel's parameters on")
    waves: int = Field(256, ge=1, le=10_000, description="random frequencies that stand for the prior")
    functions: int = Field(300, ge=2, le=10_000, description="drawn from the posterior, and kept")

    def fit(self, inputs: Array, outputs: Array, rng: Rng) -> tuple[Functions, Array]:
        kernels = [Kernel.tune(inputs[: self.tuning], column[: self.tuning]) for column in outputs.T]
        paths = [
            PosteriorPaths.condition(kernel, inputs, column, self.waves, self.functions, rng)
            for kernel, column in zip(kernels, outputs.T, strict=True)
        ]
        return Processes(paths), np.sqrt([kernel.noise for kernel in kernels])
