"""Finding the states at which a claim is hardest to keep."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from shieldbench import Array, Claim, ClosedLoop, Filter, Model, Policy, Rng, Step, Task

LEAD_IN = 5
"""Filtered steps before an excursion, beyond the delay. They give the estimator a past."""


@dataclass(frozen=True)
class Approach:
    """An episode up to a decision whose action will act near the boundary."""

    states: Array
    """The true ones, from the start to that of the decision, (steps + 1, state)."""
    sent: Array
    """The actions that were sent on the way, (steps, action)."""


@dataclass(frozen=True)
class Excursions:
    """Runs the nominal policy unfiltered, until it leaves the claim's set or `steps` have passed."""

    claim: Claim
    task: Task
    plant: Model
    nominal: Policy
    steps: int
    rng: Rng

    def boundary_states(self, starts: Array) -> Array:
        """From each start, (n, state): the last state in the set, or else the one that came nearest to leaving."""
        loop = self._loop(starts, None)
        states, _ = self._nearest_to_leaving(loop, (loop.step() for _ in range(self.steps)))
        return states

    def approaches(self, starts: Array, filter: Filter, delay: int) -> list[Approach]:
        """As `boundary_states`, for a plant with conditions. Each approach ends `delay` steps before its state."""
        loop = self._loop(starts, filter)
        history = [loop.step() for _ in range(delay)]

        def further_steps() -> Iterator[Step]:
            for number in range(LEAD_IN + self.steps):
                if number == LEAD_IN:
                    loop.filter = None
                history.append(loop.step())
                yield history[-1]

        _, lengths = self._nearest_to_leaving(loop, further_steps())
        states = np.stack([starts, *(step.x_next for step in history)], axis=1)
        sent = np.stack([step.action for step in history], axis=1)
        return [Approach(states[row, : length + 1], sent[row, :length]) for row, length in enumerate(lengths)]

    def _loop(self, starts: Array, filter: Filter | None) -> ClosedLoop:
        loop = ClosedLoop(self.task, self.plant, starts, self.rng, policy=self.nominal, filter=filter)
        loop.plant = _HeldIfDiverging(self.plant)
        return loop

    def _nearest_to_leaving(self, loop: ClosedLoop, steps: Iterable[Step]) -> tuple[Array, Array]:
        """The states, (n, state), and how many of the steps led to each, (n,)."""
        states = loop.x.copy()
        lengths = np.zeros(len(loop), int)
        highest = np.array(self.claim.level(loop.x))
        for number, step in enumerate(steps):
            level = self.claim.level(step.x_next)
            stays = step.live & ~step.crashed & (level <= 0)
            leaves = step.live & ~stays
            states[leaves] = step.x[leaves]
            lengths[leaves] = number

            nearer = stays & (level > highest)
            states[nearer] = step.x_next[nearer]
            lengths[nearer] = number + 1
            highest[nearer] = level[nearer]

            loop.alive = stays
            if not stays.any():
                break
        return states, lengths


@dataclass(frozen=True)
class _HeldIfDiverging(Model):
    """An unfiltered policy may drive a simulation to NaN, which is no fault of the filter."""

    plant: Model

    def noise(self, rng: Rng, n: int) -> Array:
        return self.plant.noise(rng, n)

    def transition(self, x: Array, u: Array, draw: Array | None, noise: Array | None) -> Array:
        x_next = self.plant.step(x.copy(), u, draw, noise)
        return np.where(np.isfinite(x_next).all(axis=1, keepdims=True), x_next, x)
