"""Proposition 3 for a filter whose closed loop is not Lipschitz: cover the pairs of state and action instead."""

import numpy as np

from shieldbench import Array, Task


def pair_widths(task: Task) -> Array:
    """Of the box of pairs, (state + action,)."""
    return np.concatenate([task.states.high - task.states.low, task.actions.high - task.actions.low])


def pair_lipschitz(value_lipschitz: float, dynamics_lipschitz: float) -> float:
    """Takes the place of L_V L_f in eq. 55.

    The risk constraint holds only at the pairs that the filter accepts, so each ball is represented by one of
    those instead of by its centre. Others in the ball are then up to two radii away.
    """
    return 2 * value_lipschitz * dynamics_lipschitz
