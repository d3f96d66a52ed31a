"""Screen, then verify: search on the mean model, and spend the whole sample only on the winner."""

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveInt

from shieldbench import Array, Rng
from shieldbench_plugins.solvers.base import FAR, RiskProblem, Solver, ValueFilter, ranks

TOWARDS_BACKUP = np.array([0.2, 0.4, 0.7])[:, None]
ALONG_DESCENT = np.array([0.6, 0.85, 1.1, 1.5])[:, None]
BACK_TO_PROPOSED = np.array([0.03, 0.08, 0.2])[:, None]
WIDTH, GAIN, COOLING = 0.7, 0.2, 0.78
"""The probes' spread and least improvement, as shares of the best correction, and their decay per round."""


class Screen(Solver, name="screen"):
    """Searches on the mean model, and verifies the winner on all models."""

    rounds: NonNegativeInt = Field(4, description="of probing around the best action and following the slope")
    attempts: PositiveInt = Field(3, description="winners verified before the step counts as infeasible")

    def filter(self, problem: RiskProblem, rng: Rng) -> ValueFilter:
        return ScreenFilter(self, problem, rng)

    def simulations(self, models: int) -> int:
        return 8 + 14 * self.rounds + models


class Pool:
    """The candidates tried so far for each row, starting with the proposed action."""

    def __init__(self, problem: RiskProblem, x: Array, u: Array, estimate: Array) -> None:
        self.problem, self.x, self.rows = problem, x, np.arange(len(x))
        self.origin = problem.task.embed(u)[:, None]
        self.actions, self.estimates, self.distances = u[:, None], estimate[:, None], np.zeros((len(x), 1))

    def add(self, actions: Array) -> Array:
        estimates = self.problem.estimate(self.x, actions)
        distances = np.linalg.norm(self.problem.task.embed(actions) - self.origin, axis=-1)
        self.actions = np.concatenate([self.actions, actions], axis=1)
        self.estimates = np.concatenate([self.estimates, estimates], axis=1)
        self.distances = np.concatenate([self.distances, distances], axis=1)
        return estimates

    def best(self, gap: Array) -> tuple[Array, Array]:
        """An index of the candidate that ranks first if risk exceeds the estimate by `gap`."""
        return self.rows, ranks(self.distances, self.estimates + gap[:, None]).argmin(axis=1)


class ScreenFilter(ValueFilter):
    """Remembers each row's last gap between verified risk and the mean model's value."""

    def __init__(self, settings: Screen, problem: RiskProblem, rng: Rng) -> None:
        self.settings = settings
        super().__init__(problem, rng)

    def reset(self) -> None:
        super().reset()
        self.gaps = np.zeros(0)

    def solve(self, x: Array, u: Array) -> tuple[Array, Array]:
        if len(self.gaps) != len(x):
            self.gaps = np.zeros(len(x))
        size = len(self.reach)
        noise = self.rng.standard_normal((self.settings.rounds, size + 4, size))
        action, excess = u.copy(), np.full(len(x), np.inf)
        estimate = self.problem.estimate(x, u[:, None])[:, 0]
        if (hopeful := estimate + np.minimum(self.gaps, 0) <= 0).any():
            excess[hopeful] = self.problem.excess(x[hopeful], u[hopeful, None])[:, 0]
            self.gaps[hopeful] = excess[hopeful] - estimate[hopeful]
        if len(rows := np.flatnonzero(excess > 0)):
            pool = Pool(self.problem, x[rows], u[rows], estimate[rows])
            self._explore(pool, self.gaps[rows], noise)
            pool.estimates[hopeful[rows], 0] = 2 * FAR  # the proposed action has had its turn
            self._verify(pool, rows, action, excess)
        return action, excess

    def _explore(self, pool: Pool, gaps: Array, noise: Array) -> None:
        task = self.task
        if task.choices is not None:
            pool.add(np.broadcast_to(task.choices, (len(pool.x), *task.choices.shape)))
            return
        backup = self.problem.value.backup(pool.x)[:, None]
        segment = task.project(pool.origin + TOWARDS_BACKUP * (task.embed(backup) - pool.origin))
        pool.add(np.concatenate([segment, backup], axis=1))
        radius = np.linalg.norm(self.reach)
        for heat, draws in zip(COOLING ** np.arange(len(noise)), noise, strict=True):
            best = pool.best(gaps)
            centre, length = task.embed(pool.actions[best])[:, None], pool.distances[best][:, None, None]
            feasible = (pool.estimates[best] + gaps <= 0)[:, None, None]
            length = np.where(feasible, length, np.maximum(length, radius))
            # Only probes nearer to the proposed action than a feasible best can win, so they are pulled in.
            offsets = (
                task.embed(task.project(centre + heat * WIDTH * length / radius * self.reach * draws)) - pool.origin
            )
            pull = (1 - heat * GAIN) * length / (np.linalg.norm(offsets, axis=-1, keepdims=True) + 1e-30)
            probes = task.project(pool.origin + np.where(feasible, np.minimum(pull, 1), 1) * offsets)
            # Contacts make the dynamics jump, so the slope comes from a regression, not from a derivative.
            rises = np.minimum(pool.add(probes), FAR) - pool.estimates[best][:, None]
            descent = _descent(task.embed(probes) - centre, rises)
            # A feasible best is improved from the proposed action; an infeasible one is improved on.
            start, stride = np.where(feasible, pool.origin, centre), np.where(feasible, length, 0.4 * radius)
            pool.add(task.project(start + ALONG_DESCENT * stride * descent))
        centre = task.embed(pool.actions[pool.best(gaps)])[:, None]
        pool.add(task.project(centre + BACK_TO_PROPOSED * (pool.origin - centre)))

    def _verify(self, pool: Pool, rows: Array, action: Array, excess: Array) -> None:
        """Fill in `action` and `excess` for the rows, with the first feasible winner or the least risky one."""
        gaps, open_ = self.gaps[rows], np.arange(len(rows))
        for attempt in range(self.settings.attempts):
            last = 0 < attempt == self.settings.attempts - 1  # goes to the safest candidate
            winners = open_, (pool.estimates.argmin(axis=1) if last else pool.best(gaps)[1])[open_]
            verified = self.problem.excess(pool.x[open_], pool.actions[winners][:, None])[:, 0]
            measured = verified - pool.estimates[winners]
            better = verified < excess[rows[open_]]
            improved = rows[open_[better]]
            action[improved], excess[improved] = pool.actions[winners][better], verified[better]
            self.gaps[improved] = np.where(verified < FAR, measured, 0.0)[better]
            gaps[open_], pool.estimates[winners] = measured + verified / 2, 2 * FAR
            if not len(open_ := open_[verified > 0]):
                break


def _descent(steps: Array, rises: Array) -> Array:
    """The unit direction in which a linear fit of `rises` to `steps` falls fastest, (n, 1, size)."""
    gram = steps.mT @ steps
    ridge = 1e-3 * np.trace(gram, axis1=1, axis2=2)[:, None, None] + 1e-30
    slope = np.linalg.solve(gram + ridge * np.eye(steps.shape[-1]), steps.mT @ rises[..., None]).mT
    return np.asarray(-slope / (np.linalg.norm(slope, axis=-1, keepdims=True) + 1e-30))
