"""Barriers that consist of smooth faces."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from shieldbench import Array, Barrier, Box, stored_as
from shieldbench_plugins.tasks.affine import Components, join, split


class Faceted(Barrier):
    """The least of several smooth functions. A CBF-QP gives each a condition of its own."""

    @abstractmethod
    def faces(self, x: Array) -> Array:
        """From states, (n, state), to each function's value, (n, faces)."""

    def __call__(self, x: Array) -> Array:
        return np.minimum.reduce(self.faces(x), axis=-1)  # type: ignore[no-any-return]


class ClosedFormBarrier(Faceted):
    """A few faces, written like a task's `equations`. A filter can then evaluate one state on plain floats."""

    @abstractmethod
    def formulas(self, x: Components) -> Components:
        """From an entry per state axis to an entry per face."""

    def faces(self, x: Array) -> Array:
        return join(self.formulas(split(x)), len(x))


@stored_as("barrier.polytope")
@dataclass(frozen=True)
class Polytope(Faceted):
    """The least of the affine functions offsets - x @ normals."""

    normals: Array
    """(state, faces)."""
    offsets: Array
    """(faces,)."""

    @staticmethod
    def of_box(box: Box, centre: Array) -> Polytope:
        """Its faces are 1 at `centre`, (state,), and 0 on the box's finite sides."""
        axes = np.eye(box.size)
        normals = np.hstack([axes / (box.high - centre), axes / (box.low - centre)])
        normals = normals[:, normals.any(axis=0)]
        return Polytope(normals, 1 + centre @ normals)

    def faces(self, x: Array) -> Array:
        return self.offsets - x @ self.normals  # type: ignore[no-any-return]
