"""Model predictive safety certification (Wabersich and Zeilinger, 2018), by sequential quadratic programming."""

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveInt

from shieldbench import Array, Box, Decision, Filter, FilterPlugin, Model, Rng, Task, Unsupported
from shieldbench_plugins.numerics.quadratic import exactly, project
from shieldbench_plugins.safety.barriers.faceted import Polytope
from shieldbench_plugins.safety.barriers.polytope import InvariantPolytope
from shieldbench_plugins.tasks.affine import Stabilisable

LATER_ACTIONS, STATES = 1e-3, 1e-4
"""Weights on changing the rest of a plan. They keep each program strictly convex and near its linearisation."""
OVERSHOOT = 2e-3
"""Programs aim this far inside the conditions, so that their plans also pass on the nonlinear model."""
NEARLY_PASSED = 0.05
"""A correction under this share of the half range may be due to those weights alone."""
SEEKING_ITERATIONS = 2
"""Later ones only restore feasibility, which converges where going on towards the proposed action may cycle."""
TUBE_SAMPLES = 500
MOST_RESERVE = 0.25
"""The share of the action's range, at each end, that a plan may have to leave for feedback."""


class PredictiveCertification(FilterPlugin, name="certification"):
    """The nearest action that starts a plan which keeps the limits and ends in an invariant set."""

    terminal: str = Field("barrier", description="the invariant set")
    lookahead: int = Field(20, ge=1, le=200)
    deviations: NonNegativeFloat = Field(3.0, description="of the belief's spread, by which all limits are tightened")
    margin: float = Field(0.02, ge=0, lt=1, description="more at the plan's end; after a share s of it, margin sqrt(s)")
    iterations: PositiveInt = Field(5, description="linearisations per decision, at most")

    def check(self, task: Task) -> None:
        if task.choices is not None:
            raise Unsupported("a gradient-based search needs continuous actions")

    def build(self, task: Stabilisable, belief: Model, terminal: InvariantPolytope, rng: Rng) -> Filter:
        return Certification(self, task, belief, terminal, rng)


class Certification(Filter):
    """Plans are (n, steps, action). A decision starts from the last plan, shifted, and can fall back on it."""

    def __init__(
        self,
        settings: PredictiveCertification,
        task: Stabilisable,
        belief: Model,
        terminal: InvariantPolytope,
        rng: Rng,
    ) -> None:
        self.settings, self.task, self.belief, self.terminal = settings, task, belief, terminal
        middle = np.zeros(task.states.size)
        middle[task.limited] = (task.limits.low[task.limited] + task.limits.high[task.limited]) / 2
        self.limits = Polytope.of_box(task.limits, middle)
        steps = settings.lookahead
        paths, actions = self._scatter(rng)
        ramp = settings.margin * np.sqrt(np.arange(1, steps + 1) / steps)[:, None]
        self.tightening = ramp + settings.deviations * self.limits.faces(paths).std(axis=1)
        self.last_tightening = settings.margin + settings.deviations * terminal.faces(paths[-1]).std(axis=0)
        box = task.actions
        reserve = np.minimum(settings.deviations * actions.std(axis=1), MOST_RESERVE * (box.high - box.low))
        reserve[0] = 0
        self.bounds = Box(box.low + reserve, box.high - reserve)
        self.unit = np.mean(box.high - box.low) / 2
        self.weights = np.repeat([1.0] + [LATER_ACTIONS] * (steps - 1), box.size)
        self.reset()

    def _scatter(self, rng: Rng) -> tuple[Array, Array]:
        """The tube: states and actions, (steps, samples, ...), as the belief scatters them about the equilibrium."""
        policy, draws = self.terminal.policy, self.belief.draw(rng, TUBE_SAMPLES)
        states, actions = [np.tile(policy.centre, (TUBE_SAMPLES, 1))], []
        for _ in range(self.settings.lookahead):
            actions.append(policy(states[-1]))
            states.append(self.belief.step(states[-1], actions[-1], draws, self.belief.noise(rng, TUBE_SAMPLES)))
        return np.stack(states[1:]), np.stack(actions)

    def reset(self) -> None:
        self.plans = np.empty(0)

    def decide(self, x: Array, u: Array) -> Decision:
        previous = self.bounds.clip(self.plans) if len(self.plans) == len(x) else self._backup_plans(x)
        plans = np.concatenate([u[:, None], previous[:, 1:]], axis=1)
        paths, slack = self._simulate(x, plans)
        feasible = slack.min(axis=1) >= 0
        if len(rows := np.flatnonzero(~feasible)):
            plans[rows], paths[rows], feasible[rows] = self._solve(x[rows], previous[rows], u[rows])
        self.plans = np.concatenate([plans[:, 1:], self.terminal.policy(paths[:, -1])[:, None]], axis=1)
        return Decision.of(u, plans[:, 0], feasible)

    def safe_set(self, x: Array) -> Array:
        safe: Array = self.task.margin(x) >= 0
        if safe.any():
            safe[safe] = self._solve(x[safe], self._backup_plans(x[safe]))[2]
        return safe

    def _backup_plans(self, x: Array) -> Array:
        actions = [self.terminal.policy(x)]
        for _ in range(self.settings.lookahead - 1):
            x = self.belief.step(x, actions[-1])
            actions.append(self.terminal.policy(x))
        return self.bounds.clip(np.stack(actions, axis=1))

    def _simulate(self, x: Array, plans: Array) -> tuple[Array, Array]:
        """The paths, which begin at x, and the slack of every condition on them."""
        paths = np.empty((len(x), plans.shape[1] + 1, x.shape[1]))
        paths[:, 0] = x
        for step in range(plans.shape[1]):
            paths[:, step + 1] = x = self.belief.step(x, plans[:, step])
        on_the_way = (self.limits.faces(paths[:, 1:]) - self.tightening).reshape(len(x), -1)
        return paths, np.hstack([on_the_way, self.terminal.faces(x) - self.last_tightening])

    def _solve(self, x: Array, start: Array, u: Array | None = None) -> tuple[Array, Array, Array]:
        """Feasible plans that begin near u, or anywhere. They count only once simulated on the nonlinear model."""
        start_paths, slack = self._simulate(x, start)
        plans, paths, holds = start.copy(), start_paths.copy(), slack.min(axis=1) >= 0
        rows, failures = np.flatnonzero(~holds | (u is not None)), np.zeros(len(x), int)
        for iteration in range(self.settings.iterations):
            if not len(rows):
                break
            wanted = u if u is not None and iteration < SEEKING_ITERATIONS else plans[:, 0]
            for row, slopes in zip(rows, self._slopes(paths[rows], plans[rows]), strict=True):
                plans[row], solvable = self._improve(plans[row], wanted[row], slack[row], slopes)
                failures[row] += not solvable
            paths[rows], slack[rows] = self._simulate(x[rows], plans[rows])
            rows = rows[(slack[rows].min(axis=1) < 0) & (failures[rows] < 2)]
        found = slack.min(axis=1) >= 0
        plans[holds & ~found], paths[holds & ~found] = start[holds & ~found], start_paths[holds & ~found]
        return plans, paths, holds | found

    def _slopes(self, paths: Array, plans: Array) -> Array:
        """Of the slacks with respect to the plan, (n, conditions, steps * action)."""
        (n, steps, size), states = plans.shape, paths.shape[2]
        _, a, b = self.belief.linearize(paths[:, :-1].reshape(-1, states), plans.reshape(-1, size), self.task.actions)
        a, b = a.reshape(n, steps, states, states), b.reshape(n, steps, states, size)
        effects = np.zeros((n, steps, states, steps * size))
        for step in range(steps):
            if step:
                np.matmul(a[:, step], effects[:, step - 1], out=effects[:, step])
            effects[:, step, :, step * size : (step + 1) * size] = b[:, step]
        on_the_way = (self.limits.normals.T @ effects).reshape(n, -1, steps * size)
        return -np.concatenate([on_the_way, self.terminal.normals.T @ effects[:, -1]], axis=1)

    def _improve(self, plan: Array, u: Array, slack: Array, slopes: Array) -> tuple[Array, bool]:
        """Solve the linearised problem, and say whether it had a solution."""
        size, slopes = len(u), slopes * self.unit
        on_the_way = slopes[: -len(self.last_tightening)]
        metric = np.diag(self.weights) + STATES * on_the_way.T @ on_the_way
        free = np.linalg.solve(metric, np.pad(u - plan[0], (0, plan.size - size))) / self.unit
        centre, slack = plan + self.unit * free.reshape(plan.shape), slack + slopes @ free - OVERSHOOT
        low, high = ((bound - centre).ravel() / self.unit for bound in (self.bounds.low, self.bounds.high))
        z, solvable = project(slack, slopes, low, high, metric)
        passing, pinned = (u - centre[0]) / self.unit, None
        if solvable and np.abs(z[:size] - passing).max() < NEARLY_PASSED:
            low[:size] = high[:size] = passing
            pinned = exactly(slack, slopes, low, high, metric)
        plan = self.bounds.clip(centre + self.unit * (z if pinned is None else pinned).reshape(plan.shape))
        if pinned is not None:
            plan[0] = u
        return plan, solvable
