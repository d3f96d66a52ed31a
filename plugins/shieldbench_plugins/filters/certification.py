"""Model predictive safety certification (Wabersich and Zeilinger, 2018), by sequential quadratic programming.

A plan is (steps, action), and its path (steps + 1, state). Its *slack* has an entry for each tightened limit at each
step and for each face of the tightened terminal set: the plan is feasible if none is negative.
"""

from typing import Annotated

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveInt

from shieldbench import Array, Box, Filter, FilterPlugin, Model, Rng, SearchRange, Task, Unsupported
from shieldbench_plugins.filters.lookahead import plans_of_policy, without_nan
from shieldbench_plugins.numerics.quadratic import project, solve_exactly
from shieldbench_plugins.safety.barriers.faceted import Polytope
from shieldbench_plugins.safety.barriers.polytope import InvariantPolytope
from shieldbench_plugins.solvers.correcting import CorrectingFilter
from shieldbench_plugins.tasks.affine import Stabilisable

LATER_ACTION_WEIGHT = 1e-3
STATE_WEIGHT = 1e-4
"""Both weigh changes to the rest of a plan. They keep each program strictly convex and near its linearization."""
OVERSHOOT = 2e-3
"""Programs aim this far inside the conditions, so that their plans also pass on the nonlinear model."""
NEARLY_PASSED = 0.05
"""A correction under this share of the half range may be due to those weights alone."""
SEEKING_ITERATIONS = 2
"""Later ones only restore feasibility, which converges where going on towards the proposed action may cycle."""
MOST_FAILURES = 2
"""Programs without a solution, after which a search ends."""
TUBE_SAMPLES = 500
MOST_RESERVE = 0.25
"""The share of the action's range, at each end, that a plan may have to leave for feedback."""


class PredictiveCertification(FilterPlugin, name="certification"):
    """The nearest action that starts a plan which keeps the limits and ends in an invariant set."""

    terminal: str = Field("barrier", description="the invariant set")
    lookahead: int = Field(20, ge=1, le=200)
    deviations: Annotated[NonNegativeFloat, SearchRange(0, 6)] = Field(
        3.0, description="of the belief's spread, by which all limits are tightened"
    )
    margin: Annotated[float, SearchRange(0, 0.5)] = Field(
        0.02, ge=0, lt=1, description="more at the plan's end; after a share s of it, margin sqrt(s)"
    )
    iterations: PositiveInt = Field(5, description="linearisations per decision, at most")

    def check(self, task: Task) -> None:
        if task.choices is not None:
            raise Unsupported("a gradient-based search needs continuous actions")

    def build(self, task: Stabilisable, belief: Model, terminal: InvariantPolytope, rng: Rng) -> Filter:
        return CertificationFilter(self, task, belief, terminal, rng)


class CertificationFilter(CorrectingFilter):
    """A decision starts from the last plan, shifted by a step, and can fall back on it."""

    def __init__(
        self,
        settings: PredictiveCertification,
        task: Stabilisable,
        belief: Model,
        terminal: InvariantPolytope,
        rng: Rng,
    ) -> None:
        super().__init__(task)
        self.settings = settings
        self.belief = belief
        self.terminal = terminal
        middle = np.zeros(task.states.size)
        middle[task.limited] = (task.limits.low[task.limited] + task.limits.high[task.limited]) / 2
        self.limits = Polytope.of_box(task.limits, middle)

        steps = settings.lookahead
        tube_states, tube_actions = self._tube(rng)
        ramp = settings.margin * np.sqrt(np.arange(1, steps + 1) / steps)[:, None]
        self.limit_tightening = ramp + settings.deviations * self.limits.faces(tube_states).std(axis=1)
        self.terminal_tightening = settings.margin + settings.deviations * terminal.faces(tube_states[-1]).std(axis=0)

        box = task.actions
        reserve = np.minimum(settings.deviations * tube_actions.std(axis=1), MOST_RESERVE * (box.high - box.low))
        reserve[0] = 0
        self.plan_bounds = Box(box.low + reserve, box.high - reserve)
        self.half_range = np.mean(box.high - box.low) / 2
        self.action_weights = np.repeat([1.0] + [LATER_ACTION_WEIGHT] * (steps - 1), box.size)
        self.reset()

    def reset(self) -> None:
        self.plans = np.empty(0)

    def correct(self, x: Array, u: Array) -> tuple[Array, Array]:
        previous = self.plan_bounds.clip(self.plans) if len(self.plans) == len(x) else self._backup_plans(x)
        plans = np.concatenate([u[:, None], previous[:, 1:]], axis=1)
        paths, slack = self._simulate(x, plans)
        feasible = slack.min(axis=1) >= 0
        rows = np.flatnonzero(~feasible)
        if len(rows):
            plans[rows], paths[rows], feasible[rows] = self._solve(x[rows], previous[rows], u[rows])
        last_action = without_nan(self.task, self.terminal.policy(paths[:, -1]))
        self.plans = np.concatenate([plans[:, 1:], last_action[:, None]], axis=1)
        return plans[:, 0], feasible

    def safe_set(self, x: Array) -> Array:
        safe: Array = self.task.margin(x) >= 0
        if safe.any():
            _, _, feasible = self._solve(x[safe], self._backup_plans(x[safe]))
            safe[safe] = feasible
        return safe

    def _tube(self, rng: Rng) -> tuple[Array, Array]:
        """States and actions, (steps, samples, ...), as the belief scatters them about the regulator's equilibrium."""
        steps = self.settings.lookahead
        regulator = self.terminal.policy
        draws = self.belief.draw(rng, TUBE_SAMPLES)
        noises = [self.belief.noise(rng, TUBE_SAMPLES) for _ in range(steps)]
        start = np.tile(regulator.centre, (TUBE_SAMPLES, 1))
        states = self.belief.rollout(start, lambda _, x: regulator(x), steps, draws, noises)
        return states, np.stack([regulator(x) for x in (start, *states[:-1])])

    def _backup_plans(self, x: Array) -> Array:
        regulator = self.terminal.policy
        plans = plans_of_policy(self.task, self.belief, regulator, x, regulator(x), self.settings.lookahead)
        return self.plan_bounds.clip(plans)

    def _simulate(self, x: Array, plans: Array) -> tuple[Array, Array]:
        """The paths of n plans from x, (n, state), on the mean model; and their slack, (n, conditions)."""
        n, steps, _ = plans.shape
        states = self.belief.rollout(x, lambda step, _: plans[:, step], steps)
        paths = np.empty((n, steps + 1, x.shape[1]))
        paths[:, 0] = x
        paths[:, 1:] = states.swapaxes(0, 1)
        limit_slack = self.limits.faces(paths[:, 1:]) - self.limit_tightening
        terminal_slack = self.terminal.faces(states[-1]) - self.terminal_tightening
        return paths, np.hstack([limit_slack.reshape(n, -1), terminal_slack])

    def _solve(self, x: Array, start: Array, u: Array | None = None) -> tuple[Array, Array, Array]:
        """Plans, their paths, and whether they are feasible when simulated on the nonlinear model.

        Args:
            x: (n, state)
            start: The plans to start from, (n, steps, action). A feasible one is kept if the search fails.
            u: The actions near which the plans should begin, (n, action); None if any will do.
        """
        start_paths, slack = self._simulate(x, start)
        start_is_feasible = slack.min(axis=1) >= 0
        plans = start.copy()
        paths = start_paths.copy()
        failures = np.zeros(len(x), int)
        rows = np.flatnonzero(~start_is_feasible) if u is None else np.arange(len(x))
        for iteration in range(self.settings.iterations):
            if not len(rows):
                break
            wanted = u if u is not None and iteration < SEEKING_ITERATIONS else plans[:, 0]
            for row, slopes in zip(rows, self._slopes(paths[rows], plans[rows]), strict=True):
                plans[row], solved = self._improve(plans[row], wanted[row], slack[row], slopes)
                failures[row] += not solved
            paths[rows], slack[rows] = self._simulate(x[rows], plans[rows])
            rows = rows[(slack[rows].min(axis=1) < 0) & (failures[rows] < MOST_FAILURES)]

        found = slack.min(axis=1) >= 0
        falls_back = start_is_feasible & ~found
        plans[falls_back] = start[falls_back]
        paths[falls_back] = start_paths[falls_back]
        return plans, paths, found | falls_back

    def _slopes(self, paths: Array, plans: Array) -> Array:
        """Of the slack with respect to the plan, (n, conditions, steps * action)."""
        n, steps, action_size = plans.shape
        state_size = paths.shape[2]
        states = paths[:, :-1].reshape(-1, state_size)
        linear = self.belief.linearize(states, plans.reshape(-1, action_size), self.task.actions)
        state_jacobians = linear.state_jacobian.reshape(n, steps, state_size, state_size)
        action_jacobians = linear.action_jacobian.reshape(n, steps, state_size, action_size)

        path_slopes = np.zeros((n, steps, state_size, steps * action_size))
        for step in range(steps):
            if step:
                np.matmul(state_jacobians[:, step], path_slopes[:, step - 1], out=path_slopes[:, step])
            path_slopes[:, step, :, step * action_size : (step + 1) * action_size] = action_jacobians[:, step]
        limit_slopes = (self.limits.normals.T @ path_slopes).reshape(n, -1, steps * action_size)
        terminal_slopes = self.terminal.normals.T @ path_slopes[:, -1]
        return -np.concatenate([limit_slopes, terminal_slopes], axis=1)

    def _improve(self, plan: Array, u: Array, slack: Array, slopes: Array) -> tuple[Array, bool]:
        """Solve the linearized problem of one state: the new plan, and whether the problem had a solution."""
        if not np.isfinite(slack.sum() + slopes.sum()):
            return plan, False
        size = len(u)
        slopes = slopes * self.half_range
        limit_slopes = slopes[: -len(self.terminal_tightening)]
        metric = np.diag(self.action_weights) + STATE_WEIGHT * limit_slopes.T @ limit_slopes

        # The program's variable z is the way from the best plan without conditions, in half ranges.
        free_change = np.linalg.solve(metric, np.pad(u - plan[0], (0, plan.size - size))) / self.half_range
        free_plan = plan + self.half_range * free_change.reshape(plan.shape)
        slack = slack + slopes @ free_change - OVERSHOOT
        low = (self.plan_bounds.low - free_plan).ravel() / self.half_range
        high = (self.plan_bounds.high - free_plan).ravel() / self.half_range

        def plan_at(z: Array) -> Array:
            return self.plan_bounds.clip(free_plan + self.half_range * z.reshape(plan.shape))

        z, solved = project(slack, slopes, low, high, metric)
        to_proposed = (u - free_plan[0]) / self.half_range
        if solved and np.abs(z[:size] - to_proposed).max() < NEARLY_PASSED:
            low[:size] = to_proposed
            high[:size] = to_proposed
            passing = solve_exactly(slack, slopes, low, high, metric)
            if passing is not None:
                return np.vstack([u, plan_at(passing)[1:]]), True
        return plan_at(z), solved
