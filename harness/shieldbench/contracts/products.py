"""What learners make. Products are dataclasses of arrays, plain values, plugins and other dataclasses."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from shieldbench.contracts.arrays import Array
from shieldbench.contracts.plugin import Plugin


class Learner(Plugin):
    """Builds a product, as a cached job. Formulae and grid solvers are learners too."""

    kind: ClassVar[str] = "learner"
    stored: ClassVar[bool] = True


class Product(ABC):  # noqa: B024 - planning matches needs against this hierarchy
    """The result of a job."""


class Policy(Product):
    @abstractmethod
    def __call__(self, x: Array) -> Array:
        """The action in each state: from (n, state) to (n, action)."""

    def act(self, x: Array, chance: Array) -> Array:
        """The actions in evaluation, (n, action).

        Args:
            x: (n, state)
            chance: Uniform on [0, 1), (n,). A random policy takes all its randomness from it.
        """
        return self(x)


@dataclass(frozen=True, kw_only=True)
class Value(Product):
    """The paper's V, under a backup policy: higher is worse, and states at or under `threshold` count as safe."""

    backup: Policy
    threshold: float
    """xi-bar of eq. 9."""
    slack: float = 0.0
    """How far under the threshold filters stay by default, to absorb the value's own error."""
    lipschitz: float | None = None
    """A proved Lipschitz constant in the Euclidean norm of the state, if one is known."""
    steepness: float | None = None
    """The largest slope seen near the threshold: an estimate of that constant."""

    @abstractmethod
    def __call__(self, x: Array) -> Array:
        """From (n, state) to (n,)."""


@dataclass(frozen=True, kw_only=True)
class CostToGo(Value):
    """The discounted sum of the task's cost under the backup policy (eq. 6, 52)."""

    discount: float


class Barrier(Product):
    """A function whose non-negative states can be kept safe."""

    @abstractmethod
    def __call__(self, x: Array) -> Array:
        """From (n, state) to (n,); negative is unsafe."""


class SafetyCritic(Product):
    """A judge of state-action pairs."""

    @abstractmethod
    def __call__(self, x: Array, u: Array) -> Array:
        """From x, (n, state), and u, (n, action), to (n,); negative is unsafe."""
