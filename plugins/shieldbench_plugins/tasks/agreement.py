"""Steps a wrapped simulator beside its original, to refuse one that disagrees with it or with itself."""

from collections.abc import Callable, Sequence

import numpy as np

from shieldbench import Array, Box

TOLERANCE = 1e-7
"""Relative and absolute. The physics agrees exactly; a reward may be summed in another order."""


def trial_actions(bounds: Box, random: Array) -> Array:
    """Three episodes' actions, (3, steps, action): the random ones, (steps, action), and each bound held throughout."""
    return np.stack(np.broadcast_arrays(random, bounds.low, bounds.high))


def find_disagreement(
    start: Callable[[], Array],
    step: Callable[[Array, Array], tuple[Array, Array]],
    actions: Array,
    originals: Sequence[Sequence[Array]],
) -> str | None:
    """Run n episodes in one batch, twice over, and describe the first difference from the original's.

    Args:
        start: Gives the start states, (n, state).
        step: From states and actions to the next states and the outputs to compare, (n, outputs).
        actions: (n, steps, action)
        originals: For each episode, run alone, the original's outputs at each step until it ended.
    """
    lengths = np.array([len(original) for original in originals])
    for verdict in ("differs from its original", "differs from its own first run"):
        x = start()
        for index in range(lengths.max()):
            rows = np.flatnonzero(lengths > index)
            x[rows], outputs = step(x[rows], actions[rows, index])
            expected = np.array([originals[row][index] for row in rows.tolist()])
            if not np.allclose(outputs, expected, rtol=TOLERANCE, atol=TOLERANCE, equal_nan=True):
                return f"{verdict} at step {index + 1}, by {np.abs(outputs - expected).max():.3g}"
    return None
