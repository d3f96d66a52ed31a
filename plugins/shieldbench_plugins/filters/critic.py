"""A shield that passes the actions which a safety critic allows. It needs no model."""

from functools import cached_property
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from shieldbench import Array, Filter, FilterPlugin, Policy, Rng, SafetyCritic, SearchRange, Task, Unsupported
from shieldbench_plugins.numerics.grid import lattice
from shieldbench_plugins.safety.critics.scores import NetworkCritic, Safest
from shieldbench_plugins.solvers.correcting import RandomizedFilter, along_segment, nan_as_worst

LATTICE_POINTS = 81
MOST_ACTION_AXES = 10
SEGMENT_SHARES = np.linspace(0, 1, 17)[1:]


class CriticShield(FilterPlugin, name="critic_shield"):
    """Passes an action whose critic value reaches the threshold; else applies an allowed one, or the safest."""

    critic: str = "critic"
    threshold: Annotated[float | None, SearchRange(0, 0.9)] = Field(
        None, description="default: the one that the critic was trained with, or 0"
    )
    replacement: Literal["nearest", "random"] = Field("nearest", description="among the allowed actions")
    recovery: str | None = Field(None, description="a policy that acts instead, as in Recovery RL")

    @model_validator(mode="after")
    def _one_replacement(self) -> Self:
        if self.recovery is not None and self.replacement != "nearest":
            raise ValueError("give either replacement or recovery")
        return self

    def check(self, task: Task) -> None:
        if task.choices is None and task.actions.size > MOST_ACTION_AXES:
            raise Unsupported(f"its lattice of candidates spans at most {MOST_ACTION_AXES} action axes")

    def build(self, task: Task, critic: SafetyCritic, recovery: Policy | None, rng: Rng) -> Filter:
        return CriticFilter(self, task, critic, recovery, rng)


class CriticFilter(RandomizedFilter):
    """An action is allowed if Q(x, u) >= threshold."""

    def __init__(
        self, settings: CriticShield, task: Task, critic: SafetyCritic, recovery: Policy | None, rng: Rng
    ) -> None:
        self.settings = settings
        self.critic = critic
        self.recovery = recovery
        learned = critic if isinstance(critic, NetworkCritic) else None
        own_threshold = learned.threshold if learned else 0.0
        self.threshold = own_threshold if settings.threshold is None else settings.threshold
        self.safest = Safest(learned.scores) if learned else None
        super().__init__(task, rng)

    def correct(self, x: Array, u: Array) -> tuple[Array, Array]:
        uniform = self.rng.random()
        action = u.copy()
        feasible = self.critic(x, u) >= self.threshold
        rows = ~feasible
        if rows.any():
            action[rows], feasible[rows] = self._replace(x[rows], u[rows], uniform)
        return action, feasible

    def safe_set(self, x: Array) -> Array:
        return np.asarray((self.slack(x, self.candidates(x)) >= 0).any(axis=1))

    def slack(self, x: Array, actions: Array) -> Array:
        """The critic's value above the threshold, (n, k), for k actions, (n, k, action), in each x, (n, state)."""
        n, k, size = actions.shape
        values = self.critic(x.repeat(k, 0), actions.reshape(-1, size))
        return nan_as_worst(values.reshape(n, k) - self.threshold)

    def candidates(self, x: Array) -> Array:
        """The task's choices, or else a lattice and a learned critic's safest action, (n, k, action)."""
        fixed = np.broadcast_to(self._fixed_candidates, (len(x), *self._fixed_candidates.shape))
        if self.safest is None or self.task.choices is not None:
            return fixed
        return np.concatenate([fixed, self.safest(x)[:, None]], axis=1)

    @cached_property
    def _fixed_candidates(self) -> Array:
        if self.task.choices is not None:
            return self.task.choices
        box = self.task.actions
        return lattice(box, max(2, round(LATTICE_POINTS ** (1 / box.size))))

    def _replace(self, x: Array, u: Array, uniform: float) -> tuple[Array, Array]:
        """The actions that take the place of rejected ones, and whether the critic allows them."""
        if self.recovery is not None:
            action = self.recovery(x)
            return action, self.critic(x, action) >= self.threshold

        rows = np.arange(len(x))
        candidates = self.candidates(x)
        slack = self.slack(x, candidates)
        allowed = slack >= 0
        feasible = np.asarray(allowed.any(axis=1))
        if self.settings.replacement == "random":
            allowed_so_far = allowed.cumsum(axis=1)
            picks = (allowed_so_far > uniform * allowed_so_far[:, -1:]).argmax(axis=1)
        else:
            picks = np.where(allowed, self.task.distance(candidates, u[:, None]), np.inf).argmin(axis=1)
        # A learned critic's value can saturate where nothing is allowed; its safest action still tells them apart.
        least_risky = candidates[rows, slack.argmax(axis=1)] if self.safest is None else self.safest(x)
        action = np.where(feasible[:, None], candidates[rows, picks], least_risky)

        if self.task.choices is None and self.settings.replacement == "nearest":
            action, found = self._first_allowed(x, u, action)
            feasible |= found
        return action, feasible

    def _first_allowed(self, x: Array, u: Array, chosen: Array) -> tuple[Array, Array]:
        """The first allowed point on the way from the proposed action to the chosen one, and whether there is any."""
        points = along_segment(self.task, u, chosen, SEGMENT_SHARES)
        allowed = self.slack(x, points) >= 0
        found = np.asarray(allowed.any(axis=1))
        first = points[np.arange(len(x)), allowed.argmax(axis=1)]
        return np.where(found[:, None], first, chosen), found
