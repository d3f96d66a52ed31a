"""Where the referee looks. No random numbers, so every filter and seed meets the same states."""

from collections.abc import Callable

import numpy as np

from shieldbench import Array, Box

CHUNK = 2048
"""States per call, which bounds the memory of a set that simulates."""
Membership = Callable[[Array], Array]
"""From states, (n, state), to whether each is in a set, (n,)."""


def spread(box: Box, n: int) -> Array:
    """n points, (n, axes), that fill the box evenly: a Kronecker sequence on the generalised golden ratio."""
    ratio = 2.0
    for _ in range(64):
        ratio = (1 + ratio) ** (1 / (box.size + 1))
    unit = (0.5 + np.outer(np.arange(n), ratio ** -np.arange(1.0, box.size + 1))) % 1
    return box.from_unit(2 * unit - 1)


def members(inside: Membership, x: Array) -> Array:
    """Which of the states, (n, state), are in the set, (n,). An answer of NaN counts as no."""
    answers = np.concatenate([inside(x[first : first + CHUNK]) for first in range(0, len(x), CHUNK)])
    return np.asarray(np.abs(answers.astype(float)) > 0)


def picture(inside: Membership, grid: Array, refinements: int) -> Array:
    """Membership on a grid (rows, columns, state), asked on a coarse part of it and then only near the set's edge.

    Each side of the grid has a multiple of 2^refinements points, plus one.
    """
    coarse = grid[:: 2**refinements, :: 2**refinements]
    known = members(inside, coarse.reshape(-1, grid.shape[-1])).reshape(coarse.shape[:2])
    for level in reversed(range(refinements)):
        mean = _halve_spacing(_halve_spacing(known.astype(float)).T).T
        known = mean == 1
        edge = (mean > 0) & (mean < 1)
        if edge.any():
            known[edge] = members(inside, grid[:: 2**level, :: 2**level][edge])
    return known


def _halve_spacing(rows: Array) -> Array:
    doubled = rows.repeat(2, axis=0)
    return np.asarray((doubled[1:] + doubled[:-1]) / 2)
