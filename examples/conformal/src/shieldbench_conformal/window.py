"""Conformal quantiles of the latest errors, kept apart for each episode of a batch."""

import math
from collections import deque

import numpy as np

import shieldbench as sb


class Window:
    """The latest errors, each (episodes,).

    Args:
        length: How many to keep.
        miss: The share of errors that may exceed the `bound`.
    """

    def __init__(self, length: int, miss: float) -> None:
        self.errors: deque[sb.Array] = deque(maxlen=length)
        self.miss = miss

    def bound(self) -> sb.Array | float:
        """What the next error exceeds with probability at most `miss`, if the errors are exchangeable.

        While there are too few errors for that, it is the largest so far; before the first, zero.
        """
        n = len(self.errors)
        if n == 0:
            return 0.0
        rank = math.ceil((n + 1) * (1 - self.miss))
        return np.sort(self.errors, axis=0)[min(rank, n) - 1]
