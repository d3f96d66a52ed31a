"""A deep ensemble."""

from dataclasses import dataclass

import numpy as np
from pydantic import Field, PositiveInt

from shieldbench import Array, Rng, stored_as
from shieldbench_plugins.numerics.network import Network
from shieldbench_plugins.uncertainty.learned.fitting import Functions, LearnedBelief

SET_ASIDE = 0.2
"""Of the transitions, to size the noise on errors that training has not shrunk."""
LEAST_NOISE = 0.1
"""As a share of the squared error."""


@stored_as("belief.ensemble")
@dataclass(frozen=True)
class Networks(Functions):
    """Each member of the network is one function."""

    network: Network

    def __len__(self) -> int:
        return self.network.members

    def __call__(self, inputs: Array, members: Array) -> Array:
        return np.asarray(self.network(inputs)[members].swapaxes(0, 1))

    def mean(self, inputs: Array) -> Array:
        return np.asarray(self.network(inputs).mean(axis=0))


class DeepEnsemble(LearnedBelief, name="ensemble"):
    """Networks trained from different random weights, plus noise for the error that their spread leaves over."""

    members: int = Field(5, ge=2, le=100)
    hidden: tuple[PositiveInt, ...] = Field((64, 64), min_length=1)
    epochs: PositiveInt = 200

    def fit(self, inputs: Array, outputs: Array, rng: Rng) -> tuple[Functions, Array]:
        from shieldbench_plugins.numerics._regression import BATCH, regress

        aside = int(SET_ASIDE * len(inputs))
        network = Network.random(rng, (inputs.shape[1], *self.hidden, outputs.shape[1]), self.members)
        regress(network, inputs[aside:], outputs[aside:], rng, max(200, self.epochs * len(inputs) // BATCH))
        predicted = network(inputs[:aside])
        error = ((predicted.mean(axis=0) - outputs[:aside]) ** 2).mean(axis=0)
        spread = predicted.var(axis=0).mean(axis=0)
        return Networks(network), np.sqrt(np.maximum(error - spread, LEAST_NOISE * error))
