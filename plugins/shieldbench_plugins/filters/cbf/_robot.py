"""The CBF-QP on a MuJoCo robot. Each face h must end the step above margin + exp(-rate dt) (h - margin).

How far it does is its *slack*. In the methods below, x is (state,), u is (action,), and floors and slacks are (faces,).
"""

import math

import numpy as np

from shieldbench import Array, Box, Decision, Filter, Model, Sample, Status
from shieldbench_plugins.filters.cbf.discrete import MARGIN_FOR_CURVATURE, MOST_LINEARIZATIONS
from shieldbench_plugins.numerics.quadratic import solve_exactly, solve_softly
from shieldbench_plugins.numerics.risk import cvar
from shieldbench_plugins.safety.barriers._mean_robot import MeanRobot
from shieldbench_plugins.safety.barriers.limits import StoppingBarrier
from shieldbench_plugins.tasks.affine import physics_of

AT_RISK = 2.0
"""A face joins the program if its slack is less than this many times the worst shortfall."""
OVERSHOOT = 0.03
"""The program aims this share of a correction beyond each condition, so that its answer also passes on the model."""
RIDGE = 1e-6
"""Settles actions that move nothing."""
ROUNDING = 1e-9
WIDENING = 3.0
PROGRESS = 0.7
"""Without a solution, the search goes on only while each answer leaves less than this share of the shortfall."""


class RobotBarrierFilter(Filter):
    """Moves the pose in which the robot would stop as little as it can. Each answer is checked on the belief's mean.

    Args:
        barrier: From `limit_barrier`.
        belief: Its mean is the task's own model.
        rate: Per second.
        margin: The level that faces may approach; for a face that cannot rise far, half of its ceiling.
    """

    def __init__(self, barrier: StoppingBarrier, belief: Model, rate: float, margin: float) -> None:
        self.barrier = barrier
        self.belief = belief
        self.task = barrier.task
        self.robot = MeanRobot(self.task.robot, physics_of(belief))
        self.margin = margin
        self.margins = np.clip(barrier.ceilings / 2, 0, margin)
        self.decay = math.exp(-rate * self.task.dt)
        pull = (1 - self.decay) * self.margins
        self.allowances = MARGIN_FOR_CURVATURE * pull + ROUNDING
        """By how much each face may miss its condition. Slacks include it."""
        self.lift = pull - self.allowances

    def decide(self, x: Array, u: Array) -> Decision:
        actions = self.task.actions.clip(u)
        status = np.empty(len(x), np.int8)
        for row, state in enumerate(x):
            actions[row], met = self._choose(state, actions[row])
            unchanged = actions[row].tolist() == u[row].tolist()
            status[row] = Status.INFEASIBLE if not met else Status.PASSED if unchanged else Status.MODIFIED
        return Decision(actions, status)

    def safe_set(self, x: Array) -> Array:
        faces = self.barrier.faces
        can_stop = np.array([(faces.values(state, self.margin) >= self.margins).all() for state in x], bool)
        return np.asarray(can_stop & (self.barrier.margin_now(x) >= 0))

    def slack(self, x: Array, u: Array, floors: Array) -> Array:
        """It leaves the barrier's faces at the next state."""
        self.belief.count(1)
        return self.barrier.faces.values(self.robot.step(x, u), self.margin) - floors  # type: ignore[no-any-return]

    def _choose(self, x: Array, u: Array) -> tuple[Array, bool]:
        """The action, and whether it meets the conditions."""
        floors = self.decay * self.barrier.faces.values(x, self.margin) + self.lift
        if math.isnan(floors[0]):
            return u, False
        slack = self.slack(x, u, floors)
        if slack.min() >= 0:
            return u, True
        box = self.robot.unsaturated(x)
        unsaturated = box.clip(u)
        if unsaturated.tolist() != u.tolist():
            slack = self.slack(x, unsaturated, floors)
        worst = slack.min()
        if not worst < 0:
            return unsaturated, bool(worst >= 0)
        return self._correct(x, unsaturated, floors, slack, box)

    def _correct(self, x: Array, u: Array, floors: Array, slack: Array, box: Box) -> tuple[Array, bool]:
        """Adds a linearization at each answer that fails on the model. `slack` is that of u, which is in the box."""
        faces = self.barrier.faces
        response = self.robot.response(x, u)
        self.belief.count(len(u))
        deviations = faces.deviations(*response)
        program = _Program(u, box, self.barrier.stopping.metric(deviations[0].stops))
        may_widen = box is not self.task.actions and self.task.robot.simulator.substeps > 1
        tried = best = u
        least_shortfall = math.inf
        for attempt in range(1, MOST_LINEARIZATIONS + 1):
            (rows,) = (slack < -AT_RISK * slack.min()).nonzero()
            program.add(tried, slack[rows] - self.allowances[rows], faces.changes(rows, deviations), attempt)
            tried, solvable = program.solve()
            if may_widen and not solvable:
                program.box = self._widened(box)
                tried, solvable = program.solve()
                may_widen = False

            slack = self.slack(x, tried, floors)
            if slack.min() >= 0:
                return tried, True
            shortfall = float(np.linalg.norm(np.minimum(slack, 0)))
            is_stuck = not (solvable or shortfall < PROGRESS * least_shortfall)
            if shortfall < least_shortfall:
                best = tried
                least_shortfall = shortfall
            if is_stuck or math.isnan(shortfall):
                break
            deviations = faces.deviations(*response)
        return best, False

    def _widened(self, box: Box) -> Box:
        """A servo that saturates at the start of a step keeps its full force for longer if its target is further."""
        extra = (WIDENING - 1) / 2 * (box.high - box.low)
        return Box(self.task.actions.clip(box.low - extra), self.task.actions.clip(box.high + extra))


class _Program:
    """The action nearest to a proposed one that meets some linearized conditions.

    Args:
        proposed: (action,)
        box: Bounds the action.
        metric: Of the distance, (action, action).
    """

    def __init__(self, proposed: Array, box: Box, metric: Array) -> None:
        self.proposed = proposed
        self.box = box
        self.weights = np.sqrt(metric.diagonal()) + ROUNDING
        """The variables are the correction times these."""
        self.metric = metric / (self.weights[:, None] * self.weights)
        np.fill_diagonal(self.metric, 1 + RIDGE)
        self.linearizations: list[tuple[Array, Array]] = []

    def add(self, u: Array, slack: Array, slopes: Array, attempt: int) -> None:
        """The conditions slack + slopes (action - u) >= 0, (rows,). Later attempts aim further beyond them."""
        slopes = slopes / self.weights
        steepness = np.sqrt(np.einsum("ra,ra->r", slopes, slopes))
        worst = slack.argmin()
        correction = -slack[worst] / steepness[worst] if steepness[worst] > ROUNDING else 0.0
        offsets = slack - attempt**2 * OVERSHOOT * correction * steepness
        self.linearizations.append((offsets + slopes @ ((self.proposed - u) * self.weights), slopes))

    def solve(self) -> tuple[Array, bool]:
        """The answer, or the action that comes closest; and which. Older linearizations give way in a conflict."""
        low = (self.box.low - self.proposed) * self.weights
        high = (self.box.high - self.proposed) * self.weights
        correction = None
        if len(self.linearizations) > 1:
            offsets, slopes = map(np.concatenate, zip(*self.linearizations, strict=True))
            correction = solve_exactly(offsets, slopes, low, high, self.metric)
        if correction is None:
            del self.linearizations[:-1]
            correction = solve_exactly(*self.linearizations[0], low, high, self.metric)
        solvable = correction is not None
        if correction is None:
            correction = solve_softly(*self.linearizations[0], low, high, self.metric)
        return self.box.clip(self.proposed + correction / self.weights), solvable


class RobotCvarFilter(RobotBarrierFilter):
    """The condition holds for the mean of each face's worst outcomes, taken to first order around the belief's mean.

    Args:
        sample: Gives the outcomes.
        tail: The share of them that counts.
    """

    def __init__(
        self, barrier: StoppingBarrier, belief: Model, rate: float, margin: float, sample: Sample, tail: float
    ) -> None:
        super().__init__(barrier, belief, rate, margin)
        self.sample = sample
        self.tail = tail

    def slack(self, x: Array, u: Array, floors: Array) -> Array:
        faces = self.barrier.faces
        (outcomes,) = self.sample.step(x[None], u[None])
        self.belief.count(1)
        x_next = self.robot.step(x, u)
        slack: Array = faces.values(x_next, self.margin) - floors
        if math.isnan(slack[0] + outcomes.sum()):
            return np.full_like(slack, np.nan)
        deviations = faces.deviations(*self.robot.difference(x_next, outcomes))
        return slack - cvar(-faces.changes(np.arange(len(slack)), deviations), self.tail)
