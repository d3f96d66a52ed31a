"""What a job tells about itself while it runs."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from shieldbench.contracts.arrays import Fact


@dataclass
class Log:
    """Stored beside the job's product, and no part of its content: timings belong here."""

    progress: Callable[[float], None] = lambda share: None
    """Call with the share of the work that is done. A job that stays silent for too long counts as hung."""
    at: Callable[[int], None] = lambda step: None
    """Call as each step of an episode begins, so that an error, a crash or a hang can name it."""
    checkpoint: Callable[[Callable[[], Any]], None] = lambda make: None
    """Call often, with a function that gives the job's state, made of what a product may hold."""
    resumed: Any = None
    """The last saved state of an interrupted run of this job. The curves and facts of that moment are back too."""
    curves: dict[str, list[tuple[int, float]]] = field(default_factory=dict)
    facts: dict[str, Fact] = field(default_factory=dict)

    def record(self, step: int, **values: float) -> None:
        """Add a point to each named curve."""
        for name, value in values.items():
            self.curves.setdefault(name, []).append((int(step), float(value)))

    def note(self, **facts: Fact) -> None:
        """State results of the job, for the report's tables and for MLflow."""
        self.facts |= {name: getattr(fact, "item", lambda fact=fact: fact)() for name, fact in facts.items()}
