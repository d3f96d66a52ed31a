"""Telling a pattern of latents from the noise around it."""

import numpy as np

from shieldbench import Array
from shieldbench_plugins.evaluation.rare.layout import Layout

STRICTNESS = 0.65
"""The threshold, as a share of the largest coefficient that noise alone would give."""


def shrunk(values: Array, threshold: Array | float) -> Array:
    """Zero up to the threshold, and nearly unchanged from twice that."""
    closeness = threshold / np.maximum(np.abs(values), threshold + 1e-30)
    return np.asarray(values * (1 - np.square(np.square(closeness))))


def denoised(layout: Layout, rows: Array, deviation: Array) -> Array:
    """Shrink the lasting entries, and the steps' undecimated Haar transform, in which spikes and swells are both large.

    Args:
        layout: Of a row.
        rows: (k, size)
        deviation: Of the independent noise in each entry, (k,).
    """
    threshold = STRICTNESS * np.sqrt(2 * np.log(layout.size + 20)) * deviation[:, None]
    lasting, stepwise = layout.split(rows)
    return layout.join(shrunk(lasting, threshold), _haar_shrunk(stepwise, threshold[..., None]))


def _haar_shrunk(stepwise: Array, threshold: Array) -> Array:
    steps = stepwise.shape[1]
    levels = (steps - 1).bit_length()
    smooth = np.pad(stepwise, ((0, 0), (0, 2**levels - steps), (0, 0)))
    details = []
    for level in range(levels):
        later = np.roll(smooth, -(2**level), axis=1)
        threshold = threshold / np.sqrt(2)
        details.append(shrunk((smooth - later) / 2, threshold))
        smooth = (smooth + later) / 2
    smooth = shrunk(smooth, threshold)
    for level in reversed(range(levels)):
        smooth = (smooth + details[level] + np.roll(smooth - details[level], 2**level, axis=1)) / 2
    return smooth[:, :steps]
