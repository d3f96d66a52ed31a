"""First forms of new patterns, each (guesses, size) with its steps running backwards."""

import numpy as np

from shieldbench import Array
from shieldbench_plugins.evaluation.rare.examples import Examples
from shieldbench_plugins.evaluation.rare.pulses import Pulses

HEAVIEST = 3
"""Examples that the last proposal drew too seldom."""
LEAST_EXPLAINED = 2
COMMON_PULSES = 3
TRIAL_HEIGHT = 3.5
LEAST_HEIGHT = 3.0


def guesses(examples: Examples, explained: Array) -> Array:
    """All of them. `explained` is the log-ratio of each example under the patterns so far, (n,)."""
    heaviest = np.argsort(-examples.log_weights, kind="stable")[:HEAVIEST]
    least_explained = np.argsort(explained, kind="stable")[:LEAST_EXPLAINED]
    strongest = _strongest_pulses(examples, np.concatenate([heaviest, least_explained]))
    return np.vstack([_principal(examples), strongest, _common_pulses(examples, explained)])


def _principal(examples: Examples) -> Array:
    """The mean way to fail, and both ends of the axis along which the ways differ most."""
    aligned = examples.layout.reversed(examples.latents, examples.last)
    mean = examples.weights @ aligned
    centred = (aligned - mean) * np.sqrt(examples.weights)[:, None]
    axis = centred[np.square(centred).sum(axis=1).argmax()]
    for _ in range(20):
        axis = (centred @ axis) @ centred
        axis /= np.linalg.norm(axis) + 1e-30
    reach = np.linalg.norm(centred @ axis) * axis
    return np.array([mean, mean + reach, mean - reach])


def _strongest_pulses(examples: Examples, rows: Array) -> Array:
    """The sum of up to three, for each of these examples."""
    pulses = Pulses(examples.layout)
    latents = examples.latents[rows]
    found = np.zeros_like(latents)
    for least_height in (0, LEAST_HEIGHT, LEAST_HEIGHT):
        heights = pulses.heights(latents - found)
        strongest = np.abs(heights).argmax(axis=1)
        height = np.take_along_axis(heights, strongest[:, None], axis=1)
        found += height * (np.abs(height) > least_height) * pulses.shapes(strongest)
    return examples.layout.reversed(found, examples.last[rows])


def _common_pulses(examples: Examples, explained: Array) -> Array:
    """One after another, the kind of pulse that adds most to the likelihood if it may come at any step."""
    layout = examples.layout
    pulses = Pulses(layout)
    heights = pulses.heights(examples.latents).astype(float)
    kinds = [(sign, indices) for indices in pulses.kinds() for sign in (1, -1)]
    ratios = np.exp(np.clip(TRIAL_HEIGHT * np.array([heights, -heights]) - TRIAL_HEIGHT**2 / 2, -100, 100))
    by_kind = np.array([ratios[int(sign < 0)][:, indices].mean(axis=1) for sign, indices in kinds])
    so_far = np.exp(np.clip(explained.astype(float), 0, 100))
    found = np.zeros((COMMON_PULSES, layout.size), np.float32)
    for guess in found:
        best = (np.log1p(0.2 * by_kind / so_far) @ examples.counts).argmax()
        sign, indices = kinds[best]
        credit = examples.counts * by_kind[best] / (by_kind[best] + 5 * so_far)
        typical = np.argsort(-credit)[:9]
        strongest = indices[(sign * heights[typical][:, indices]).argmax(axis=1)]
        shapes = layout.reversed(pulses.shapes(strongest), examples.last[typical])
        first_entries = (shapes != 0).argmax(axis=1) + layout.size * ~shapes.any(axis=1)
        guess[:] = sign * TRIAL_HEIGHT * shapes[np.argsort(first_entries)[len(typical) // 4]]
        so_far = so_far + 0.2 * by_kind[best]
    return found
