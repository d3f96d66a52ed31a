"""The CBF-QP for a single state, mostly on plain floats: NumPy's cost per call would be most of its time."""

import math
from abc import abstractmethod

import numpy as np

from shieldbench import Array, Decision, Filter, Model, Physics, Status, Task
from shieldbench_plugins.filters.cbf.discrete import MOST_LINEARIZATIONS, OVERSHOOT, ROUNDING, BarrierFilter
from shieldbench_plugins.numerics.quadratic import ORDINARY_SIZES, solve_lazily
from shieldbench_plugins.numerics.tracing import OnFloats, traced
from shieldbench_plugins.safety.barriers.faceted import ClosedFormBarrier, Faceted
from shieldbench_plugins.tasks.affine import ControlAffine, physics_of

PASSED = Status.PASSED.value
MODIFIED = Status.MODIFIED.value


def traced_step(task: Task, physics: Physics) -> OnFloats | None:
    """The task's step, from the floats of a state and an action; None if that is more than `integrate`."""
    if not isinstance(task, ControlAffine) or task.periodic or not _inherits(task, ControlAffine, "step", "flow"):
        return None
    size = task.states.size
    return traced(lambda both: task.integrate(both[:size], both[size:], physics, task.dt), size + task.actions.size)


def _faces_on_floats(barrier: Faceted, size: int) -> OnFloats:
    if isinstance(barrier, ClosedFormBarrier) and _inherits(barrier, ClosedFormBarrier, "faces"):
        formulas = traced(barrier.formulas, size)
        if formulas is not None:
            return formulas
    return lambda *state: barrier.faces(np.array([state])).tolist()[0]


def _inherits(instance: object, parent: type, *methods: str) -> bool:
    return all(getattr(type(instance), name) is getattr(parent, name) for name in methods)


def with_shortcut(general: BarrierFilter, belief: Model) -> Filter:
    """The filter with a quicker way for single states, if there is one. Arguments as in `SingleStateFilter`."""
    task = general.task
    barrier = general.barrier
    fills_its_bounds = task.choices is None and _inherits(task, Task, "allows", "nearest_action")
    if not (fills_its_bounds and isinstance(barrier, Faceted) and _inherits(barrier, Faceted, "__call__")):
        return general
    step = traced_step(task, physics_of(belief))
    if step is None or min(general.secants) == 0:
        return general
    shortcut = OneAxisFilter if task.actions.size == 1 else SeveralAxesFilter
    return shortcut(general, barrier, belief, step)


class SingleStateFilter(Filter):
    """Takes the steps of `BarrierFilter` to the same answer, and leaves batches and all unusual cases to it.

    Args:
        general: On the belief's mean.
        barrier: That of `general`.
        belief: Counts the transitions.
        step: From `traced_step`.
    """

    def __init__(self, general: BarrierFilter, barrier: Faceted, belief: Model, step: OnFloats) -> None:
        self.general = general
        self.barrier = barrier
        self.belief = belief
        self.step = step
        self.low: list[float] = general.task.actions.low.tolist()
        self.high: list[float] = general.task.actions.high.tolist()
        self.nudges: list[float] = general.nudges.diagonal().tolist()

    @abstractmethod
    def choose(self, state: list[float], proposed: list[float]) -> list[float] | None:
        """The nearest action that meets the condition, if one is found. `proposed` is within the bounds."""

    def safe_set(self, x: Array) -> Array:
        return self.general.safe_set(x)

    def decide(self, x: Array, u: Array) -> Decision:
        if len(x) == 1:
            (proposed,) = u.tolist()
            valid = list(map(_clipped, proposed, self.low, self.high, strict=True))
            try:
                action = self.choose(x.tolist()[0], valid) if valid == proposed else None
            except ArithmeticError, ValueError:
                action = None
            if action is not None:
                status = PASSED if action == proposed else MODIFIED
                return Decision(np.array([action], float), np.array([status], np.int8))
        return self.general.decide(x, u)

    def next_state(self, state: list[float], *action: float) -> list[float]:
        self.belief.count(1)
        return self.step(*state, *action)

    def nudge(self, axis: int, action: float) -> float:
        """The run of a secant, which stays within the bounds."""
        return self.nudges[axis] if action + self.nudges[axis] <= self.high[axis] else -self.nudges[axis]


class SeveralAxesFilter(SingleStateFilter):
    """Solves one program."""

    def choose(self, state: list[float], proposed: list[float]) -> list[float] | None:
        general = self.general
        faces = self.barrier.faces(np.array([state, self.next_state(state, *proposed)]))
        lowest_now, lowest_next = np.minimum.reduce(faces, 1).tolist()
        floor = general.floor(lowest_now)
        if lowest_next >= floor:
            return proposed

        nudged_states = []
        runs = []
        for axis, value in enumerate(proposed):
            nudge = self.nudge(axis, value)
            nudged_states.append(self.next_state(state, *proposed[:axis], value + nudge, *proposed[axis + 1 :]))
            runs.append([nudge / general.half_range])
        slopes = (self.barrier.faces(np.array(nudged_states)) - faces[1]) / runs
        low, high = np.subtract([self.low, self.high], proposed) / general.half_range
        correction = solve_lazily(faces[1] - floor, slopes.T, low, high, np.eye(len(low)))
        if correction is None:
            return None
        action = list(
            map(_clipped, (general.half_range * correction + proposed).tolist(), self.low, self.high, strict=True)
        )
        reached = self.barrier(np.array([self.next_state(state, *action)])).item() - floor
        return action if reached >= ROUNDING * (lowest_next - floor) - general.curvature_allowance else None


class OneAxisFilter(SingleStateFilter):
    """The conditions leave an interval, so it needs neither a solver nor arrays."""

    def __init__(self, general: BarrierFilter, barrier: Faceted, belief: Model, step: OnFloats) -> None:
        super().__init__(general, barrier, belief, step)
        self.faces = _faces_on_floats(barrier, general.task.states.size)

    def choose(self, state: list[float], proposed: list[float]) -> list[float] | None:
        action = self._nearest(state, *proposed)
        return None if action is None else [action]

    def _nearest(self, state: list[float], proposed: float) -> float | None:
        general = self.general
        floor = general.floor(_lowest(self.faces(*state)))
        faces = self._faces_after(state, proposed)
        slack = _lowest(faces) - floor
        if slack >= 0:
            return proposed

        bounds = (self.low[0], self.high[0])
        slopes = self._slopes(state, proposed, faces)
        least, most = _narrowed(bounds, proposed, faces, slopes, floor)
        if least > most:
            return None
        tried = _clipped(proposed, least, most)
        reached = _lowest(self._faces_after(state, tried)) - floor
        if reached >= ROUNDING * slack - general.curvature_allowance:
            return tried

        tried = proposed
        for _ in range(MOST_LINEARIZATIONS):
            if not ORDINARY_SIZES[0] <= max(map(abs, slopes)) * general.half_range <= ORDINARY_SIZES[1]:
                return None
            bounds = least, most = _narrowed(bounds, tried, faces, slopes, floor + OVERSHOOT)
            if least > most:
                return None
            tried = _clipped(proposed, least, most)
            faces = self._faces_after(state, tried)
            if _lowest(faces) >= floor:
                return tried
            slopes = self._slopes(state, tried, faces)
        return None

    def _faces_after(self, state: list[float], action: float) -> list[float]:
        return self.faces(*self.next_state(state, action))

    def _slopes(self, state: list[float], action: float, faces: list[float]) -> list[float]:
        """Of each face per unit of action, by a secant within the bounds."""
        nudge = self.nudge(0, action)
        nudged = _finite(self._faces_after(state, action + nudge))
        return [(after - before) / nudge for after, before in zip(nudged, faces, strict=True)]


def _clipped(value: float, low: float, high: float) -> float:
    """NaN becomes `low`."""
    return high if value > high else value if value >= low else low


def _lowest(faces: list[float]) -> float:
    return min(_finite(faces))


def _finite(faces: list[float]) -> list[float]:
    if not math.isfinite(sum(faces)):
        raise FloatingPointError("a face is not finite")
    return faces


def _narrowed(
    bounds: tuple[float, float], action: float, faces: list[float], slopes: list[float], floor: float
) -> tuple[float, float]:
    """The actions within the bounds for which each face, linearized at `action`, stays above the floor."""
    least, most = bounds
    for face, slope in zip(faces, slopes, strict=True):
        if slope == 0:
            if face < floor:
                return math.inf, -math.inf
            continue
        root = action + (floor - face) / slope
        if slope > 0 and root > least:
            least = root
        elif slope < 0 and root < most:
            most = root
    return least, most
