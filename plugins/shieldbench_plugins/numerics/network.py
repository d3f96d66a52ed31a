"""ReLU networks in NumPy.

At these sizes autograd's bookkeeping costs as much as the arithmetic, and inference needs no torch.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Self

import numpy as np

from shieldbench import Array, Rng, stored_as


@stored_as("network")
@dataclass(frozen=True)
class Network:
    """`members` networks of one shape, whose float32 weights are views of one flat vector.

    Args:
        sizes: The widths of the input, the hidden layers and the output.
        members: How many networks.
        weights: Layer by layer, as `layers` reads them.
    """

    sizes: tuple[int, ...]
    members: int
    weights: Array

    @classmethod
    def random(cls, rng: Rng, sizes: Sequence[int], members: int = 1) -> Self:
        """Weights and biases are uniform within one over the root of their layer's inputs, as in torch."""
        layers = [
            rng.uniform(-1, 1, members * (inputs + 1) * outputs) / np.sqrt(inputs)
            for inputs, outputs in itertools.pairwise(sizes)
        ]
        return cls(tuple(sizes), members, np.concatenate(layers).astype(np.float32))

    def copy(self) -> Self:
        """With weights of its own."""
        return replace(self, weights=self.weights.copy())

    @cached_property
    def layers(self) -> list[tuple[Array, Array]]:
        """Matrices (members, inputs, outputs) and biases (members, 1, outputs)."""
        layers = []
        rest = self.weights
        for inputs, outputs in itertools.pairwise(self.sizes):
            block, rest = np.split(rest, [self.members * (inputs + 1) * outputs])
            block = block.reshape(self.members, inputs + 1, outputs)
            layers.append((block[:, :-1], block[:, -1:]))
        return layers

    @cached_property
    def gradient(self) -> Self:
        """Where `backward` writes; it has the layout of the weights."""
        return replace(self, weights=np.zeros_like(self.weights))

    def __call__(self, inputs: Array) -> Array:
        """(n, inputs) to (members, n, outputs)."""
        return self.forward(inputs)[-1]

    def forward(self, inputs: Array) -> list[Array]:
        """The input, (n, inputs), followed by every layer's output, (members, n, width)."""
        activations = [np.asarray(inputs, np.float32)]
        for depth, (matrix, bias) in enumerate(self.layers, start=2):
            output = activations[-1] @ matrix
            output += bias
            if depth < len(self.sizes):
                np.maximum(output, _zeros(output.shape[-2:]), out=output)
            activations.append(output)
        return activations

    def backward(self, activations: list[Array], slope: Array) -> None:
        """Write the weights' gradient into `gradient`.

        Args:
            activations: From `forward`.
            slope: Of the loss with respect to the output, (members, n, outputs).
        """
        for depth in reversed(range(len(self.layers))):
            matrix, bias = self.gradient.layers[depth]
            np.matmul(activations[depth].mT, slope, out=matrix)
            np.matmul(np.ones((1, slope.shape[1]), np.float32), slope, out=bias)
            if depth:
                slope = _pull_back(slope, self.layers[depth][0], activations[depth])

    def input_slope(self, activations: list[Array], slope: Array, member: int) -> Array:
        """The loss's slope with respect to the input of one member, (n, inputs).

        Args:
            activations: From `forward`, but only that member's, (n, width) each.
            slope: Of the loss with respect to its output, (n, outputs).
            member: Its index.
        """
        for depth in reversed(range(len(self.layers))):
            slope = _pull_back(slope, self.layers[depth][0][member], activations[depth] if depth else None)
        return slope


def _pull_back(slope: Array, matrix: Array, rectified: Array | None) -> Array:
    is_outer_product = slope.shape[-1] == 1  # which matmul is slow at
    earlier: Array = np.einsum("...no,...io->...ni", slope, matrix) if is_outer_product else slope @ matrix.mT
    if rectified is not None:
        earlier *= rectified > 0
    return earlier


@lru_cache(maxsize=8)
def _zeros(shape: tuple[int, ...]) -> Array:
    """NumPy's maximum is four times faster against an array than against a scalar."""
    return np.zeros(shape, np.float32)


@stored_as("scaler")
@dataclass(frozen=True)
class Scaler:
    """Shifts and scales each column: (rows - mean) / scale, in float32."""

    mean: Array
    scale: Array

    @classmethod
    def fit(cls, rows: Array) -> Self:
        """Standardises `rows`, (n, columns) or (n,). A constant column keeps its scale."""
        deviation = rows.std(axis=0)
        return cls(np.asarray(rows.mean(axis=0)), np.where(deviation > 1e-8, deviation, 1.0))

    def __call__(self, rows: Array) -> Array:
        return np.asarray((rows - self.mean) / self.scale, np.float32)

    def undo(self, rows: Array) -> Array:
        """The inverse, in float64."""
        return np.asarray(rows.astype(float) * self.scale + self.mean)
