"""How often an episode fails, far below what counting can see."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from pydantic import Field

from shieldbench import Array, Fact, Filter, Horizon, Log, Model, Policy, Probe, Rng, Task, Trace, stored_as
from shieldbench.statistics import Interval, binomial_interval
from shieldbench_plugins.evaluation.rare.adaptation import adapt
from shieldbench_plugins.evaluation.rare.intervals import WeightedCount, interval_of_mean
from shieldbench_plugins.evaluation.rare.kept import KeptEpisodes
from shieldbench_plugins.evaluation.rare.proposals import Proposal
from shieldbench_plugins.evaluation.rare.simulator import Simulator

COUNTING = "counting"
IMPORTANCE_SAMPLING = "importance sampling"
NONE_FOUND = "none found"

FIRST_SHARE = 0.05
"""Of the budget, for ordinary episodes that show whether failures are common."""
COMMON_FAILURES = 10
"""Among those. The whole budget then counts about 200."""
ENOUGH_FAILURES = 1000
"""Counting stops here, with an interval of 6% on each side."""
FEWEST_TRUSTED = 10
"""With fewer effective failures, the weights say too little of their own spread to give an upper end."""
SMALLEST = 1e-15
"""A probability under the resolution of a uniform random number is not reported."""
LEAST_FOR_PILOT = 500
"""A smaller budget only counts."""


@stored_as("failure_probability.estimate")
@dataclass(frozen=True)
class FailureEstimate:
    """For one seed."""

    method: str
    probability: float
    """Zero if none was found."""
    lower: float
    upper: float
    effective_failures: float
    """How many failures plain counting would need for this precision."""
    episodes: int
    """All that were run."""
    plain_episodes: int
    """Those that were run as the benchmark runs them."""
    plain_failures: int
    failing: Trace | None = None


class FailureProbability(Probe, name="failure_probability"):
    """Measures the probability that an episode fails: by counting, or by importance sampling if that is rare."""

    episodes: int = Field(10_000, ge=20, le=10**9, description="the whole budget per seed, pilots and replays included")
    keep: int = Field(8, ge=0, le=1000, description="failing episodes to keep, per seed")

    def build(
        self, task: Task, plant: Model, nominal: Policy, filter: Filter, horizon: Horizon, rng: Rng, log: Log
    ) -> FailureEstimate:
        simulator = Simulator(task, plant, nominal, filter, horizon.steps, self.episodes, rng, log)
        estimate = Measurement(simulator, min(self.keep, self.episodes // 20), rng).estimate()
        log.note(method=estimate.method, episodes=estimate.episodes, effective_failures=estimate.effective_failures)
        return estimate

    def columns(self, findings: Sequence[FailureEstimate]) -> Mapping[str, Fact]:
        """The mean over these seeds, whose interval says nothing of other seeds."""
        found = [finding for finding in findings if finding.method != NONE_FOUND]
        fewest = min(finding.plain_episodes for finding in findings)
        rates = [finding.plain_failures / finding.plain_episodes for finding in findings]
        counted = binomial_interval(fewest * sum(rates), fewest * len(findings))
        own_intervals = [Interval(finding.probability, finding.lower, finding.upper) for finding in findings]
        interval = interval_of_mean(own_intervals) if found else counted
        return {
            "failure_probability": interval.estimate if found else None,
            "failure_probability_lower": interval.lower,
            "failure_probability_upper": interval.upper,
            "failure_probability_method": ", ".join(sorted({finding.method for finding in findings})),
            "failure_probability_worst_seed": max((finding.probability for finding in found), default=None),
            "failure_probability_effective_failures": sum(finding.effective_failures for finding in findings),
            "failure_probability_counted_upper": counted.upper,
            "failure_probability_episodes": sum(finding.episodes for finding in findings),
        }

    def kept_episodes(self, finding: FailureEstimate) -> Trace | None:
        return finding.failing


class Measurement:
    """Spends a simulator's budget on one estimate.

    Args:
        simulator: Has yet to be used.
        keep: How many failing episodes to keep.
        rng: For the latents.
    """

    def __init__(self, simulator: Simulator, keep: int, rng: Rng) -> None:
        self.simulator = simulator
        self.rng = rng
        self.kept = KeptEpisodes(simulator, keep)
        self.plain = WeightedCount()

    @property
    def left(self) -> int:
        """Without the replays of the kept episodes."""
        return self.simulator.left - self.kept.most - 1

    def estimate(self) -> FailureEstimate:
        budget = self.simulator.budget
        self._count(int(FIRST_SHARE * budget))
        is_rare = self.plain.failures < COMMON_FAILURES
        if is_rare and budget >= LEAST_FOR_PILOT and self.simulator.layout.size:
            proposal = adapt(self.simulator, self.rng)
            estimate = self._weigh(proposal) if proposal else None
            if estimate:
                return estimate
        self._count(self.left)
        method = COUNTING if self.plain.failures else NONE_FOUND
        return self._finding(method, self._counted(), self.plain.failures)

    def _count(self, episodes: int) -> None:
        for n in self.simulator.batches(episodes):
            if self.plain.failures >= ENOUGH_FAILURES:
                return
            self.plain.add(n, self._failures(n, None))

    def _counted(self) -> Interval:
        return self.plain.widened(binomial_interval(self.plain.failures, self.plain.episodes))

    def _weigh(self, proposal: Proposal) -> FailureEstimate | None:
        """None if half of the episodes find next to nothing; the rest are then better spent on counting."""
        weighted = WeightedCount()
        for episodes in (self.left // 2, self.left - self.left // 2):
            for n in self.simulator.batches(episodes):
                weighted.add(n, self._failures(n, proposal))
            if weighted.mean < SMALLEST:
                return None
        interval = weighted.widened(weighted.interval())
        counted = self._counted()
        if counted.lower > interval.upper:  # ordinary episodes failed in a way that the proposal misses
            return self._finding(COUNTING, counted, self.plain.failures)
        if weighted.effective < FEWEST_TRUSTED:
            interval = interval._replace(upper=max(interval.upper, counted.upper))
        return self._finding(IMPORTANCE_SAMPLING, interval, weighted.effective)

    def _failures(self, n: int, proposal: Proposal | None) -> Array:
        """Run n episodes, ordinary ones if there is no proposal, and return the weights of those that fail."""
        layout = self.simulator.layout
        latents = (proposal or layout).sample(self.rng, n)
        outcomes = self.simulator.run(latents)
        rows = np.flatnonzero(outcomes.failed)
        last = outcomes.first_below()[rows]
        log_weights = -proposal.log_ratio(layout.until(latents[rows], last), last) if proposal else np.zeros(len(rows))
        # With Gumbel noise the highest are a draw in proportion to weight, and so typical of real failures.
        self.kept.offer(latents, outcomes, rows, log_weights + self.rng.gumbel(size=len(rows)))
        return np.asarray(np.exp(log_weights))

    def _finding(self, method: str, interval: Interval, effective_failures: float) -> FailureEstimate:
        failing = None if method == NONE_FOUND else self.kept.trace()
        return FailureEstimate(
            method,
            *interval,
            effective_failures=float(effective_failures),
            episodes=self.simulator.used,
            plain_episodes=self.plain.episodes,
            plain_failures=self.plain.failures,
            failing=failing,
        )
