"""Uncertain dynamics, used both as the true plant and as a belief about it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from shieldbench.contracts.arrays import Array, Box, Rng
from shieldbench.contracts.conditions import Conditions
from shieldbench.contracts.derivatives import Linearization, linearize
from shieldbench.contracts.plugin import Plugin
from shieldbench.contracts.tags import stored_as
from shieldbench.contracts.task import Physics


class Uncertainty(Plugin):
    """Builds a `Model`. Set `stored = True` if it is fitted from data."""

    kind: ClassVar[str] = "uncertainty"


class Model(ABC):
    """A distribution over dynamics (Assumption 1). A draw lasts for an episode, noise for one step."""

    calls = 0
    """Transitions simulated so far."""
    conditions: ClassVar[Conditions | None] = None
    """The suite's sensor, delay and estimator, which every `ClosedLoop` applies. Only a plant has them."""

    def draw(self, rng: Rng, n: int) -> Array:
        """n independent dynamics, each encoded as a row, (n, any). No columns if the dynamics are known."""
        return np.empty((n, 0))

    def noise(self, rng: Rng, n: int) -> Array:
        """n independent rows of raw noise, (n, any), which `transition` may scale by the state."""
        return np.empty((n, 0))

    @abstractmethod
    def transition(self, x: Array, u: Array, draw: Array | None, noise: Array | None) -> Array:
        """The next states, (n, state), as a pure function of the arguments.

        Args:
            x: (n, state)
            u: (n, action)
            draw: Rows from `draw`; None for the mean dynamics.
            noise: Rows from `noise`; None for no noise.
        """

    def rollout(
        self,
        x: Array,
        act: Callable[[int, Array], Array],
        steps: int,
        draw: Array | None = None,
        noise: Sequence[Array] | Array | None = None,
    ) -> Array:
        """The states after each of several steps, (steps, n, state). Override it where many at once are cheaper.

        Args:
            x: The first states, (n, state).
            act: From the step's number and its states to the actions, (n, action).
            steps: How many.
            draw: As in `transition`.
            noise: As in `transition`, for each step.
        """
        states = np.empty((steps, *x.shape))
        for step in range(steps):
            x = self.step(x, act(step, x), draw, None if noise is None else noise[step])
            states[step] = x
        return states

    def linearize(self, x: Array, u: Array, bounds: Box) -> Linearization:
        """The mean dynamics and their Jacobians, by finite differences. Override it where they are known.

        Args:
            x: (n, state)
            u: (n, action)
            bounds: On the action; the task's `actions`.
        """
        return linearize(self.step, x, u, bounds)

    @property
    def disturbance_bound(self) -> float | None:
        """How far noise can move the next state, in the Euclidean norm, if that is bounded (Assumption 3)."""
        return None

    @property
    def mean_physics(self) -> Physics | None:
        """The task's parameters under the mean dynamics, if those are the task's own equations."""
        return None

    @property
    def lipschitz(self) -> float | None:
        """A proved Lipschitz constant of every draw without noise, in the Euclidean norm of (state, action)."""
        return None

    def gaussian_scale(self, *, noisy: bool = True) -> float | None:
        """A number s such that the next state is Gaussian around the mean dynamics, with covariance at most s^2 I."""
        return 0.0 if self.is_certain(noisy=noisy) else None

    def quadrature(self, nodes: int, *, noisy: bool = True) -> Sample | None:
        """Weighted members that integrate over the model, with `nodes` per random axis, if it has such a rule."""
        return Sample(self, np.empty((1, 0)), None, np.ones(1)) if self.is_certain(noisy=noisy) else None

    def is_certain(self, *, noisy: bool = True) -> bool:
        """Whether there is nothing to vary."""
        rng = np.random.default_rng(0)
        return not (self.draw(rng, 1).size or (noisy and self.noise(rng, 1).size))

    def step(self, x: Array, u: Array, draw: Array | None = None, noise: Array | None = None) -> Array:
        """`transition`, counted."""
        self.count(len(x))
        return self.transition(x, u, draw, noise)

    def count(self, transitions: int) -> None:
        """Add to `calls`. Needed only for transitions that were simulated without `step`."""
        vars(self)["calls"] = self.calls + transitions  # works on frozen dataclasses too

    def sample(self, rng: Rng, n: int, *, noisy: bool = True) -> Sample:
        """n dynamics with one step's noise each; just one if there is nothing to vary."""
        draws = self.draw(rng, n)
        noises = self.noise(rng, n)
        if not draws.size and not (noisy and noises.size):
            n = 1
        return Sample(self, draws[:n], noises[:n] if noisy else None)


@stored_as("model.sample")
@dataclass(frozen=True)
class Sample:
    """A fixed set of dynamics from a model."""

    model: Model
    draws: Array
    noises: Array | None
    weights: Array | None = None
    """Of a quadrature rule; None if the members are equally likely."""

    def __len__(self) -> int:
        return len(self.draws)

    def step(self, x: Array, u: Array) -> Array:
        """The next state of every row under every member, (n, members, state).

        Args:
            x: (n, state)
            u: (n, action)
        """
        n = len(x)
        members = len(self)
        noises = None if self.noises is None else np.tile(self.noises, (n, 1))
        x_next = self.model.step(x.repeat(members, 0), u.repeat(members, 0), np.tile(self.draws, (n, 1)), noises)
        return x_next.reshape(n, members, x.shape[1])
