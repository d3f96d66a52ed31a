"""Model predictive safety certification (Wabersich and Zeilinger, 2018), by sequential quadratic programming.

A plan is (steps, action): a first action, and then what to add to the feedback at each later step. Its *slack* has an
entry for each tightened limit at each step and for each face of the tightened terminal set: the plan is feasible if
none is negative.
"""

from typing import Annotated, ClassVar, NamedTuple

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveInt

from shieldbench import Array, Box, Filter, FilterPlugin, Model, Policy, Rng, SearchRange, Task, Unsupported
from shieldbench_plugins.filters.lookahead import plans_of_policy, without_nan
from shieldbench_plugins.filters.plan_conditions import RecoverableSet, Tube, along_paths, limits_of, slopes_of
from shieldbench_plugins.numerics.differences import forward_differences
from shieldbench_plugins.numerics.stagewise import Stages, condensed_programs, sparse_programs
from shieldbench_plugins.safety.barriers.faceted import Faceted
from shieldbench_plugins.safety.barriers.polytope import InvariantPolytope
from shieldbench_plugins.solvers.correcting import CorrectingFilter, nan_as_worst

OVERSHOOT = 2e-3
"""Programs aim this far inside the conditions, so that their plans also pass on the nonlinear model."""
NEARLY_PASSED = 0.05
"""A correction under this share of the half range may be due to the weights on the rest of the plan alone."""
SEEKING_ITERATIONS = 2
"""Later ones only restore feasibility, which converges where going on towards the proposed action may cycle."""
MOST_FAILURES = 2
"""Programs without a solution, after which a search ends."""
SHORT_PLAN = 20
"""Up to this many steps, programs are condensed, and plans that end in a polytope need no feedback."""
TUBE_SAMPLES = 500
TUBE_STARTS = 8
SAMPLES_PER_START = 16
MOST_RESERVE = 0.25
"""The share of the action's range, at each end, that a plan may have to leave for feedback."""


class PredictiveCertification(FilterPlugin, name="certification"):
    """The nearest action that starts a plan which keeps the limits and ends in a safe set."""

    terminal: str = Field("barrier", description="an invariant polytope, or a backup policy that takes over")
    lookahead: int = Field(20, ge=1, le=2000)
    deviations: Annotated[NonNegativeFloat, SearchRange(0, 6)] = Field(
        3.0, description="of the belief's spread, by which all limits are tightened"
    )
    margin: Annotated[float, SearchRange(0, 0.5)] = Field(
        0.02, ge=0, lt=1, description="more at the plan's end; after a share s of it, margin sqrt(s)"
    )
    iterations: PositiveInt = Field(5, description="linearisations per decision, at most")
    recovery: PositiveInt = Field(20, description="steps for which a terminal policy must keep the limits")

    reserve: float = Field(
        0.7, ge=0, le=1, description="share of the room around a terminal policy's action that later steps leave unused"
    )

    fallbacks: ClassVar[dict[str, str]] = {"terminal": "backup"}

    def check(self, task: Task) -> None:
        if task.choices is not None:
            raise Unsupported("a gradient-based search needs continuous actions")

    def build(self, task: Task, belief: Model, terminal: InvariantPolytope | Policy, rng: Rng) -> Filter:
        return CertificationFilter(self, task, belief, terminal, rng)


class SimulatedPlans(NamedTuple):
    """n plans on the mean model."""

    actions: Array
    """(n, steps, action)"""
    paths: Array
    """(n, steps + 1, state)"""
    slack: Array
    """(n, conditions)"""
    feasible: Array
    """(n,)"""

    @property
    def least_slack(self) -> Array:
        return nan_as_worst(self.slack.min(axis=1))

    def take(self, rows: Array) -> SimulatedPlans:
        return SimulatedPlans(*(part[rows] for part in self))

    def put(self, rows: Array, others: SimulatedPlans) -> None:
        for part, other in zip(self, others, strict=True):
            part[rows] = other


class CertificationFilter(CorrectingFilter):
    """A decision starts from the last plan, shifted by a step, and can fall back on it.

    Args:
        settings: The plugin.
        task: Gives the limits.
        belief: Plans are made on its mean, and tightened by its spread.
        terminal: The set in which a plan ends, or the policy that must keep the limits after it.
        rng: Samples that spread.
    """

    def __init__(
        self,
        settings: PredictiveCertification,
        task: Task,
        belief: Model,
        terminal: InvariantPolytope | Policy,
        rng: Rng,
    ) -> None:
        super().__init__(task)
        self.settings = settings
        self.belief = belief
        self.limits = limits_of(task)
        self.parts = task.state_parts
        self.half_range = np.mean(task.actions.high - task.actions.low) / 2
        steps = settings.lookahead
        self.terminal: Faceted
        self.backup: Policy
        if isinstance(terminal, InvariantPolytope):
            self.terminal = terminal
            self.backup = terminal.policy
            tube = Tube(belief, self.backup, terminal.policy.centre[None], TUBE_SAMPLES, steps, rng)
            terminal_deviation = tube.deviation(terminal.faces, slice(steps, None))
        else:
            self.terminal = RecoverableSet(self.limits, belief, terminal, settings.recovery)
            self.backup = terminal
            starts = task.start(rng, TUBE_STARTS)
            tube = Tube(belief, terminal, starts, SAMPLES_PER_START, steps + settings.recovery, rng)
            terminal_deviation = tube.deviation(self.limits.faces, slice(steps + 1, None))
        self.has_feedback = steps > SHORT_PLAN or not isinstance(terminal, InvariantPolytope)
        self._tighten(tube, terminal_deviation.ravel())
        self.reset()

    def _tighten(self, tube: Tube, terminal_deviation: Array) -> None:
        steps = self.settings.lookahead
        margin = self.settings.margin
        deviations = self.settings.deviations
        ramp = margin * np.sqrt(np.arange(1, steps + 1) / steps)[:, None]
        of_limits = ramp + deviations * tube.deviation(self.limits.faces, slice(1, steps + 1))
        self.tightening = np.concatenate([of_limits.ravel(), margin + deviations * terminal_deviation])

        box = self.task.actions
        reserve = np.fmin(deviations * tube.deviation(self.backup, slice(steps)), MOST_RESERVE * (box.high - box.low))
        reserve[0] = 0
        self.plan_bounds = Box(box.low + reserve, box.high - reserve)

    def reset(self) -> None:
        self.plans = np.empty(0)
        """The rest of the last ones, for which the first step too is added to the feedback."""

    def correct(self, x: Array, u: Array) -> tuple[Array, Array]:
        previous = self._resume(x, self.plans) if len(self.plans) == len(x) else self._backup_plans(x)
        chosen = self._simulate(x, np.concatenate([u[:, None], previous[:, 1:]], axis=1))
        rows = np.flatnonzero(~chosen.feasible)
        if len(rows):
            chosen.put(rows, self._solve(x[rows], previous[rows], u[rows]))
        last_action = without_nan(self.task, self.backup(chosen.paths[:, -1]))
        actions = np.concatenate([chosen.actions[:, 1:], last_action[:, None]], axis=1)
        self.plans = self._without_feedback(actions, chosen.paths[:, 1:])
        return chosen.actions[:, 0], chosen.feasible

    def safe_set(self, x: Array) -> Array:
        safe: Array = self.task.margin(x) >= 0
        if safe.any():
            safe[safe] = self._solve(x[safe], self._backup_plans(x[safe])).feasible
        return safe

    def _without_feedback(self, actions: Array, states: Array) -> Array:
        """What must be added to the feedback in these states to give these actions; 0 after a simulation diverged."""
        if not (self.has_feedback and actions.size):
            return actions
        return np.asarray(np.nan_to_num(actions - along_paths(self.backup, states)))

    def _resume(self, x: Array, rest: Array) -> Array:
        """The plans that go on from x with the rest of earlier ones."""
        if not self.has_feedback:
            return self.plan_bounds.clip(rest)
        plans = rest.copy()
        plans[:, 0] = self.task.actions.clip(without_nan(self.task, rest[:, 0] + self.backup(x)))
        return plans

    def _backup_plans(self, x: Array) -> Array:
        steps = self.settings.lookahead
        if self.has_feedback:
            return self._resume(x, np.zeros((len(x), steps, self.task.actions.size)))
        return self._resume(x, plans_of_policy(self.task, self.belief, self.backup, x, self.backup(x), steps))

    def _simulate(self, x: Array, plans: Array, *, use_reserve: bool = False) -> SimulatedPlans:
        """From x, (n, state), on the mean model. A plan that does use the actions' reserve is not feasible."""
        n, steps, _ = plans.shape
        actions = plans.copy()

        def act(step: int, states: Array) -> Array:
            if step and self.has_feedback:
                action = plans[:, step] + self.backup(states)
                if not use_reserve:
                    action = action.clip(self.plan_bounds.low[step], self.plan_bounds.high[step])
                actions[:, step] = action
            return actions[:, step]

        states = self.belief.rollout(x, act, steps)
        paths = np.empty((n, steps + 1, x.shape[1]))
        paths[:, 0] = x
        paths[:, 1:] = states.swapaxes(0, 1)
        limit_faces = along_paths(self.limits.faces, paths[:, 1:]).reshape(n, -1)
        slack = np.hstack([limit_faces, self.terminal.faces(states[-1])]) - self.tightening
        feasible = slack.min(axis=1) >= 0
        if use_reserve:
            feasible &= self.plan_bounds.contains(actions).all(axis=1)
        return SimulatedPlans(actions, paths, slack, feasible)

    def _solve(self, x: Array, start: Array, u: Array | None = None) -> SimulatedPlans:
        """The plans that the search ends with.

        Args:
            x: (n, state)
            start: The plans to start from, (n, steps, action). A feasible one is kept if the search fails.
            u: The actions near which the plans should begin, (n, action); None if any will do.
        """
        first = self._simulate(x, start)
        if self.has_feedback:
            self._prefer_backup(x, first)
        latest = first.take(np.arange(len(x)))
        failures = np.zeros(len(x), int)
        rows = np.flatnonzero(~first.feasible) if u is None else np.arange(len(x))
        for iteration in range(self.settings.iterations):
            if not len(rows):
                break
            wanted = u if u is not None and iteration < SEEKING_ITERATIONS else latest.actions[:, 0]
            plans, solved = self._improve(latest.take(rows), wanted[rows])
            failures[rows] += ~solved
            latest.put(rows, self._simulate(x[rows], plans))
            rows = rows[~latest.feasible[rows] & (failures[rows] < MOST_FAILURES)]
        first_is_better = first.feasible | (self.has_feedback & (first.least_slack > latest.least_slack))
        falls_back = first_is_better & ~latest.feasible
        latest.put(falls_back, first.take(falls_back))
        return latest

    def _prefer_backup(self, x: Array, simulated: SimulatedPlans) -> None:
        """Put the backup's plan in place of a worse one that fails: a path that runs away is no use to linearize."""
        rows = np.flatnonzero(~simulated.feasible)
        if len(rows):
            of_backup = self._simulate(x[rows], self._backup_plans(x[rows]), use_reserve=True)
            better = of_backup.least_slack > simulated.least_slack[rows]
            simulated.put(rows[better], of_backup.take(better))

    def _improve(self, simulated: SimulatedPlans, u: Array) -> tuple[Array, Array]:
        """Solve the linearized problems: the new plans, and which problems had a solution, (n,)."""
        stages = self._stages(simulated, u)
        finite = np.isfinite(sum(part.reshape(len(u), -1).sum(axis=1) for part in stages))
        if not finite.all():
            stages = Stages(*(part[finite] for part in stages))
        programs = condensed_programs(stages) if self.settings.lookahead <= SHORT_PLAN else sparse_programs(stages)

        actions = simulated.actions.copy()
        states = simulated.paths[:, 1:].copy()
        solved = np.zeros(len(u), bool)
        for row, wanted, program in zip(np.flatnonzero(finite), stages.wanted, programs, strict=True):
            change = program.nearest()
            nearly_passed = change.solved and np.abs(change.actions[0] - wanted).max() < NEARLY_PASSED
            passing = program.passing() if nearly_passed else None
            change = passing or change
            actions[row] += self.half_range * change.actions
            states[row] += change.states
            solved[row] = change.solved
            if passing:
                actions[row, 0] = u[row]
        plans = self.plan_bounds.clip(actions)
        plans[:, 1:] = self._without_feedback(plans[:, 1:], states[:, :-1])
        return plans, solved

    def _stages(self, simulated: SimulatedPlans, u: Array) -> Stages:
        """The linearized problems, with actions in half ranges."""
        actions, paths, slack, _ = simulated
        n, steps, action_size = actions.shape
        size = paths.shape[2]
        jacobians = self._jacobians(paths[:, :-1].reshape(-1, size), actions.reshape(-1, action_size))
        jacobians = jacobians.reshape(n, steps, size, -1)
        moved_axes = np.concatenate([self.parts.dynamic, self.parts.readings])
        limit_slopes = slopes_of(self.limits, paths[:, 1:].reshape(-1, size), moved_axes)
        low, high = self._search_bounds(paths)
        return Stages(
            state_jacobians=jacobians[..., :size],
            action_jacobians=jacobians[..., size:] * self.half_range,
            limit_slopes=limit_slopes.reshape(n, steps, -1, size),
            terminal_slopes=slopes_of(self.terminal, paths[:, -1], self.parts.dynamic),
            slack=slack - OVERSHOOT,
            low=(low - actions) / self.half_range,
            high=(high - actions) / self.half_range,
            wanted=(u - actions[:, 0]) / self.half_range,
        )

    def _search_bounds(self, paths: Array) -> tuple[Array, Array]:
        """On the actions of plans near these paths; they broadcast to (n, steps, action).

        A backup's tube shows only the scatter at rest. In motion, a plan that swerves at the last moment with all the
        force there is has none left for the model's errors.
        """
        if isinstance(self.terminal, InvariantPolytope):
            return self.plan_bounds.low, self.plan_bounds.high
        box = self.task.actions
        backup = along_paths(self.backup, paths[:, :-1])
        reserve = np.full((self.settings.lookahead, 1), self.settings.reserve)
        reserve[0] = 0
        low = box.low + reserve * (backup - box.low)
        high = box.high + reserve * (backup - box.high)
        return self.plan_bounds.clip(low), self.plan_bounds.clip(high)

    def _jacobians(self, x: Array, u: Array) -> Array:
        """Of the next state with respect to the state and the action, (n, state, state + action)."""
        size = x.shape[1]
        knows_better = type(self.belief).linearize is not Model.linearize
        if knows_better or len(self.parts.dynamic) == size:
            linear = self.belief.linearize(x, u, self.task.actions)
            return np.concatenate([linear.state_jacobian, linear.action_jacobian], axis=2)
        # No plan changes the context, and no step depends on the readings, so their columns are not simulated.
        axes = np.concatenate([self.parts.dynamic, size + np.arange(u.shape[1])])
        high = np.concatenate([np.full(size, np.inf), self.task.actions.high])
        _, slopes = forward_differences(
            lambda points: self.belief.step(points[:, :size], points[:, size:]), np.hstack([x, u]), axes, high
        )
        return slopes
