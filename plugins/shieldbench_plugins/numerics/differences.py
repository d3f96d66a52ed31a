"""Slopes of a function along some of its axes."""

from collections.abc import Callable

import numpy as np

from shieldbench import Array

NUDGE = 1e-4
"""Well above the errors of a distance query or of a network in single precision."""


def forward_differences(
    function: Callable[[Array], Array], points: Array, axes: Array, high: Array | float = np.inf
) -> tuple[Array, Array]:
    """The values, (n, outputs), and their slopes, (n, outputs, inputs), which are 0 along all other axes.

    Args:
        function: From (m, inputs) to (m, outputs). It gets 1 + len(axes) consecutive rows for each point.
        points: (n, inputs)
        axes: The indices of the inputs to vary.
        high: An input is nudged down where it would pass this bound, (inputs,).
    """
    n, size = points.shape
    nudges = np.where(points + NUDGE > high, -NUDGE, NUDGE)[:, axes]
    nudged = points[:, None].repeat(1 + len(axes), axis=1)
    nudged[:, 1 + np.arange(len(axes)), axes] += nudges
    values = function(nudged.reshape(-1, size)).reshape(n, 1 + len(axes), -1)
    slopes = np.zeros((n, values.shape[2], size))
    slopes[..., axes] = (values[:, 1:] - values[:, :1]).mT / nudges[:, None]
    return values[:, 0], slopes
