"""Simulating several steps ahead on a few sampled models."""

from collections.abc import Callable

import numpy as np

from shieldbench import Array, Model, Policy, Rng, Task

DIVERGED = -1e6
"""The margin of a simulation that gives NaN."""
NUMBERS_AT_ONCE = 100_000
"""Of the simulated states, so that they fit the processor's cache."""


class Lookahead:
    """The sampled dynamics, and their noise at each step, stay fixed for the filter's life.

    Args:
        task: Gives the margins.
        belief: Gives the models.
        rng: Draws them.
        models: How many; just one if the belief has nothing to vary.
        steps: How far ahead.
    """

    def __init__(self, task: Task, belief: Model, rng: Rng, models: int, steps: int) -> None:
        self.task = task
        self.belief = belief
        self.draws = belief.sample(rng, models).draws
        self.noises = np.stack([belief.noise(rng, len(self.draws)) for _ in range(steps)])

    def spread(self, x: Array) -> Array:
        """A copy of each state for each model: from (n, state) to (n, models, state)."""
        return x[:, None].repeat(len(self.draws), axis=1)

    def paths(self, x: Array, act: Callable[[int, Array], Array], steps: slice, models: Array | None = None) -> Array:
        """The states after each step, (steps, n, models, state).

        Args:
            x: Where each model starts, (n, models, state).
            act: From the step's number, counted from 0, and its states to actions. It gets and gives a row for each
                model of each row of x, in that order.
            steps: The part of the lookahead to simulate.
            models: The indices of each row's models, (n, models); by default all.
        """
        chosen = np.tile(np.arange(len(self.draws)), len(x)) if models is None else models.ravel()
        noises = self.noises[steps][:, chosen]
        states = self.belief.rollout(x.reshape(len(chosen), -1), act, len(noises), self.draws[chosen], noises)
        return states.reshape(len(noises), *x.shape)

    def margins(self, x: Array, act: Callable[[int, Array], Array], steps: int | None = None) -> Array:
        """The worst margin over the models after each step, (n, steps).

        Args:
            x: (n, state)
            act: From the step's number and its states, (n, models, state), to actions that broadcast to
                (n, models, action).
            steps: By default the whole lookahead.
        """
        n = len(x)
        models = len(self.draws)
        steps = steps or len(self.noises)
        states = self.spread(x)
        steps_at_once = max(1, NUMBERS_AT_ONCE // states.size)
        first = 0

        def act_on_rows(step: int, rows: Array) -> Array:
            u = act(first + step, rows.reshape(n, models, -1))
            return np.broadcast_to(u, (n, models, self.task.actions.size)).reshape(len(rows), -1)

        worst = np.empty((n, steps))
        while first < steps:
            last = min(first + steps_at_once, steps)
            path = self.paths(states, act_on_rows, slice(first, last))
            margins = self.task.margin(path.reshape(-1, x.shape[1]))
            worst[:, first:last] = margins.reshape(-1, n, models).min(axis=2).T
            states = path[-1]
            first = last
        return np.asarray(np.nan_to_num(worst, nan=DIVERGED))


def plans_of_policy(task: Task, belief: Model, policy: Policy, x: Array, first: Array, steps: int) -> Array:
    """The actions, (n, steps, action), when the policy takes over after a first one, on the mean model.

    Args:
        task: Its rest action stands in where the simulation gives NaN.
        belief: Gives the mean model.
        policy: Acts from the second step on.
        x: (n, state)
        first: (n, action)
        steps: The first included.
    """
    actions = [first]

    def act(step: int, states: Array) -> Array:
        if step:
            actions.append(policy(states))
        return actions[-1]

    if steps > 1:
        actions.append(policy(belief.rollout(x, act, steps - 1)[-1]))
    return without_nan(task, np.stack(actions, axis=1))


def without_nan(task: Task, actions: Array) -> Array:
    """With the rest action in place of NaN, (..., action), so that one diverged simulation spoils no later plan."""
    lost = np.isnan(actions)
    return np.where(lost, task.rest_action, actions) if lost.any() else actions
