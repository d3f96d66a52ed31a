"""Regular grids, and multilinear interpolation on them."""

import itertools
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shieldbench import Array, Box, stored_as


@stored_as("grid")
@dataclass(frozen=True)
class Grid:
    """Nodes lie on both ends of every axis, so a periodic axis holds its seam twice and needs no special cells.

    Args:
        box: What it covers.
        shape: The number of nodes on each axis.
        periodic: The axes that wrap around.
    """

    box: Box
    shape: tuple[int, ...]
    periodic: tuple[int, ...] = ()

    @cached_property
    def spacing(self) -> Array:
        """Between two nodes of each axis, (axes,)."""
        return np.asarray((self.box.high - self.box.low) / (np.array(self.shape) - 1))

    @cached_property
    def mesh(self) -> tuple[Array, ...]:
        """The coordinates of each axis, shaped to broadcast against the others."""
        return np.ix_(*map(np.linspace, self.box.low, self.box.high, self.shape, strict=True))

    @cached_property
    def nodes(self) -> Array:
        """In row-major order, (nodes, axes)."""
        return np.stack(np.broadcast_arrays(*self.mesh), axis=-1).reshape(-1, len(self.shape))

    @cached_property
    def _strides(self) -> Array:
        return np.cumprod([1, *self.shape[:0:-1]])[::-1]

    @cached_property
    def _corners(self) -> Array:
        return np.asarray(list(itertools.product((0, 1), repeat=len(self.shape))) @ self._strides)

    def nearest(self, x: Array) -> tuple[Array, Array]:
        """The box's nearest points to x, (n, axes), and which lay outside it, (n,). A periodic axis has no outside."""
        if self.periodic:
            x = x.copy()
            for axis in self.periodic:
                low = self.box.low[axis]
                high = self.box.high[axis]
                x[:, axis] = np.minimum(low + (x[:, axis] - low) % (high - low), high)
        inside = np.fmin(np.fmax(x, self.box.low), self.box.high)  # NaN lands on a corner, and counts as outside
        return inside, (inside != x) @ np.ones(len(self.shape), bool)

    def stencil(self, x: Array, dtype: type = float) -> tuple[Array, Array]:
        """For points of the box, (n, axes), the flat indices of their cell's corners and the weights: (corners, n)."""
        position = np.ascontiguousarray(((x - self.box.low) / self.spacing).T)
        cell = np.minimum(position.astype(int), np.array(self.shape)[:, None] - 2)
        weights: Array = np.ones((len(self._corners), len(x)), dtype)
        for axis, share in enumerate((position - cell).astype(dtype)[::-1]):
            done = weights[: 2**axis]
            np.multiply(done, share, out=weights[2**axis : 2 ** (axis + 1)])
            done *= 1 - share
        return self._strides @ cell + self._corners[:, None], weights

    def interpolate(self, values: Array, x: Array) -> Array:
        """From `values` at the nodes, (nodes,), to those at points of the box, (n, axes): (n,)."""
        indices, weights = self.stencil(x)
        return np.asarray((weights * values[indices]).sum(axis=0))

    def signed_distance(self, values: Array) -> Array:
        """From each node to the zero level of `values`, (nodes,), with their signs. Each axis is scaled to [-1, 1]."""
        from scipy.spatial import KDTree

        size = len(self.shape)
        unit = self.nodes / (self.box.high - self.box.low) * 2
        crossings = []
        for axis in range(size):
            along = np.moveaxis(values.reshape(self.shape), axis, 0)
            points = np.moveaxis(unit.reshape(*self.shape, size), axis, 0)
            edges = (along[:-1] < 0) != (along[1:] < 0)
            share = along[:-1][edges] / (along[:-1] - along[1:])[edges]
            crossings.append(points[:-1][edges] + share[:, None] * (points[1:] - points[:-1])[edges])
        level = np.concatenate(crossings)
        if not len(level):
            return values
        for axis in self.periodic:
            level = np.concatenate([level + turn * np.eye(size)[axis] for turn in (-2, 0, 2)])
        distances, _ = KDTree(level).query(unit)
        return np.asarray(np.where(values < 0, -1, 1) * distances)


def lattice(box: Box, levels: int) -> Array:
    """`levels` evenly spaced values per axis, ends included, as (points, axes). A flat or empty box has one point."""
    if not box.size:
        return np.empty((1, 0))
    return np.unique(Grid(box, (levels,) * box.size).nodes, axis=0)
