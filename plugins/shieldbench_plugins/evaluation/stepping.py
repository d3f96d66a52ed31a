"""Ways to use the closed loop at chosen states."""

from dataclasses import dataclass

import numpy as np

from shieldbench import Array, ClosedLoop, Filter, Model, Step, Task


@dataclass(frozen=True)
class Scripted(Model):
    """Moves to given states, whatever the action."""

    x_next: Array
    """(n, state), or one for all, (state,)."""

    def transition(self, x: Array, u: Array, draw: Array | None, noise: Array | None) -> Array:
        return np.broadcast_to(self.x_next, x.shape)


def warm_step(loop: ClosedLoop, proposed: Array, warm_up: int) -> Step:
    """A step of the loop, after its filter has made `warm_up` decisions about the same estimates and actions."""
    if loop.filter is not None:
        for _ in range(warm_up):
            loop.filter.decide(loop.estimate, proposed)
    return loop.step(proposed)


def decide_at(task: Task, filter: Filter, seen: Array, proposed: Array, warm_up: int = 0) -> Step:
    """The decisions of a filter that starts afresh, checked as in an episode. No plant moves.

    Args:
        task: Says which actions are valid.
        filter: It is reset.
        seen: The states that the filter gets, (n, state).
        proposed: (n, action)
        warm_up: As in `warm_step`.
    """
    unused = np.random.default_rng(0)
    return warm_step(ClosedLoop(task, Scripted(seen), seen, unused, filter=filter), proposed, warm_up)
