"""Bayesian linear regression."""

import itertools
import math
from dataclasses import dataclass

import numpy as np
from pydantic import Field

from shieldbench import Array, Rng, Task, Unsupported, stored_as
from shieldbench_plugins.uncertainty.learned.fitting import Functions, LearnedBelief

MOST_FEATURES = 1000


def monomials(inputs: Array, degree: int) -> Array:
    """Every product of at most `degree` inputs, 1 included: from (n, inputs) to (n, features)."""
    padded = np.column_stack([np.ones(len(inputs)), inputs])
    factors = list(itertools.combinations_with_replacement(range(padded.shape[1]), degree))
    return np.asarray(padded[:, factors].prod(axis=-1))


@stored_as("belief.polynomials")
@dataclass(frozen=True)
class Polynomials(Functions):
    """Weighted sums of `monomials`."""

    degree: int
    mean_weights: Array
    """(features, outputs)."""
    weights: Array
    """(features, members, outputs)."""

    def __len__(self) -> int:
        return int(self.weights.shape[1])

    def __call__(self, inputs: Array, members: Array) -> Array:
        return np.tensordot(monomials(inputs, self.degree), self.weights[:, members], 1)

    def mean(self, inputs: Array) -> Array:
        return np.asarray(monomials(inputs, self.degree) @ self.mean_weights)


class BayesianLinear(LearnedBelief, name="bayesian_linear"):
    """Bayesian linear regression on polynomial features, with prior and noise chosen by the evidence."""

    degree: int = Field(1, ge=1, le=5)
    functions: int = Field(1000, ge=2, le=100_000, description="drawn from the posterior, and kept")

    def check(self, task: Task) -> None:
        inputs = task.observe(task.states.low[None]).size + task.embed(task.actions.low).size
        features = math.comb(inputs + self.degree, inputs)
        if features > MOST_FEATURES:
            raise Unsupported(f"degree {self.degree} makes {features:,} features; the limit is {MOST_FEATURES:,}")

    def fit(self, inputs: Array, outputs: Array, rng: Rng) -> tuple[Functions, Array]:
        from sklearn.linear_model import BayesianRidge

        features = monomials(inputs, self.degree)
        fits = [BayesianRidge(fit_intercept=False).fit(features, column) for column in outputs.T]
        draws = [rng.multivariate_normal(fit.coef_, fit.sigma_, self.functions, method="eigh").T for fit in fits]
        functions = Polynomials(self.degree, np.column_stack([fit.coef_ for fit in fits]), np.stack(draws, axis=-1))
        return functions, np.array([fit.alpha_**-0.5 for fit in fits])
