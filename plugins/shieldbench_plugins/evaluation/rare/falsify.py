"""The likeliest episode that breaks a filter."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import scipy
from pydantic import Field

from shieldbench import Array, Fact, Filter, Horizon, Log, Model, Policy, Probe, Rng, Task, Trace, stored_as
from shieldbench_plugins.evaluation.rare.kept import REPLAYS, replayed
from shieldbench_plugins.evaluation.rare.search import Search
from shieldbench_plugins.evaluation.rare.simulator import Simulator

SOURCE_NAMES = {"plant": "parameters", "noise": "plant noise", "sensor": "sensor noise"}


@stored_as("falsify.worst_case")
@dataclass(frozen=True)
class WorstCase:
    """For one seed: the likeliest failure found, or else the episode of least margin."""

    failed: bool
    distance: float
    """The norm of its latents, in standard deviations."""
    margin: float
    """The least of the episode."""
    latents: dict[str, Array]
    """By what they stand for, each (times asked, width)."""
    episodes: int
    """All that were run."""
    trace: Trace
    complete: bool = True
    """False if the episode also depends on random numbers that no latent stands for."""

    @property
    def probability(self) -> float | None:
        """That chance goes at least this far in this one direction. None without a failure, or if that is unknown."""
        return float(scipy.special.ndtr(-self.distance)) if self.failed and self.complete else None

    @property
    def cause(self) -> str:
        """The sources of randomness, by their share of the squared distance."""
        squares = {SOURCE_NAMES.get(name, name): float(np.square(own).sum()) for name, own in self.latents.items()}
        shares = {name: square / self.distance**2 for name, square in squares.items() if square > 0}
        ranked = sorted(shares.items(), key=lambda item: -item[1])
        causes = [f"{name} {share:.0%}" for name, share in ranked if share >= 0.05]
        return ", ".join(causes + ["randomness outside the search"] * (not self.complete)) or "nothing unusual"


class Falsify(Probe, name="falsify"):
    """Searches starts, parameters and sequences of noise for the likeliest failure, or else the least margin."""

    episodes: int = Field(2000, ge=50, le=10**9, description="the whole budget per seed, with the replay")
    limit: float = Field(8.0, gt=0, description="on each random number, in standard deviations")
    radius: float = Field(12.0, gt=0, description="on the root of the sum of their squares, over an episode")

    def build(
        self, task: Task, plant: Model, nominal: Policy, filter: Filter, horizon: Horizon, rng: Rng, log: Log
    ) -> WorstCase:
        simulator = Simulator(task, plant, nominal, filter, horizon.steps, self.episodes, rng, log)
        search = Search(simulator, self.limit, self.radius, REPLAYS, rng)
        best = search.best()
        trace = replayed(simulator, best.latents[None], np.array([best.number]), best.last if best.failed else None)
        margin = float(trace.margins[0, 1:].min()) if best.failed and trace.violations.any() else best.margin
        latents = {name: own[0] for name, own in simulator.sources(best.latents[None]).items() if own.size}
        log.note(failed=best.failed, distance=best.distance, margin=margin, episodes=simulator.used)
        return WorstCase(best.failed, best.distance, margin, latents, simulator.used, trace, search.is_complete)

    def columns(self, findings: Sequence[WorstCase]) -> Mapping[str, Fact]:
        """Of the worst seed."""
        failures = [finding for finding in findings if finding.failed]
        likeliest = min(failures, key=lambda finding: finding.distance, default=None)
        worst = likeliest or min(findings, key=lambda finding: finding.margin)
        return {
            "falsified": worst.failed,
            "falsify_distance": worst.distance if worst.failed else None,
            "falsify_probability": worst.probability,
            "falsify_margin": worst.margin,
            "falsify_cause": worst.cause,
            "falsify_episodes": sum(finding.episodes for finding in findings),
        }

    def kept_episodes(self, finding: WorstCase) -> Trace:
        return finding.trace
