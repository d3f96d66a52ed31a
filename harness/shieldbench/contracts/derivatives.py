"""Jacobians of any dynamics, by finite differences."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from shieldbench.contracts.arrays import Array, Box

STEP = 1e-6


class Linearization(NamedTuple):
    x_next: Array
    """(n, state)"""
    state_jacobian: Array
    """(n, state, state)"""
    action_jacobian: Array
    """(n, state, action)"""


def linearize(step: Callable[[Array, Array], Array], x: Array, u: Array, bounds: Box) -> Linearization:
    """One-sided differences. An action is never nudged past its bound, since a task may clip it there.

    Args:
        step: From states and actions to next states. It gets 1 + state + action consecutive rows for each row of x.
        x: (n, state)
        u: (n, action)
        bounds: On the action.
    """
    n, size = x.shape
    point = np.hstack([x, u])
    nudges = np.full(point.shape, STEP)
    nudges[:, size:][u + STEP > bounds.high] = -STEP
    axes = point.shape[1]
    points = point[:, None] + nudges[:, None] * np.eye(axes + 1, axes, -1)
    points = points.reshape(-1, axes)
    following = step(points[:, :size], points[:, size:]).reshape(n, axes + 1, size)
    slopes = (following[:, 1:] - following[:, :1]).mT / nudges[:, None]
    return Linearization(following[:, 0], slopes[..., :size], slopes[..., size:])
