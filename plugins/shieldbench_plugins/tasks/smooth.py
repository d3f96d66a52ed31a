"""Structure that turns estimates into proofs, as types of task and policy."""

from abc import abstractmethod

from shieldbench import Physics, Policy, Task


class Smooth(Task):
    """Every safe state lies within `states`, and `margin` changes no faster than the Euclidean distance."""

    @abstractmethod
    def lipschitz(self, physics: Physics) -> float:
        """A proved Lipschitz constant of `step`, in the Euclidean norm of (state, action)."""


class SmoothPolicy(Policy):
    """A policy with a known bound on how fast its action changes with the state."""

    @property
    @abstractmethod
    def lipschitz(self) -> float:
        """A proved Lipschitz constant, in Euclidean norms."""
