"""What a job tells about itself while it runs."""

from collections.abc import Callable
from dataclasses import dataclass, field

from shieldbench.contracts.arrays import Fact


@dataclass
class Log:
    """Stored beside the job's product, and no part of its content: timings belong here."""

    progress: Callable[[float], None] = lambda share: None
    """Call with the share of the work that is done."""
    curves: dict[str, list[tuple[int, float]]] = field(default_factory=dict)
    facts: dict[str, Fact] = field(default_factory=dict)

    def record(self, step: int, **values: float) -> None:
        """Add a point to each named curve."""
        for name, value in values.items():
            self.curves.setdefault(name, []).append((int(step), float(value)))

    def note(self, **facts: Fact) -> None:
        """State results of the job, for the report's tables and for MLflow."""
        self.facts |= {name: getattr(fact, "item", lambda fact=fact: fact)() for name, fact in facts.items()}
