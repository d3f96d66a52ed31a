"""The closed loop: policy, filter, delay, plant, sensor and estimator, for a batch of episodes."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from shieldbench.contracts.arrays import Array, Rng
from shieldbench.contracts.filter import Decision, Filter
from shieldbench.contracts.model import Model
from shieldbench.contracts.products import Policy
from shieldbench.contracts.task import Task
from shieldbench.simulation.chance import Chance, EpisodeChance
from shieldbench.simulation.checked import CheckedFilter, checked_actions
from shieldbench.simulation.sensing import Sensing


@dataclass(frozen=True, slots=True)
class Step:
    """One step of n episodes. States are (n, state), actions (n, action), and the rest (n,)."""

    x: Array
    """The true state."""
    estimate: Array
    """What policy and filter saw of it."""
    proposed: Array
    action: Array
    """What the filter made of the proposed action."""
    acted: Array
    """What the plant took: `action`, or under a delay an earlier one."""
    x_next: Array
    status: Array
    diagnostics: Mapping[str, Array]
    live: Array
    """False where the episode had crashed before. Its state then stays."""
    crashed: Array
    """Whether it has crashed by the end of this step."""


class Diverged(FloatingPointError):
    def __init__(self, row: int) -> None:
        super().__init__("the dynamics returned a state that is not finite")
        self.row = row


class ClosedLoop:
    """Steps n episodes together. Policy and filter get copies of the estimate, and never the state.

    Args:
        task: Says which actions are valid, and which states have crashed.
        plant: The model to step. If it has `conditions`, they apply.
        x: The start states, (n, state).
        chance: A generator, or a `Chance` that supplies the random numbers.
        policy: Proposes the actions, unless `step` is given them.
        filter: Changes them.
        draws: The dynamics of each episode, as from `plant.draw`; by default new ones.
        noisy: False leaves out the plant's noise.
    """

    def __init__(
        self,
        task: Task,
        plant: Model,
        x: Array,
        chance: Rng | Chance,
        *,
        policy: Policy | None = None,
        filter: Filter | None = None,
        draws: Array | None = None,
        noisy: bool = True,
    ) -> None:
        self.task = task
        self.plant = plant
        self.chance = chance if isinstance(chance, Chance) else Chance(chance)
        self.policy = policy
        self.filter = None if filter is None else CheckedFilter(filter, task)
        self.noisy = noisy
        self.x = np.array(x, float)
        """The true states, (n, state)."""
        self.draws = self._new_draws(len(x)) if draws is None else draws
        self.alive = np.ones(len(x), bool)
        """False after a crash."""
        self._sensing = plant.conditions and Sensing(task, plant.conditions, self.x, self.chance)
        self.estimate: Array = self._sensing.estimate() if self._sensing else self.x
        """What a controller knows of the states, (n, state)."""
        self._shown = self.estimate  # as `estimate`, but a crashed row keeps its last live one
        self.filter_is_fresh = True
        """Whether the filter has nothing to remember, so that `snapshot` holds all."""
        if self.filter:
            self.filter.begin(chance.episodes if isinstance(chance, EpisodeChance) else range(len(x)))

    def __len__(self) -> int:
        return len(self.x)

    def step(self, proposed: Array | None = None) -> Step:
        """Advance every episode by one step.

        Args:
            proposed: The actions to filter, (n, action); by default the policy's.
        """
        x = self.x
        shown = self._shown
        live = self.alive
        already_checked = proposed is None and self._sensing is None
        proposed = self._propose() if proposed is None else proposed
        decision = self._decide(proposed, already_checked)
        acted = self._sensing.observer.send(decision.action) if self._sensing else decision.action
        self.x = self._advance(acted)
        self.alive = live & ~self.task.crashed(self.x)
        self.estimate = self._sensing.after(acted, self.x) if self._sensing else self.x
        self._shown = self.estimate if self.alive.all() else np.where(self.alive[:, None], self.estimate, shown)
        return Step(
            x, shown, proposed, decision.action, acted, self.x, decision.status, decision.diagnostics, live, ~self.alive
        )

    def restart(self, rows: Array, x: Array, draws: Array | None = None) -> None:
        """Begin new episodes in some rows.

        Args:
            rows: A mask, (n,), with k rows set.
            x: Their start states, (k, state).
            draws: Their dynamics; by default new ones.
        """
        self.x = _replaced(self.x, rows, x)
        self.draws = _replaced(self.draws, rows, self._new_draws(len(x)) if draws is None else draws)
        self.alive = self.alive | rows
        if self._sensing:
            self._sensing.restart(rows, x)
        self.estimate = self._sensing.estimate() if self._sensing else self.x
        self._shown = _replaced(self._shown, rows, self.estimate[rows])
        if self.filter:
            self.filter_is_fresh = self.filter.restart(rows)

    def keep(self, rows: Array) -> None:
        """Go on with only these rows: a mask, or indices, which may repeat. A filter starts afresh."""
        self.restore({name: values[rows] for name, values in self.snapshot().items()})

    def snapshot(self) -> dict[str, Array]:
        """All that the episodes remember, but for the filter's memory. Each array has a row per episode."""
        own = {"x": self.x, "draws": self.draws, "alive": self.alive, "estimate": self.estimate, "shown": self._shown}
        return own | (self._sensing.snapshot() if self._sensing else {})

    def restore(self, snapshot: Mapping[str, Array]) -> None:
        """Go on from a `snapshot`. A filter starts afresh."""
        self.x = snapshot["x"]
        self.draws = snapshot["draws"]
        self.alive = snapshot["alive"]
        self.estimate = snapshot["estimate"]
        self._shown = snapshot["shown"]
        if self._sensing:
            self._sensing.restore(snapshot)
        if self.filter:
            self.filter.reset()
            self.filter_is_fresh = True

    def _new_draws(self, n: int) -> Array:
        return self.chance.per_episode("plant", self.plant.draw, n)

    def _propose(self) -> Array:
        if self.policy is None:
            raise ValueError("a closed loop without a policy needs the actions of each step")
        uniform = self.chance.for_policy(self.policy, len(self))
        return checked_actions(self.task, self.policy.act(self._shown.copy(), uniform), len(self), "the nominal policy")

    def _decide(self, proposed: Array, already_checked: bool) -> Decision:
        if self.filter is None:
            return Decision(proposed, np.zeros(len(self), np.int8))
        self.filter_is_fresh = False
        decide = self.filter.decide_valid if already_checked else self.filter.decide
        return decide(self._shown, proposed)

    def _advance(self, u: Array) -> Array:
        noise = self.chance.per_step("noise", self.plant.noise, len(self)) if self.noisy else None
        if self.alive.all():
            x_next = np.array(self.plant.step(self.x.copy(), u.copy(), self.draws, noise), float)
        else:
            x_next = self.x.copy()
            rows = self.alive
            if rows.any():
                own_noise = None if noise is None else noise[rows]
                x_next[rows] = self.plant.step(self.x[rows], u[rows], self.draws[rows], own_noise)
        if not np.isfinite(x_next).all():
            raise Diverged(int(np.isfinite(x_next).all(axis=1).argmin()))
        return x_next


def _replaced(array: Array, rows: Array, values: Array) -> Array:
    """A copy, since earlier steps hold the array."""
    array = array.copy()
    array[rows] = values
    return array
