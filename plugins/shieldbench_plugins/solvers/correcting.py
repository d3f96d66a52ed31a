"""What the filters that search for an action have in common."""

from abc import abstractmethod

import numpy as np

from shieldbench import Array, Decision, Filter, Rng, Task


class CorrectingFilter(Filter):
    """Tests only valid actions against its condition, and calls no other action feasible."""

    def __init__(self, task: Task) -> None:
        self.task = task

    @abstractmethod
    def correct(self, x: Array, u: Array) -> tuple[Array, Array]:
        """The actions to apply, (n, action), and whether each meets the condition, (n,). NaN never does.

        Args:
            x: The states, (n, state).
            u: The valid actions that are nearest to the proposed ones, (n, action).
        """

    def decide(self, x: Array, u: Array) -> Decision:
        action, feasible = self.correct(x, self.task.nearest_action(u))
        return Decision.of(u, action, feasible & self.task.allows(action))


class RandomizedFilter(CorrectingFilter):
    """Its random numbers are the same for every row, so that no episode depends on the others in its batch."""

    def __init__(self, task: Task, rng: Rng) -> None:
        super().__init__(task)
        self._seed = int(rng.integers(2**63))
        self.reset()

    def reset(self) -> None:
        self.rng = np.random.default_rng(self._seed)


def half_widths(task: Task) -> Array:
    """Of the valid actions, along each axis of the task's embedding, (embedding,)."""
    points = task.embed(task.random_actions(np.random.default_rng(0), 256))
    return np.asarray(np.ptp(points, axis=0) / 2)


def along_segment(task: Task, start: Array, end: Array, shares: Array) -> Array:
    """Valid actions on the way from one action to another, (n, k, action).

    Args:
        task: Gives the embedding, in which the way is straight.
        start: (n, action)
        end: (n, action)
        shares: Of the way, (k,).
    """
    origin = task.embed(start)[:, None]
    return task.project(origin + shares[:, None] * (task.embed(end)[:, None] - origin))


def blend(task: Task, start: Array, end: Array, share: float) -> Array:
    """The valid action at a weighted mean of two actions, (n, action) each; `share` is the weight of `end`."""
    return task.project((1 - share) * task.embed(start) + share * task.embed(end))


def nan_as_worst(slack: Array) -> Array:
    """Minus infinity in place of NaN, which then meets no condition and loses every comparison."""
    return np.asarray(np.fmax(slack, -np.inf))
