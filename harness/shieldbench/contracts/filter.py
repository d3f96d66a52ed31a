"""Safety filters."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, ClassVar, Self

import numpy as np

from shieldbench.contracts.arrays import Array
from shieldbench.contracts.memory import Copier
from shieldbench.contracts.plugin import Plugin


class Status(IntEnum):
    PASSED = 0
    MODIFIED = 1
    INFEASIBLE = 2
    """No action met the filter's condition; the one returned is its least risky, or its backup's."""


@dataclass(frozen=True)
class Decision:
    """A filter's answer for a batch of n states."""

    action: Array
    """(n, action)"""
    status: Array
    """A `Status` for each, (n,)."""
    diagnostics: Mapping[str, Array] = field(default_factory=dict)
    """Numbers per state, (n,) each. They are stored with the trace, and their means join the tables."""

    @classmethod
    def of(cls, proposed: Array, action: Array, feasible: Array | bool = True, **diagnostics: Array) -> Self:
        """Derive the status from whether the action differs from the proposed one.

        Args:
            proposed: (n, action)
            action: (n, action)
            feasible: Whether the action meets the filter's condition, (n,) or one for all. NaN counts as no.
            diagnostics: (n,) each.
        """
        changed = (action != proposed).any(axis=-1)
        met = np.abs(np.asarray(feasible, float)) > 0
        return cls(action, np.where(met, changed, Status.INFEASIBLE).astype(np.int8), diagnostics)


class FilterPlugin(Plugin):
    """Builds a `Filter`. It may ask for the belief, never for the plant."""

    kind: ClassVar[str] = "filter"


class Filter(ABC):
    """Changes a proposed action as little as it can to keep the system safe (eq. 2)."""

    @abstractmethod
    def decide(self, x: Array, u: Array) -> Decision:
        """Filter a batch. Row i belongs to the same episode until `reset`, and must not depend on the other rows.

        Args:
            x: The states, (n, state).
            u: The proposed actions, (n, action).
        """

    def reset(self) -> None:  # noqa: B027 - most filters keep no memory
        """Forget the previous steps, since new episodes begin."""

    def safe_set(self, x: Array) -> Array | None:
        """Which of the states, (n, state), the filter holds that it can keep safe, (n,); None if it has no such set."""
        return None

    def __call__(self, x: Array, u: Array) -> Decision:
        """`decide`, for a batch or for one state and action."""
        x = np.asarray(x, float)
        u = np.asarray(u, float)
        if x.ndim > 1:
            return self.decide(x, u)
        batch = self.decide(x[None], u.reshape(1, -1))
        diagnostics = {name: values[0] for name, values in batch.diagnostics.items()}
        return Decision(batch.action[0], batch.status[0], diagnostics)


@dataclass(frozen=True)
class Claim:
    """From any state in a set, a feasible decision leaves the set with probability at most `delta` (eq. 3)."""

    delta: float
    level: Callable[[Array], Array]
    """From states, (n, state), to (n,): zero or less inside the set, and growing towards its outside."""
    basis: str = ""
    """What the claim rests on, in a few words."""

    def __post_init__(self) -> None:
        if not self.delta >= 0:
            raise ValueError(f"a claim's delta is a bound on a probability, so it cannot be {self.delta}")


class ClaimingFilter(Filter):
    """A filter that is audited on the plant, provided that its plugin's `build` is annotated to return one."""

    @abstractmethod
    def claim(self) -> Claim | None:
        """None if these settings promise nothing."""


class SimpleFilter(Filter):
    """A filter written for one state at a time. Each episode gets a copy of it, so its attributes can be its memory."""

    @abstractmethod
    def choose(self, x: Array, u: Array) -> tuple[Array, bool]:
        """The action to apply, (action,), and whether it meets the filter's condition.

        Args:
            x: The state, (state,).
            u: The proposed action, (action,).
        """

    def decide(self, x: Array, u: Array) -> Decision:
        copies = copies_of(self).for_batch(len(x))
        answers = [own.choose(state, proposed) for own, state, proposed in zip(copies, x, u.copy(), strict=True)]
        actions, feasible = zip(*answers, strict=True)
        return Decision.of(u, np.array(actions, float).reshape(u.shape), np.array(feasible, float).reshape(len(x)))

    def __init_subclass__(cls, **keywords: Any) -> None:
        """Make `reset` drop the copies, whether or not the subclass's version calls its parent's."""
        super().__init_subclass__(**keywords)
        own_reset = cls.reset

        @functools.wraps(own_reset)
        def reset(self: SimpleFilter) -> None:
            own_reset(self)
            if _COPIES in vars(self):
                copies_of(self).rows = []

        cls.reset = reset  # type: ignore[assignment, method-assign]


_COPIES = "_episode_copies"


class Copies:
    """The copies of a `SimpleFilter` that serve the rows of a batch. The original never decides."""

    def __init__(self, original: SimpleFilter) -> None:
        self.original = original
        self.rows: list[SimpleFilter] = []
        self.next_episode = 0

    def for_batch(self, n: int) -> list[SimpleFilter]:
        """A batch of another size than the last one holds new episodes."""
        if len(self.rows) != n:
            self.rows = self.new(n)
        return self.rows

    def new(self, n: int) -> list[SimpleFilter]:
        """For the next n episodes."""
        return self.numbered(range(self.next_episode, self.next_episode + n))

    def numbered(self, episodes: Iterable[int]) -> list[SimpleFilter]:
        """An episode's number settles the random numbers of its copy."""
        copier = Copier(self.original)
        numbers = list(episodes)
        self.next_episode = max(numbers, default=-1) + 1
        return [copier.for_episode(episode) for episode in numbers]

    def __deepcopy__(self, memo: dict[int, Any]) -> Copies:
        """A copy of a filter starts without episodes."""
        return Copies(memo.get(id(self.original), self.original))


def copies_of(filter: SimpleFilter) -> Copies:
    attributes = vars(filter)  # works on frozen dataclasses too
    if _COPIES not in attributes:
        attributes[_COPIES] = Copies(filter)
    copies: Copies = attributes[_COPIES]
    return copies
