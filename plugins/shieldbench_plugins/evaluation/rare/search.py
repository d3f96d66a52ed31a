"""The search for the failing latents of least norm, which sees nothing of an episode but its margins."""

from dataclasses import dataclass

import numpy as np

from shieldbench import Array, Rng
from shieldbench_plugins.evaluation.rare.simulator import Simulator
from shieldbench_plugins.evaluation.rare.variations import (
    Slopes,
    delayed,
    first_guesses,
    log_uniform,
    perturbations,
    reshaped,
    unit,
)

MEDIAN_EPISODES = 4
"""Have latents of zero. If they differ, some randomness is beyond the search's reach."""
FIRST_SHARE = 0.15
"""Of the budget, for guesses."""
CLIMBS = 3
"""Start from different guesses. After `RIVALRY_SHARE` of the budget only the best goes on."""
RIVALRY_SHARE = 0.3
PAIRS = 16
"""Of opposite perturbations in a round. Larger budgets have larger rounds."""
MOST_ROUNDS = 100
STEP = 0.35
"""The norm of a perturbation, as a share of that of the latents."""
GAINS = (0.002, 0.25)
"""The least and the most that a candidate tries to take off the norm."""
PATIENCE = 3
LEAST_PROGRESS = 0.001
"""A climb ends if `PATIENCE` rounds take less than this share off the norm."""


@dataclass(frozen=True)
class Attempt:
    """One episode."""

    latents: Array
    """(size,); zero after a failure."""
    number: int
    margin: float
    """The least."""
    last: int
    """The step at which it first fails, or else has its least margin."""

    @property
    def failed(self) -> bool:
        return self.margin < 0

    @property
    def distance(self) -> float:
        return float(np.linalg.norm(self.latents))

    @property
    def rank(self) -> tuple[float, float]:
        """Lower is better: failures by their distance, and then the others by their margin."""
        return (0, self.distance) if self.failed else (1, self.margin)


class Search:
    """Uses up a simulator's budget, but for `spare` episodes.

    Args:
        simulator: Runs the episodes.
        limit: No latent is larger in size.
        radius: Nor is the norm of an episode's latents.
        spare: Episodes to leave.
        rng: For the candidates.
    """

    def __init__(self, simulator: Simulator, limit: float, radius: float, spare: int, rng: Rng) -> None:
        self.simulator = simulator
        self.layout = simulator.layout
        self.limit = limit
        self.radius = radius
        self.spare = spare
        self.rng = rng
        self.pairs = int(np.clip(simulator.budget // (4 * MOST_ROUNDS), PAIRS, 250))
        self.is_complete = True
        """Whether the latents settle the episode, as far as `best` has seen."""

    @property
    def left(self) -> int:
        return self.simulator.left - self.spare

    def best(self) -> Attempt:
        """The likeliest failure found, or else the episode of least margin."""
        medians = self._attempts(np.zeros((MEDIAN_EPISODES, self.layout.size)))
        self.is_complete = bool(np.allclose([attempt.margin for attempt in medians], medians[0].margin))
        median = min(medians, key=_rank)
        if not (self.layout.size or self.is_complete):
            for n in self.simulator.batches(self.left):
                median = min([median, *self._attempts(np.zeros((n, 0)))], key=_rank)
        if median.failed or not self.layout.size:
            return median
        climbs = [(start, Slopes(self.layout.size)) for start in self._starts(median)]
        rivalry_ends = self.left - RIVALRY_SHARE * self.simulator.budget
        while self.left > max(0, rivalry_ends):
            climbs = [(self._improved(attempt, slopes), slopes) for attempt, slopes in climbs]
        best = self._climbed(*min(climbs, key=lambda climb: climb[0].rank))
        while self.left > 0:
            best = min(best, self._climbed(self._restart(best), Slopes(self.layout.size)), key=_rank)
        return best

    def _climbed(self, start: Attempt, slopes: Slopes) -> Attempt:
        """Until the budget ends, or a failure comes no nearer."""
        path = [self._postponed(start)]
        if path[0] is not start:
            slopes = Slopes(self.layout.size)
        while self.left > 0:
            path.append(self._improved(path[-1], slopes))
            earlier = path[-1 - PATIENCE] if len(path) > PATIENCE else None
            if earlier and earlier.failed and path[-1].distance > (1 - LEAST_PROGRESS) * earlier.distance:
                break
        return path[-1]

    def _postponed(self, attempt: Attempt) -> Attempt:
        """The same failure at the last step, if it fails there too: all steps can then lead up to it."""
        delay = self.layout.steps - 1 - attempt.last
        if not (attempt.failed and delay):
            return attempt
        later = self._attempts(attempt.distance * delayed(self.layout, attempt.latents, np.array([delay])))
        return later[0] if later and later[0].failed else attempt

    def _restart(self, failure: Attempt) -> Attempt:
        """The same failure later in the episode, where more steps can lead up to it, or else another one."""
        delays = self.rng.integers(self.layout.steps - failure.last, size=self.pairs)
        directions = np.vstack(
            [
                delayed(self.layout, failure.latents, delays[delays > 0]),
                first_guesses(self.layout, self.rng, self.pairs),
            ]
        )
        radii = failure.distance * self.rng.uniform(1, 1.3, (len(directions), 1))
        return min(self._attempts(radii * directions), key=_rank)

    def _starts(self, median: Attempt) -> list[Attempt]:
        """The best guesses that are unlike each other. Once one has failed, most of the later ones are nearer."""
        attempts = [median]
        for n in self.simulator.batches(int(FIRST_SHARE * self.simulator.budget / 3)) * 3:
            best = attempts[0]
            radii = np.full((n, 1), self.radius)
            if best.failed:
                radii = best.distance * self.rng.uniform(0.5, 1.1, (n, 1))
            guesses = self._attempts(radii * first_guesses(self.layout, self.rng, n))
            attempts = self._unlike(sorted([*guesses, *attempts], key=_rank))
        return attempts

    def _unlike(self, attempts: list[Attempt]) -> list[Attempt]:
        """The first `CLIMBS` that do not resemble an earlier one at another time."""
        last = np.array([attempt.last for attempt in attempts])
        aligned = unit(self.layout.reversed(np.array([attempt.latents for attempt in attempts]), last))
        chosen: list[int] = []
        for row, shape in enumerate(aligned):
            if len(chosen) < CLIMBS and not (aligned[chosen] @ shape > 0.5).any():
                chosen.append(row)
        return [attempts[row] for row in chosen]

    def _improved(self, best: Attempt, slopes: Slopes) -> Attempt:
        """One round: measure the margin's slope, try other directions a little nearer, and move in along the best."""
        reach = best.distance if best.failed else self.radius
        direction = unit(best.latents[None])[0]
        changes = STEP * reach * perturbations(self.layout, direction, self.rng, min(self.pairs, self.left // 2))
        plus = self._bounded(best.latents + changes)
        minus = self._bounded(best.latents - changes)
        probes = self._attempts(np.vstack([plus, minus]))
        margins = np.array([probe.margin for probe in probes]).reshape(2, len(changes))
        slopes.add(plus - minus, margins[0] - margins[1])

        count = self.pairs * 2 // 3
        directions = np.vstack(
            [
                slopes.downhill(direction, self.rng, count),
                reshaped(self.layout, direction, self.rng, count),
                first_guesses(self.layout, self.rng, count // 4 if best.failed else 2 * count),
            ]
        )
        gains = log_uniform(self.rng, *GAINS, len(directions))[:, None] * best.failed
        best = min([best, *probes, *self._attempts(reach * (1 - gains) * directions)], key=_rank)
        if best.failed:
            gains = np.geomspace(*GAINS, 7)[:, None] * self.rng.uniform(0.5, 1.5)
            best = min([best, *self._attempts((1 - gains) * best.latents)], key=_rank)
        return best

    def _bounded(self, latents: Array) -> Array:
        clipped = np.clip(latents, -self.limit, self.limit)
        norms = np.linalg.norm(clipped, axis=1, keepdims=True)
        return np.asarray(clipped * self.radius / np.maximum(norms, self.radius))

    def _attempts(self, latents: Array) -> list[Attempt]:
        """Run the rows of (n, size), within the bounds and as far as the budget goes."""
        latents = self._bounded(latents[: max(0, self.left)])
        if not len(latents):
            return []
        outcomes = self.simulator.run(latents, past_failure=True)
        last = np.where(outcomes.failed, outcomes.first_below(), outcomes.lowest.argmin(axis=1))
        latents = np.where(outcomes.failed[:, None], self.layout.until(latents, last), latents)
        rows = zip(latents, outcomes.numbers.tolist(), outcomes.least.tolist(), last.tolist(), strict=True)
        return [Attempt(*row) for row in rows]


def _rank(attempt: Attempt) -> tuple[float, float]:
    return attempt.rank
