"""Telling a pattern of latents from the noise around it."""

import numpy as np
import scipy

from shieldbench import Array
from shieldbench_plugins.evaluation.rare.layout import Layout

STRICTNESS = 0.65
"""The threshold, as a share of the largest coefficient that noise alone would give."""
EXAMPLES_PER_END = 5.0
"""With this many at each step that occurs, the counted share of a step is trusted by half."""


def shrunk(values: Array, threshold: Array | float) -> Array:
    """Zero up to the threshold, and nearly unchanged from twice that."""
    closeness = threshold / np.maximum(np.abs(values), threshold + 1e-30)
    return np.asarray(values * (1 - np.square(np.square(closeness))))


def denoised(layout: Layout, rows: Array, deviation: Array) -> Array:
    """Shrink the lasting entries, and the steps' undecimated Haar transform, in which spikes and swells are both large.

    What that drops of an oscillation is recovered from the cosine transform of the rest.

    Args:
        layout: Of a row.
        rows: (k, size)
        deviation: Of the independent noise in each entry, (k,).
    """
    threshold = STRICTNESS * np.sqrt(2 * np.log(layout.size + 20)) * deviation[:, None]
    lasting, stepwise = layout.split(rows)
    kept = _haar_shrunk(stepwise, threshold[..., None])
    waves = shrunk(scipy.fft.dct(stepwise - kept, axis=1, norm="ortho"), threshold[..., None])
    return layout.join(shrunk(lasting, threshold), kept + scipy.fft.idct(waves, axis=1, norm="ortho"))


def smoothed_ends(shares: Array, examples: Array) -> Array:
    """Shares of the steps, (k, steps), spread out the more, the fewer examples, (k,), they rest on."""
    nearby = scipy.ndimage.gaussian_filter1d(shares, shares.shape[1] / 20, axis=1)
    occurring = np.square(shares.sum(axis=1)) / np.square(shares).sum(axis=1)
    sharp = (examples / (examples + EXAMPLES_PER_END * occurring))[:, None]
    local = sharp * shares + (1 - sharp) * nearby
    flat = (0.05 + 0.95 * EXAMPLES_PER_END / (examples + EXAMPLES_PER_END))[:, None]
    return np.asarray((1 - flat) * local + flat * shares.mean(axis=1, keepdims=True))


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
