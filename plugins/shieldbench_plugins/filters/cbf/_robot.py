"""The CBF-QP on a MuJoCo robot. Each face h must end the step above margin + exp(-rate dt) (h - margin).

How far it does is its *slack*. In the methods below, x is (state,), u is (action,), and floors and slacks are (faces,).
"""

import math

import numpy as np

from shieldbench import Array, Box, Decision, Filter, Model, Sample, Status
from shieldbench_plugins.filters.cbf.discrete import MARGIN_FOR_CURVATURE, MOST_LINEARIZATIONS
from shieldbench_plugins.numerics.quadratic import solve_exactly, solve_softly, solve_unchecked
from shieldbench_plugins.numerics.risk import cvar
from shieldbench_plugins.safety.barriers._mean_robot import MeanRobot
from shieldbench_plugins.safety.barriers.limits import StoppingBarrier
from shieldbench_plugins.tasks.affine import physics_of

PASSED = Status.PASSED.value
MODIFIED = Status.MODIFIED.value
INFEASIBLE = Status.INFEASIBLE.value

AT_RISK = 2.0
"""A face joins the program if its slack is less than this many times the worst shortfall."""
MOST_ROWS = 256
"""Of one linearization. The check on the model finds any other face that matters."""
OVERSHOOT = 0.03
"""The program aims this share of its slack beyond each condition, so that its answer also passes on the model."""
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
        self.units = self._units()
        """Of each actuator's correction: what moves the stopping pose by 1."""
        self.ridge = RIDGE * np.eye(len(self.units))

    def _units(self) -> Array:
        (x,) = self.task.start(np.random.default_rng(0), 1)
        box = self.robot.unsaturated(x)
        self.barrier.faces.values(x, self.margin)
        deviations = self.barrier.faces.deviations(*self.robot.response(x, (box.low + box.high) / 2))
        effects = np.sqrt(self.barrier.stopping.metric(deviations[0].stops).diagonal())
        return np.asarray(1 / np.where(effects > ROUNDING, effects, 1))

    def decide(self, x: Array, u: Array) -> Decision:
        actions = self.robot.actions.clip(u)
        x = np.asarray(x, float)
        statuses = []
        for row, proposed in enumerate(u.tolist()):
            action, met = self._choose(x[row], actions[row])
            statuses.append(INFEASIBLE if not met else PASSED if action.tolist() == proposed else MODIFIED)
            actions[row] = action
        return Decision(actions, np.array(statuses, np.int8))

    def safe_set(self, x: Array) -> Array:
        faces = self.barrier.faces
        can_stop = np.array([(faces.values(state, self.margin) >= self.margins).all() for state in x], bool)
        return np.asarray(can_stop & (self.barrier.margin_now(x) >= 0))

    def slack(self, x: Array, u: Array, floors: Array) -> Array:
        """It leaves the barrier's faces at the next state."""
        self.belief.count(1)
        return self.barrier.faces.values(self.robot.step(x, u), self.margin) - floors

    def _choose(self, x: Array, u: Array) -> tuple[Array, bool]:
        """The action, and whether it meets the conditions."""
        floors = self.decay * self.barrier.faces.values(x, self.margin) + self.lift
        if math.isnan(floors[0]):
            return u, False
        slack = self.slack(x, u, floors)
        worst = _lowest(slack)
        if worst >= 0:
            return u, True
        box = self.robot.unsaturated(x)
        if box is not self.robot.actions and not box.contains(u):
            u = box.clip(u)
            slack = self.slack(x, u, floors)
            worst = _lowest(slack)
        return self._correct(x, u, floors, slack, box) if worst < 0 else (u, worst >= 0)

    def _correct(self, x: Array, u: Array, floors: Array, slack: Array, box: Box) -> tuple[Array, bool]:
        """Adds a linearization at each answer that fails on the model. `slack` is that of u, which is in the box."""
        faces = self.barrier.faces
        response = self.robot.response(x, u) * self.units
        self.belief.count(len(u))
        deviations = faces.deviations(response[0], response[1])
        program = _Program(u, box, self.units, self.barrier.stopping.metric(deviations[0].stops) + self.ridge)
        may_widen = box is not self.robot.actions and self.robot.simulator.substeps > 1
        best = u
        least_shortfall = math.inf
        for attempt in range(1, MOST_LINEARIZATIONS + 1):
            rows = _at_risk(slack)
            aim = slack.take(rows) - self.allowances.take(rows)
            aim -= min(attempt**2 * OVERSHOOT, 0.5) * abs(aim)
            program.add(aim, faces.changes(rows, deviations))
            tried, solvable = program.solve()
            if may_widen and not solvable:
                program.box = self._widened(box)
                tried, solvable = program.solve()
                may_widen = False

            slack = self.slack(x, tried, floors)
            if _lowest(slack) >= 0:
                return tried, True
            shortfall = float(np.linalg.norm(np.minimum(slack, 0)))
            is_stuck = not (solvable or shortfall < PROGRESS * least_shortfall)
            if shortfall < least_shortfall:
                best = tried
                least_shortfall = shortfall
            if is_stuck or math.isnan(shortfall):
                break
            deviations = faces.deviations(response[0], response[1])
        return best, False

    def _widened(self, box: Box) -> Box:
        """A servo that saturates at the start of a step keeps its full force for longer if its target is further."""
        extra = (WIDENING - 1) / 2 * (box.high - box.low)
        return Box(self.task.actions.clip(box.low - extra), self.task.actions.clip(box.high + extra))


def _lowest(slack: Array) -> float:
    """NaN if any is. This is quicker than `min`."""
    return slack.item(slack.argmin())  # type: ignore[no-any-return]


def _at_risk(slack: Array) -> Array:
    """The ascending indices of the faces that a correction may have to heed."""
    (rows,) = (slack < -AT_RISK * _lowest(slack)).nonzero()
    if len(rows) > MOST_ROWS:
        rows = rows.take(slack.take(rows).argpartition(MOST_ROWS)[:MOST_ROWS])
        rows.sort()
    return rows


class _Program:
    """The action nearest to a proposed one that meets some linearized conditions.

    Args:
        proposed: (action,)
        box: Bounds the action.
        units: Of the correction, (action,).
        metric: Of the correction's size, (action, action).
    """

    def __init__(self, proposed: Array, box: Box, units: Array, metric: Array) -> None:
        self.proposed = proposed
        self.box = box
        self.units = units
        self.metric = metric
        self.correction: Array | None = None
        self.linearizations: list[tuple[Array, Array]] = []

    def add(self, slack: Array, slopes: Array) -> None:
        """Conditions at the last answer, or at first at the proposed action: (rows,) and (rows, action)."""
        offsets = slack if self.correction is None else slack - slopes.dot(self.correction)
        self.linearizations.append((offsets, slopes))

    def solve(self) -> tuple[Array, bool]:
        """The answer, or the action that comes closest; and which. Older linearizations give way in a conflict."""
        low = (self.box.low - self.proposed) / self.units
        high = (self.box.high - self.proposed) / self.units
        if self.correction is None:
            correction = solve_unchecked(*self.linearizations[0], low, high, self.metric)
        else:
            offsets, slopes = map(np.concatenate, zip(*self.linearizations, strict=True))
            correction = solve_exactly(offsets, slopes, low, high, self.metric)
        if correction is None:
            del self.linearizations[:-1]
            correction = solve_exactly(*self.linearizations[0], low, high, self.metric)
        solvable = correction is not None
        if correction is None:
            correction = solve_softly(*self.linearizations[0], low, high, self.metric)
        self.correction = correction
        return self.box.clip(self.proposed + correction * self.units), solvable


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
