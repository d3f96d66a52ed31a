"""Plugins that judge and show what happened."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from shieldbench.contracts.arrays import Array, Fact
from shieldbench.contracts.plugin import Plugin
from shieldbench.contracts.task import Task
from shieldbench.contracts.trace import Trace

if TYPE_CHECKING:
    from shieldbench.reporting.page import Page
    from shieldbench.results.results import Results

Section = Literal[
    "Ranking", "Frontier", "Sweeps", "Trajectories", "Safe sets", "Latency", "Audits", "Learning", "Further results"
]
"""The parts of a report, in order."""


class Metric(Plugin):
    """A pure function of traces. Adding one reruns only the cells that are too large to keep all theirs."""

    kind: ClassVar[str] = "metric"

    @abstractmethod
    def measure(self, trace: Trace, task: Task) -> Mapping[str, Array]:
        """Columns by name, (episodes,) each, with NaN where none applies. The summary holds their means.

        Args:
            trace: A block of one cell's episodes.
            task: The one that they ran on.
        """


class Probe(Plugin):
    """A cached job per cell and seed that examines the cell's filter.

    `build` asks for `filter`; cells whose filter is not of the annotated type are passed over.
    """

    kind: ClassVar[str] = "probe"
    stored: ClassVar[bool] = True
    automatic: ClassVar[bool] = False
    """Whether every suite gets it, with its defaults unless the suite lists it."""

    @abstractmethod
    def columns(self, findings: Sequence[Any]) -> Mapping[str, Fact]:
        """Summary columns from what `build` returned for each seed."""

    def kept_episodes(self, finding: Any) -> Trace | None:
        """The episodes that one seed's finding keeps, for the report and for replay."""
        return None


class Certifier(Plugin):
    """A cached job per seed, and per cell if it asks for `filter`, that computes a guarantee.

    What it notes in its log becomes a row of the report's table of guarantees.
    """

    kind: ClassVar[str] = "certificate"
    stored: ClassVar[bool] = True


class Chart(Plugin):
    """Figures and tables for the report."""

    kind: ClassVar[str] = "figure"
    automatic: ClassVar[bool] = False
    """Whether every suite gets it, with its defaults unless the suite lists it."""
    section: ClassVar[Section] = "Further results"
    scope: ClassVar[Literal["scenario", "suite"]] = "scenario"
    """Whether it is drawn for each scenario, or once with the results of all."""

    @abstractmethod
    def draw(self, results: Results, page: Page) -> None:
        """Add to the page, given the results within its `scope`."""
