"""What every certifier returns."""

from dataclasses import dataclass, field
from typing import Literal, Self

from shieldbench import Log, stored_as

Basis = Literal["proved", "95% confidence", "estimate"]

BELIEF = "the plant is drawn from the belief (Assumption 1)"
LEVEL_SET = "the level set holds only safe states (Assumption 4)"
DISTURBANCE = "the disturbance keeps to its bound (Assumption 3)"
TRUE_STATE = "decisions see the true state and act without delay"
DECLARED = "the Lipschitz constants that task, value and policy declare are true"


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
    """The constants that the statement rests on, by name."""

    def noted(self, log: Log) -> Self:
        """Write it to the job's log, from which it becomes a row of guarantees.csv."""
        log.note(
            statement=self.statement,
            delta=self.delta,
            basis=self.basis,
            outcome=f"vacuous: {self.vacuous}" if self.vacuous else "stands",
            terms=", ".join(f"{name} = {number:.4g}" for name, number in self.terms.items()),
            assumptions="; ".join(self.assumptions),
        )
        return self
