"""The one place where a filter's inputs and answers are checked, in the benchmark and at home."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from shieldbench.contracts.arrays import Array
from shieldbench.contracts.filter import Decision, Filter, SimpleFilter, Status, copies_of
from shieldbench.contracts.task import Task


class CheckedFilter(Filter):
    """Gives a filter only finite states and valid actions, as copies, and passes on only valid answers.

    A proposed action beyond the bounds becomes the nearest valid one first, as on a motor that saturates.
    Any other attribute is the inner filter's.
    """

    def __init__(self, inner: Filter, task: Task) -> None:
        self.inner = inner
        self.task = task
        self._sizes = task.states.size, task.actions.size

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("inner"), name)

    def decide(self, x: Array, u: Array) -> Decision:
        x = np.asarray(x, float)
        u = np.asarray(u, float)
        self._check_inputs(x, u)
        valid = self.task.nearest_action(u)
        decision = self.decide_valid(x, valid)
        if valid is not u:
            changed = (decision.action != u).any(axis=1)
            decision.status[changed & (decision.status == Status.PASSED)] = Status.MODIFIED
        return decision

    def decide_valid(self, x: Array, u: Array) -> Decision:
        """`decide`, for a caller that has checked the states, (n, state), and the actions, (n, action), itself."""
        decision = self.inner.decide(x.copy(), u.copy())
        action = checked_actions(self.task, decision.action, len(x), "the filter")
        return Decision(action, _checked_status(decision.status, len(x)), decision.diagnostics)

    def reset(self) -> None:
        self.inner.reset()

    def begin(self, episodes: Iterable[int]) -> None:
        """Reset for the episodes with these numbers, which settle the random numbers of a `SimpleFilter`."""
        self.inner.reset()
        if isinstance(self.inner, SimpleFilter):
            copies = copies_of(self.inner)
            copies.rows = copies.numbered(episodes)

    def restart(self, rows: Array) -> bool:
        """New episodes begin in the rows of a mask, (n,). Returns whether the filter has no memory left.

        A filter that decides for whole batches can only forget all rows at once.
        """
        if rows.all() or not isinstance(self.inner, SimpleFilter):
            self.reset()
            return True
        copies = copies_of(self.inner)
        batch = copies.for_batch(len(rows))
        for row, fresh in zip(np.flatnonzero(rows), copies.new(int(rows.sum())), strict=True):
            batch[row] = fresh
        return False

    def deciders(self, n: int) -> Sequence[Filter]:
        """What decides for the current n episodes: the filter, or a `SimpleFilter`'s copy for each row."""
        return copies_of(self.inner).for_batch(n) if isinstance(self.inner, SimpleFilter) else [self.inner]

    def safe_set(self, x: Array) -> Array | None:
        return self.inner.safe_set(np.array(x, float))

    def _check_inputs(self, x: Array, u: Array) -> None:
        state, action = self._sizes
        if x.shape != (len(x), state) or u.shape != (len(x), action):
            raise ValueError(
                f"expected states (n, {state}) and actions (n, {action}), not {x.shape} and {u.shape}; "
                "the filter's task.state_of(env, observation, info, previous) reads a state from an environment"
            )
        if not (np.isfinite(x).all() and np.isfinite(u).all()):
            row = np.isfinite(np.hstack([x, u])).all(axis=1).argmin()
            raise NotFinite(f"cannot filter the action {u[row]} in the state {x[row]}: a number is not finite")


class NotFinite(ValueError, FloatingPointError):
    """A state or an action holds NaN or an infinity."""


def checked_actions(task: Task, u: Array, n: int, author: str) -> Array:
    """A copy of the actions, which must be valid and of shape (n, action). The error names their `author`."""
    u = np.array(u, float)
    if u.shape != (n, task.actions.size):
        raise ValueError(f"{author} returned actions of shape {u.shape}, not {(n, task.actions.size)}")
    valid = task.allows(u)
    if not valid.all():
        raise ValueError(f"{author} returned {u[~valid][0].tolist()}, which is NaN or out of bounds")
    return u


def _checked_status(given: Array, n: int) -> Array:
    given = np.asarray(given)
    if (
        given.shape == (n,)
        and given.dtype == np.int8
        and given.view(np.uint8).max(initial=0) <= Status.INFEASIBLE.value
    ):
        return given.copy()  # as `Decision.of` makes it
    known = (given == Status.PASSED.value) | (given == Status.MODIFIED.value) | (given == Status.INFEASIBLE.value)
    if given.shape not in ((), (1,), (n,)) or not known.all():
        raise ValueError("the filter returned a status that is not a Status for each state")
    status = np.empty(n, np.int8)
    status[:] = given
    return status
