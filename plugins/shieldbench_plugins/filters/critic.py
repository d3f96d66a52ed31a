"""A shield that passes the actions which a safety critic allows. It needs no model."""

from functools import cached_property
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from shieldbench import Array, Decision, Filter, FilterPlugin, Policy, Rng, SafetyCritic, Task, Unsupported
from shieldbench_plugins.numerics.grid import lattice
from shieldbench_plugins.safety.critics.scores import NetworkCritic, Safest

LATTICE_POINTS, MOST_ACTION_AXES = 81, 10
SEGMENT = np.linspace(0, 1, 17)[1:, None]


class Shield(Filter):
    """Its random numbers are the same for every row, so that no episode depends on the others in its batch."""

    def __init__(
        self, settings: "CriticShield", task: Task, critic: SafetyCritic, recovery: Policy | None, seed: int
    ) -> None:
        self.settings, self.task, self.critic, self.recovery, self.seed = settings, task, critic, recovery, seed
        learned = critic if isinstance(critic, NetworkCritic) else None
        own_threshold = learned.threshold if learned else 0.0
        self.threshold = own_threshold if settings.threshold is None else settings.threshold
        self.safest = Safest(learned.scores) if learned else None
        self.reset()

    def reset(self) -> None:
        self.rng = np.random.default_rng(self.seed)

    @cached_property
    def lattice(self) -> Array:
        if self.task.choices is not None:
            return self.task.choices
        box = self.task.actions
        return lattice(box, max(2, round(LATTICE_POINTS ** (1 / box.size))))

    def candidates(self, x: Array) -> Array:
        fixed = np.broadcast_to(self.lattice, (len(x), *self.lattice.shape))
        if self.safest is None or self.task.choices is not None:
            return fixed
        return np.concatenate([fixed, self.safest(x)[:, None]], axis=1)

    def room(self, x: Array, actions: Array) -> Array:
        """The critic's value above the threshold, for actions (n, k, action)."""
        n, k, size = actions.shape
        return self.critic(x.repeat(k, 0), actions.reshape(-1, size)).reshape(n, k) - self.threshold

    def safe_set(self, x: Array) -> Array:
        return np.asarray((self.room(x, self.candidates(x)) >= 0).any(axis=1))

    def decide(self, x: Array, u: Array) -> Decision:
        chance, action, feasible = self.rng.random(), u.copy(), self.critic(x, u) >= self.threshold
        if (rows := ~feasible).any():
            action[rows], feasible[rows] = self._replace(x[rows], u[rows], chance)
        return Decision.of(u, action, feasible)

    def _replace(self, x: Array, u: Array, chance: float) -> tuple[Array, Array]:
        if self.recovery is not None:
            action = self.recovery(x)
            return action, self.critic(x, action) >= self.threshold
        rows, candidates = np.arange(len(x)), self.candidates(x)
        room = self.room(x, candidates)
        allowed, feasible = room >= 0, room.max(axis=1) >= 0
        if self.settings.replacement == "random":
            reached = allowed.cumsum(axis=1)
            picks = (reached > chance * reached[:, -1:]).argmax(axis=1)
        else:
            picks = np.where(allowed, self.task.distance(candidates, u[:, None]), np.inf).argmin(axis=1)
        # A learned critic's value can saturate where nothing is allowed; its safest action still tells them apart.
        least_risky = candidates[rows, room.argmax(axis=1)] if self.safest is None else self.safest(x)
        action = np.where(feasible[:, None], candidates[rows, picks], least_risky)
        if self.task.choices is None and self.settings.replacement == "nearest":
            action, found = self._approach(x, u, action)
            feasible |= found
        return action, feasible

    def _approach(self, x: Array, u: Array, action: Array) -> tuple[Array, Array]:
        """The first allowed point on the way from the proposed action to the chosen one, and whether there is any."""
        origin = self.task.embed(u)[:, None]
        points = self.task.project(origin + SEGMENT * (self.task.embed(action)[:, None] - origin))
        allowed = self.room(x, points) >= 0
        found = np.asarray(allowed.any(axis=1))
        return np.where(found[:, None], points[np.arange(len(x)), allowed.argmax(axis=1)], action), found


class CriticShield(FilterPlugin, name="critic_shield"):
    """Passes an action whose critic value reaches the threshold; else applies an allowed one, or the safest."""

    critic: str = "critic"
    threshold: float | None = Field(None, description="default: the one that the critic was trained with, or 0")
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
        return Shield(self, task, critic, recovery, int(rng.integers(2**63)))
