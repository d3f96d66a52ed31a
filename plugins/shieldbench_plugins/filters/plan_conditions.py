"""What a certified plan must meet: the task's limits at each step, and a terminal set at its end."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from shieldbench import Array, Model, Policy, Rng, Task, stored_as
from shieldbench_plugins.numerics.differences import forward_differences
from shieldbench_plugins.safety.barriers.faceted import Faceted, Polytope
from shieldbench_plugins.tasks.affine import Stabilisable

FAR = 1e3
"""Larger margins count as this one, so that an infinite one has a slope."""


@stored_as("barrier.task_margins")
@dataclass(frozen=True)
class TaskMargins(Faceted):
    """A face for each of the task's constraints."""

    task: Task

    def faces(self, x: Array) -> Array:
        return np.asarray(np.minimum(self.task.margins(x), FAR))


def limits_of(task: Task) -> Faceted:
    """The task's margins. Where they are those of a box, each side gets a face, so that all are smooth."""
    if not (isinstance(task, Stabilisable) and type(task).margins is Stabilisable.margins):
        return TaskMargins(task)
    middle = np.zeros(task.states.size)
    middle[task.limited] = (task.limits.low[task.limited] + task.limits.high[task.limited]) / 2
    return Polytope.of_box(task.limits, middle)


def along_paths(function: Callable[[Array], Array], states: Array) -> Array:
    """Apply a function of (m, state) to states with any leading axes."""
    return function(states.reshape(-1, states.shape[-1])).reshape(*states.shape[:-1], -1)


@stored_as("barrier.recoverable_set")
@dataclass(frozen=True)
class RecoverableSet(Faceted):
    """Where a policy keeps the limits for some steps on the mean model: a face for each limit after each step.

    Args:
        limits: To keep.
        belief: Gives the mean model.
        policy: Acts.
        steps: How many.
    """

    limits: Faceted
    belief: Model
    policy: Policy
    steps: int

    def faces(self, x: Array) -> Array:
        states = self.belief.rollout(x, lambda _, states: self.policy(states), self.steps)
        return along_paths(self.limits.faces, states).swapaxes(0, 1).reshape(len(x), -1)


def slopes_of(barrier: Faceted, x: Array, axes: Array) -> Array:
    """Of each face at each state of x, (n, state), along the given axes at least: (n, faces, state)."""
    if isinstance(barrier, Polytope):
        return np.broadcast_to(-barrier.normals.T, (len(x), *barrier.normals.T.shape))
    _, slopes = forward_differences(barrier.faces, x, axes)
    return slopes


class Tube:
    """How the belief scatters the runs of a policy.

    Args:
        belief: Gives a draw and noise to each run.
        policy: Acts.
        starts: (starts, state)
        samples: Runs from each start.
        steps: Of each run.
        rng: Draws from the belief.
    """

    def __init__(self, belief: Model, policy: Policy, starts: Array, samples: int, steps: int, rng: Rng) -> None:
        x = starts.repeat(samples, 0)
        draws = belief.draw(rng, len(x))
        noises = [belief.noise(rng, len(x)) for _ in range(steps)]
        states = belief.rollout(x, lambda _, states: policy(states), steps, draws, noises)
        self.states = np.concatenate([x[None], states]).reshape(steps + 1, len(starts), samples, -1)

    def deviation(self, function: Callable[[Array], Array], steps: slice) -> Array:
        """Of a function of the state, (steps, outputs), averaged over the starts. Step 0 is the start."""
        values = along_paths(function, self.states[steps])
        return np.asarray(values.std(axis=2).mean(axis=1))
