"""Directions of latents for a search to try. All have norm 1, and come as (n, size)."""

import numpy as np
import scipy

from shieldbench import Array, Rng
from shieldbench_plugins.evaluation.rare.denoising import denoised
from shieldbench_plugins.evaluation.rare.layout import Layout
from shieldbench_plugins.evaluation.rare.pulses import Pulses

REMEMBERED_SLOPES = 300


def unit(rows: Array) -> Array:
    """Rows of norm 1, or of zeros."""
    return np.asarray(rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-30))


def log_uniform(rng: Rng, low: float, high: float, n: int) -> Array:
    return np.asarray(np.exp(rng.uniform(np.log(low), np.log(high), n)))


def first_guesses(layout: Layout, rng: Rng, n: int) -> Array:
    """Single pulses, and sums of a few with unusual starts and parameters."""
    pulses = Pulses(layout)
    guesses = pulses.random_shapes(rng, n).astype(float)
    mixed = rng.random((n, 1)) < 0.4
    for _ in range(2):
        guesses += mixed * rng.random((n, 1)) * pulses.random_shapes(rng, n)
    guesses[:, : layout.lasting] += mixed * rng.random((n, 1)) * unit(rng.standard_normal((n, layout.lasting)))
    return unit(guesses)


def perturbations(layout: Layout, direction: Array, rng: Rng, n: int) -> Array:
    """Nearly at right angles to a direction, (size,): rough or smooth, and largest where the direction is."""
    lasting, stepwise = layout.split(rng.standard_normal((n, layout.size)))
    _, energy = layout.split(np.square(direction)[None])
    nearby = energy.sum(axis=2, keepdims=True) / max(1, layout.channels) + energy
    nearby = scipy.ndimage.gaussian_filter1d(nearby, 1 + layout.steps / 30, axis=1) + 0.3 / layout.size
    widths = log_uniform(rng, 0.3, 1 + layout.steps / 4, n)
    for row, width in zip(stepwise, widths, strict=True):
        row[:] = scipy.ndimage.gaussian_filter1d(row, width, axis=0) * np.sqrt(nearby[0])
    of_steps = unit(layout.join(np.zeros_like(lasting), stepwise))
    of_lasting = unit(layout.join(lasting, np.zeros_like(stepwise)))
    changes = of_steps + 0.7 * rng.random((n, 1)) * of_lasting
    return unit(changes - 0.8 * np.outer(changes @ direction, direction))


def reshaped(layout: Layout, direction: Array, rng: Rng, n: int) -> Array:
    """A direction, (size,), made simpler, with a part left out, or moved and stretched in time."""
    pulses = Pulses(layout)
    rows = np.tile(direction, (n, 1))
    simpler, shorter, moved = np.array_split(rows, [n // 3, n // 2])
    simpler[:] = denoised(layout, simpler, log_uniform(rng, 0.005, 0.15, len(simpler)))
    shorter *= pulses.random_shapes(rng, len(shorter)) == 0
    steps = np.arange(layout.steps)
    for row in layout.split(moved)[1]:
        stretch = np.exp(0.3 * rng.standard_normal()) if rng.random() < 0.5 else 1.0
        delay = np.round(rng.standard_normal() * layout.steps ** rng.random() / 3)
        pivot = np.square(row).sum(axis=1).argmax() * rng.integers(2)
        source = np.round((steps - delay - pivot) / stretch + pivot).astype(int)
        row[:] = row[source.clip(0, layout.steps - 1)] * (source < layout.steps)[:, None]
    return unit(rows)


def delayed(layout: Layout, latents: Array, delays: Array) -> Array:
    """Latents, (size,), with their steps later by each of the delays, (n,)."""
    lasting, stepwise = layout.split(latents[None])
    source = np.arange(layout.steps) - delays[:, None]
    return unit(layout.join(lasting.repeat(len(delays), axis=0), stepwise[0, source] * (source >= 0)[..., None]))


class Slopes:
    """A linear model of the least margin near a search's recent points, from latents of this size."""

    def __init__(self, size: int) -> None:
        self.changes = np.empty((0, size))
        self.rises = np.empty(0)

    def add(self, changes: Array, rises: Array) -> None:
        """The margin rose by `rises`, (n,), over these changes of the latents, (n, size)."""
        self.changes = np.vstack([self.changes, changes])[-REMEMBERED_SLOPES:]
        self.rises = np.append(self.rises, np.nan_to_num(rises, posinf=0, neginf=0))[-REMEMBERED_SLOPES:]

    def downhill(self, direction: Array, rng: Rng, n: int) -> Array:
        """Turned from a direction, (size,), towards the steepest descent, where the likeliest failure would lie."""
        if not self.rises.any():
            return unit(direction + 0.3 * unit(rng.standard_normal((n, len(direction)))))
        largest = 2 * np.quantile(np.abs(self.rises[self.rises != 0]), 0.6)  # the margin may jump at a failure
        falls = -np.clip(self.rises / largest, -1, 1)
        along = self.changes @ direction
        across = self.changes - np.outer(along, direction)
        turns = []
        for _ in range(n):
            recent = slice(-int(rng.integers(min(16, len(falls)), len(falls) + 1)), None)
            ridge = 10 ** rng.uniform(-3, 0.5)
            turns.append(_turn(along[recent], across[recent], falls[recent], ridge))
        return unit(direction + log_uniform(rng, 0.2, 1.3, n)[:, None] * np.array(turns))


def _turn(along: Array, across: Array, falls: Array, ridge: float) -> Array:
    """The tangent of the angle from the present direction to the fitted slope, as a vector of norm 1 at most."""
    gram = across @ across.T
    gram += (ridge * np.trace(gram) / len(gram) + 1e-12) * np.eye(len(gram))
    for_falls, for_along = np.linalg.solve(gram, np.column_stack([falls, along])).T
    slope_along = along @ for_falls / (along @ for_along + 1e-30)
    slope_across = (for_falls - slope_along * for_along) @ across
    return np.asarray(slope_across / max(slope_along, float(np.linalg.norm(slope_across)), 1e-30))
