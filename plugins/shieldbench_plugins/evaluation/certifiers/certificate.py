"""What every certifier returns."""

from dataclasses import dataclass, field
from typing import Literal, Self

from shieldbench import Log, stored_as

Basis = Literal["proved", "95% confidence", "estimate"]

BELIEF = "the plant is drawn from the belief (Assumption 1)"
LEVEL_SET = "the level set holds only safe states (Assumption 4)"
DISTURBANCE = "the disturbance keeps to its bound (Assumption 3)"


@stored_as("certificate")
@dataclass(frozen=True, kw_only=True)
class Certificate:
    """A statement and its standing. One whose basis is "estimate" certifies nothing."""

    statement: str
    basis: Basis
    assumptions: tuple[str, ...]
    delta: float | None = None
    vacuous: str | None = None
    """The term that ruins the statement, if one does."""
    terms: dict[str, float] = field(default_factory=dict)

    def noted(self, log: Log) -> Self:
        log.note(
            statement=self.statement,
            delta=self.delta,
            basis=self.basis,
            outcome=f"vacuous: {self.vacuous}" if self.vacuous else "stands",
            terms=", ".join(f"{name} = {number:.4g}" for name, number in self.terms.items()),
            assumptions="; ".join(self.assumptions),
        )
        return self
