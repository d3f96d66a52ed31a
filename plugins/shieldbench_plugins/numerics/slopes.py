"""The slope of a function at sampled points."""

from collections.abc import Callable

import numpy as np

from shieldbench import Array

NUDGE = 1e-3


def steepest(function: Callable[[Array], Array], points: Array) -> float:
    """The largest spectral norm of the Jacobian at the points, by central differences: an estimate.

    Args:
        function: From (n, inputs) to (n,) or (n, outputs).
        points: (n, inputs)
    """
    shifts = NUDGE * np.eye(points.shape[1])
    rises = [(function(points + shift) - function(points - shift)).reshape(len(points), -1) for shift in shifts]
    differences = np.stack(rises, axis=-1)
    return float(np.linalg.norm(differences, 2, axis=(1, 2)).max() / (2 * NUDGE))
