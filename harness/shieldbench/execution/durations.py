"""How long jobs will take, from how long their like have taken. It orders jobs and scales progress."""

from collections.abc import Mapping

from shieldbench import registry
from shieldbench.planning.graph import Graph
from shieldbench.simulation.rollout import Rollout

UNKNOWN_JOB_SECONDS = 5.0
UNKNOWN_STEP_SECONDS = 1e-4


class Durations:
    """Jobs are alike if they differ only in their seed and in their number of steps.

    Args:
        graph: The plan's.
        earlier: The `measured` of an earlier run.
    """

    def __init__(self, graph: Graph, earlier: Mapping[str, float]) -> None:
        self.graph = graph
        self.measured = dict(earlier)
        """CPU seconds by `_likeness`: of a job, or of one step of a rollout."""

    def note(self, job: str, seconds: float) -> None:
        for likeness in self._likeness(job):
            self.measured[likeness] = seconds / self._steps(job)

    def estimate(self, job: str) -> float:
        unknown = UNKNOWN_STEP_SECONDS if isinstance(self.graph[job].plugin, Rollout) else UNKNOWN_JOB_SECONDS
        known = (self.measured[likeness] for likeness in self._likeness(job) if likeness in self.measured)
        return self._steps(job) * next(known, unknown)

    def _likeness(self, job: str) -> tuple[str, str]:
        """Its name without the seed, and for want of that the types of its plugin and its filter."""
        node = self.graph[job]
        filter = node.needs.get("filter")
        types = [node.entry["type"], *([self.graph[filter].entry["type"]] if filter else [])]
        return node.name.rpartition(" (seed")[0], " of ".join(map(registry.short_type, types))

    def _steps(self, job: str) -> int:
        plugin = self.graph[job].plugin
        return plugin.count * plugin.horizon if isinstance(plugin, Rollout) else 1
