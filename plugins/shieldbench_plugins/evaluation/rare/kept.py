"""The few episodes that a probe keeps whole."""

import numpy as np

from shieldbench import Array, Trace
from shieldbench_plugins.evaluation.rare.simulator import SimulatedEpisodes, Simulator

REPLAYS = 2
"""Of one episode, at most."""


def replayed(simulator: Simulator, latents: Array, numbers: Array, first_failure: int | None) -> Trace:
    """Whole episodes. If one overflows after failing, then only the first, up to its failure.

    Args:
        simulator: Has run them before.
        latents: (n, size)
        numbers: (n,)
        first_failure: The step at which the first episode fails, if it does.
    """
    try:
        with np.errstate(over="ignore", invalid="ignore"):
            return simulator.record(latents, numbers)
    except ArithmeticError, ValueError:
        if first_failure is None:
            raise
        return simulator.record(latents[:1], numbers[:1], first_failure + 1)


class KeptEpisodes:
    """Holds the latents of the failed episodes with the highest priority so far.

    Args:
        simulator: Runs them again at the end, out of its budget.
        most: How many.
    """

    def __init__(self, simulator: Simulator, most: int) -> None:
        self.simulator = simulator
        self.most = most
        self.priorities = np.empty(0)
        self.latents = np.empty((0, simulator.layout.size), np.float32)
        self.numbers = np.empty(0, int)
        self.first_failures = np.empty(0, int)

    def offer(self, latents: Array, outcomes: SimulatedEpisodes, rows: Array, priorities: Array) -> None:
        """Consider some `rows`, (k,), of a batch, each with its priority, (k,)."""
        priorities = np.concatenate([self.priorities, priorities])
        best = np.argsort(-priorities, kind="stable")[: self.most]
        self.priorities = priorities[best]
        self.latents = np.vstack([self.latents, latents[rows]])[best]
        self.numbers = np.concatenate([self.numbers, outcomes.numbers[rows]])[best]
        self.first_failures = np.concatenate([self.first_failures, outcomes.first_below()[rows]])[best]

    def trace(self) -> Trace | None:
        """Without those that do not fail again, as may happen under a filter that draws from a global generator."""
        if not len(self.numbers):
            return None
        trace = replayed(self.simulator, self.latents, self.numbers, int(self.first_failures[0]))
        failed = trace.violations.any(axis=1)
        return trace.select(failed) if failed.any() else None
