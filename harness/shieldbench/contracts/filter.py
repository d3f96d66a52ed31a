"""Safety filters."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import ClassVar, Self

import numpy as np

from shieldbench.contracts.arrays import Array
from shieldbench.contracts.plugin import Plugin


class Status(IntEnum):
    PASSED = 0
    MODIFIED = 1
    INFEASIBLE = 2
    """No action met the filter's condition; the one returned is its least risky, or its backup's."""


@dataclass(frozen=True)
class Decision:
    action: Array
    status: Array
    diagnostics: Mapping[str, Array] = field(default_factory=dict)
    """Numbers per state, (n,) each. They are stored with the trace, and their means join the tables."""

    @classmethod
    def of(cls, proposed: Array, action: Array, feasible: Array | bool = True, **diagnostics: Array) -> Self:
        """Derive the status from whether the action differs from the proposed one."""
        changed = (action != proposed).any(axis=-1)
        return cls(action, np.where(feasible, changed, Status.INFEASIBLE).astype(np.int8), diagnostics)


class FilterPlugin(Plugin):
    """Builds a `Filter`. It may ask for the belief, never for the plant."""

    kind: ClassVar[str] = "filter"

    @property
    def effort(self) -> float:
        return 1e-4


class Filter(ABC):
    @abstractmethod
    def decide(self, x: Array, u: Array) -> Decision:
        """Filter a batch of proposed actions. Row i belongs to the same episode until `reset`."""

    def reset(self) -> None:  # noqa: B027 - most filters keep no memory
        """Forget the previous steps, since new episodes begin."""

    def safe_set(self, x: Array) -> Array | None:
        """Where the filter holds that it can keep the system safe, if it has such a set."""
        return None

    def __call__(self, x: Array, u: Array) -> Decision:
        """`decide`, for a batch or for one state and action."""
        x, u = np.asarray(x, float), np.asarray(u, float)
        if x.ndim > 1:
            return self.decide(x, u)
        batch = self.decide(x[None], u.reshape(1, -1))
        return Decision(batch.action[0], batch.status[0], {k: v[0] for k, v in batch.diagnostics.items()})


@dataclass(frozen=True)
class Claim:
    """From any state in a set, a feasible decision leaves the set with probability at most `delta` (eq. 3)."""

    delta: float
    level: Callable[[Array], Array]
    """From states to (n,): zero or less inside the set, and growing towards its outside."""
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
    """A filter written for one state at a time."""

    @abstractmethod
    def choose(self, x: Array, u: Array) -> tuple[Array, bool]:
        """The action to apply, and whether it meets the filter's condition."""

    def decide(self, x: Array, u: Array) -> Decision:
        actions, feasible = zip(*map(self.choose, x, u.copy()), strict=True)
        return Decision.of(u, np.array(actions, float).reshape(u.shape), np.array(feasible))
