"""Screen, then verify: search on the mean model, and spend the whole sample only on the winner.

The *gap* of an action is its excess on the whole sample minus its excess on the mean model.
"""

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveInt

from shieldbench import Array, Rng
from shieldbench_plugins.solvers.base import FAR, RiskProblem, Solver, ValueFilter, rank_scores
from shieldbench_plugins.solvers.correcting import along_segment, half_widths

TOWARDS_BACKUP = np.array([0.2, 0.4, 0.7])
ALONG_DESCENT = np.array([0.6, 0.85, 1.1, 1.5])[:, None]
BACK_TO_PROPOSED = np.array([0.03, 0.08, 0.2])
SPREAD = 0.7
"""Of the random neighbours, as a share of the best correction."""
LEAST_GAIN = 0.2
"""By which they must shorten a feasible correction, as a share of it."""
COOLING = 0.78
"""The decay of both per round."""
INFEASIBLE_STRIDE = 0.4
"""Of the descent while nothing is feasible, as a share of the actions' radius."""
RULED_OUT = 2 * FAR
"""The excess given to a candidate that has been verified, so that it is not chosen again."""
TINY = 1e-30


class Screen(Solver, name="screen"):
    """Searches on the mean model, and verifies the winner on all models."""

    rounds: NonNegativeInt = Field(4, description="of probing around the best action and following the slope")
    attempts: PositiveInt = Field(3, description="winners verified before the step counts as infeasible")

    def filter(self, problem: RiskProblem, rng: Rng) -> ValueFilter:
        return ScreenFilter(self, problem, rng)


class Candidates:
    """The k actions tried so far on the mean model in each of n states, starting with the proposed one.

    Args:
        problem: Evaluates them.
        x: (n, state)
        u: The proposed actions, (n, action).
        excess: Theirs on the mean model, (n,).
    """

    def __init__(self, problem: RiskProblem, x: Array, u: Array, excess: Array) -> None:
        self.problem = problem
        self.x = x
        self.proposed = u
        self.rows = np.arange(len(x))
        self.origin = problem.task.embed(u)[:, None]
        self.actions = u[:, None]
        self.excesses = excess[:, None]
        """On the mean model, (n, k)."""
        self.distances = np.zeros((len(x), 1))
        """From the proposed action, (n, k)."""

    def add(self, actions: Array) -> Array:
        """Try more actions, (n, more, action), and return their excess on the mean model, (n, more)."""
        excesses = self.problem.mean_model_excess(self.x, actions)
        distances = np.linalg.norm(self.problem.task.embed(actions) - self.origin, axis=-1)
        self.actions = np.concatenate([self.actions, actions], axis=1)
        self.excesses = np.concatenate([self.excesses, excesses], axis=1)
        self.distances = np.concatenate([self.distances, distances], axis=1)
        return excesses

    def best(self, gaps: Array) -> Array:
        """The column, (n,), of the candidate that ranks first if every candidate has its row's gap, (n,)."""
        return np.asarray(rank_scores(self.distances, self.excesses + gaps[:, None]).argmin(axis=1))


class ScreenFilter(ValueFilter):
    """Remembers each row's last gap."""

    def __init__(self, settings: Screen, problem: RiskProblem, rng: Rng) -> None:
        self.settings = settings
        self.half_widths = half_widths(problem.task)
        self.radius = np.linalg.norm(self.half_widths)
        super().__init__(problem, rng)

    def reset(self) -> None:
        super().reset()
        self.gaps = np.zeros(0)

    def solve(self, x: Array, u: Array) -> tuple[Array, Array]:
        if len(self.gaps) != len(x):
            self.gaps = np.zeros(len(x))
        size = len(self.half_widths)
        noise = self.rng.standard_normal((self.settings.rounds, size + 4, size))
        action = u.copy()
        excess = np.full(len(x), np.inf)

        on_mean_model = self.problem.mean_model_excess(x, u[:, None])[:, 0]
        promising = on_mean_model + np.minimum(self.gaps, 0) <= 0
        if promising.any():
            excess[promising] = self.problem.excess(x[promising], u[promising, None])[:, 0]
            self.gaps[promising] = excess[promising] - on_mean_model[promising]

        rows = np.flatnonzero(excess > 0)
        if len(rows):
            candidates = Candidates(self.problem, x[rows], u[rows], on_mean_model[rows])
            self._explore(candidates, self.gaps[rows], noise)
            candidates.excesses[promising[rows], 0] = RULED_OUT
            self._verify(candidates, rows, action, excess)
        return action, excess

    def _explore(self, candidates: Candidates, gaps: Array, noise: Array) -> None:
        task = self.task
        if task.choices is not None:
            candidates.add(np.broadcast_to(task.choices, (len(candidates.x), *task.choices.shape)))
            return
        backup = self.problem.value.backup(candidates.x)
        segment = along_segment(task, candidates.proposed, backup, TOWARDS_BACKUP)
        candidates.add(np.concatenate([segment, backup[:, None]], axis=1))
        for temperature, draws in zip(COOLING ** np.arange(len(noise)), noise, strict=True):
            self._improve(candidates, gaps, temperature, draws)
        best = candidates.actions[candidates.rows, candidates.best(gaps)]
        candidates.add(along_segment(task, best, candidates.proposed, BACK_TO_PROPOSED))

    def _improve(self, candidates: Candidates, gaps: Array, temperature: float, draws: Array) -> None:
        """One round: try random neighbours of the best candidate, then points down the slope that they show."""
        task = self.task
        origin = candidates.origin
        best = candidates.rows, candidates.best(gaps)
        centre = task.embed(candidates.actions[best])[:, None]
        best_excess = candidates.excesses[best]
        feasible = (best_excess + gaps <= 0)[:, None, None]
        correction = candidates.distances[best][:, None, None]
        length = np.where(feasible, correction, np.maximum(correction, self.radius))

        spread = temperature * SPREAD * length / self.radius * self.half_widths
        offsets = task.embed(task.project(centre + spread * draws)) - origin
        # Only neighbours nearer to the proposed action than a feasible best can win, so they are pulled in.
        pull = (1 - temperature * LEAST_GAIN) * length / (np.linalg.norm(offsets, axis=-1, keepdims=True) + TINY)
        neighbours = task.project(origin + np.where(feasible, np.minimum(pull, 1), 1) * offsets)

        # Contacts make the dynamics jump, so the slope comes from a regression, not from a derivative.
        rises = candidates.add(neighbours) - best_excess[:, None]
        descent = _descent(task.embed(neighbours) - centre, rises)
        # A feasible best is improved from the proposed action; an infeasible one is improved on.
        start = np.where(feasible, origin, centre)
        stride = np.where(feasible, length, INFEASIBLE_STRIDE * self.radius)
        candidates.add(task.project(start + ALONG_DESCENT * stride * descent))

    def _verify(self, candidates: Candidates, rows: Array, action: Array, excess: Array) -> None:
        """Fill in `action` and `excess` for the rows, with the first feasible winner or the least risky one."""
        gaps = self.gaps[rows]
        unsolved = np.arange(len(rows))
        for attempt in range(self.settings.attempts):
            last_resort = 0 < attempt == self.settings.attempts - 1
            columns = candidates.excesses.argmin(axis=1) if last_resort else candidates.best(gaps)
            winners = unsolved, columns[unsolved]
            tried = candidates.actions[winners]
            verified = self.problem.excess(candidates.x[unsolved], tried[:, None])[:, 0]
            measured_gaps = verified - candidates.excesses[winners]

            better = verified < excess[rows[unsolved]]
            improved = rows[unsolved[better]]
            action[improved] = tried[better]
            excess[improved] = verified[better]
            self.gaps[improved] = np.where(verified < FAR, measured_gaps, 0.0)[better]

            gaps[unsolved] = measured_gaps + verified / 2  # the next winner keeps some more room
            candidates.excesses[winners] = RULED_OUT
            unsolved = unsolved[verified > 0]
            if not len(unsolved):
                break


def _descent(steps: Array, rises: Array) -> Array:
    """The unit direction, (n, 1, size), in which a linear fit of rises, (n, k), to steps, (n, k, size), falls most."""
    gram = steps.mT @ steps
    ridge = 1e-3 * np.trace(gram, axis1=1, axis2=2)[:, None, None] + TINY
    slope = np.linalg.solve(gram + ridge * np.eye(steps.shape[-1]), steps.mT @ rises[..., None]).mT
    return np.asarray(-slope / (np.linalg.norm(slope, axis=-1, keepdims=True) + TINY))
