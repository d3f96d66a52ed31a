"""From the limits of a task to the faces of a barrier."""

import bisect
import itertools
import math
from collections.abc import Sequence

import numpy as np

from shieldbench import Array, Unsupported
from shieldbench_plugins.safety.barriers._distance_faces import DistanceFaces
from shieldbench_plugins.safety.barriers._faces import (
    TANGENT,
    Deviations,
    FaceGroup,
    JointFaces,
    Measure,
    MeasuredFaces,
    moved,
)
from shieldbench_plugins.safety.barriers.stopping import Outlook, RotorStopping, Stopping
from shieldbench_plugins.tasks.limits import Bounds
from shieldbench_plugins.tasks.mujoco._distances import DistanceGauge, Pair
from shieldbench_plugins.tasks.mujoco._gauges import (
    AllJointsGauge,
    ForceSensorGauge,
    FunctionGauge,
    Gauge,
    JointGauge,
    MeanSpeedGauge,
)
from shieldbench_plugins.tasks.mujoco.task import RobotTask

PROBES = 24
"""How many random states show what a quantity depends on, and how far two shapes can part."""
LEAVE_OUT = "name the other limits in limit_barrier's `limits`, or use a filter that simulates, such as predictive"


class LimitFaces:
    """All faces of a barrier, for one state at a time.

    A multirotor gets each face twice. One counts on its tilt. The other does not, or else a tilt away from a slope
    would excuse any fall towards it.

    Args:
        task: Has the limits.
        names: Of those that get faces.
        stopping: Of its robot.
    """

    def __init__(self, task: RobotTask, names: Sequence[str], stopping: Stopping) -> None:
        self.stoppings = [stopping]
        if isinstance(stopping, RotorStopping):
            self.stoppings.append(Stopping(stopping.first_velocity, stopping.anticipation, stopping.braking))
        self.groups = [
            (index, group) for index, own in enumerate(self.stoppings) for group in _groups(task, names, own, stopping)
        ]
        """Each with the index of its `Stopping`."""
        self._starts = list(itertools.accumulate((len(group.ceilings) for _, group in self.groups), initial=0))
        self._outlooks: list[Outlook] = []

    def values(self, x: Array, margin: float = math.inf) -> Array:
        """(faces,), in a state, (state,). Shapes that would stop far beyond the margin all get the same value."""
        if not math.isfinite(x.dot(x)):
            return np.full(self._starts[-1], np.nan)
        self._outlooks = [stopping.outlook(x) for stopping in self.stoppings]
        return _joined([group.values(self._outlooks[index], margin) for index, group in self.groups])

    def deviations(self, positions: Array, velocities: Array) -> list[Deviations]:
        """From the state that `values` had last, by k changes of the position and the velocity, (dofs, k) each."""
        return [
            Deviations(positions, velocities, positions + stopping.travel_changes(outlook, positions, velocities))
            for stopping, outlook in zip(self.stoppings, self._outlooks, strict=True)
        ]

    def changes(self, faces: Array, deviations: list[Deviations]) -> Array:
        """Of the faces with these ascending indices, to first order: (faces, k)."""
        indices = faces.tolist()
        cuts = [bisect.bisect_left(indices, start) for start in self._starts]
        parts = [
            group.changes(self._outlooks[index], faces[first:last] - start, deviations[index])
            for (index, group), start, first, last in zip(self.groups, self._starts, cuts, cuts[1:], strict=False)
            if first < last
        ]
        return _joined(parts)


def _joined(parts: list[Array]) -> Array:
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def ceilings_of(task: RobotTask, faces: LimitFaces) -> Array:
    """How high each face can be, (faces,). Two shapes may never part by much, as a robot's base and the floor."""
    poses = _random_poses(task)
    ceilings = []
    for index, group in faces.groups:
        if isinstance(group, DistanceFaces):
            outlooks = map(faces.stoppings[index].outlook, poses)
            ceilings.append(np.max([group.values(outlook, math.inf) for outlook in outlooks], axis=0))
        else:
            ceilings.append(group.ceilings)
    return np.concatenate(ceilings)


def require_faces(task: RobotTask, name: str) -> None:
    """Raise `Unsupported` if no barrier can keep this limit."""
    gauge = task.gauges[name]
    if isinstance(gauge, ForceSensorGauge):
        raise Unsupported(f"the limit '{name}' depends on forces, which no barrier on states can keep; {LEAVE_OUT}")
    if isinstance(gauge, FunctionGauge):
        poses = _random_poses(task)
        if not _depends_on(task, gauge, poses, "position") and not _depends_on(task, gauge, poses, "velocity"):
            raise Unsupported(f"the limit '{name}' has no slope in the positions or the velocities; {LEAVE_OUT}")


def _groups(task: RobotTask, names: Sequence[str], stopping: Stopping, kind: Stopping) -> list[FaceGroup]:
    """The faces under `stopping`. `kind` is the robot's own, which says whether it is a multirotor."""
    robot = task.robot
    groups: list[FaceGroup] = []
    pairs: list[tuple[Pair, Bounds]] = []
    for name in names:
        limit = task.named_limits[name]
        gauge = task.gauges[name]
        if isinstance(gauge, DistanceGauge):
            if limit.min is not None:
                pairs += [(pair, limit) for pair in gauge.pairs]
            if limit.max is not None:
                groups.append(MeasuredFaces(robot, stopping, gauge.at, Bounds(max=limit.max, scale=limit.scale), False))
        elif isinstance(gauge, AllJointsGauge):
            groups.append(JointFaces(robot.model, gauge.axes, gauge.low, gauge.high, limit.scale))
        elif isinstance(gauge, JointGauge):
            low = np.array([-np.inf if limit.min is None else limit.min])
            high = np.array([np.inf if limit.max is None else limit.max])
            groups.append(JointFaces(robot.model, np.array([gauge.axis]), low, high, limit.scale))
        elif isinstance(gauge, MeanSpeedGauge):
            groups.append(MeasuredFaces(robot, stopping, _present_speed(task, gauge), limit, True))
        else:
            of_velocity = _depends_on(task, gauge, _random_poses(task), "velocity")
            groups.append(MeasuredFaces(robot, stopping, gauge.at, limit, of_velocity))
    if pairs:
        groups.append(DistanceFaces(robot, pairs, kind))
    if isinstance(stopping, RotorStopping):
        upright = MeasuredFaces(robot, stopping, stopping.uprightness, Bounds(min=math.cos(stopping.tilt)), False)
        upright.ceilings[:] = 0  # it is no limit of the task's, so it needs no margin
        groups.append(upright)
    return groups


def _present_speed(task: RobotTask, gauge: MeanSpeedGauge) -> Measure:
    model = task.robot.model

    def measure(x: Array) -> Array:
        shifts = TANGENT * task.dt * x[:, model.nq : model.nq + model.nv]
        soon = [moved(task.robot, state, shift, None) for state, shift in zip(x, shifts, strict=True)]
        return gauge.after(x, np.array(soon)) / TANGENT

    return measure


def _random_poses(task: RobotTask) -> Array:
    """States at rest, (PROBES, state): a few starts, and others with each joint anywhere in its range."""
    model = task.robot.model
    rng = np.random.default_rng(0)
    x = task.start(rng, PROBES)
    x[:, model.nq : model.nq + model.nv] = 0
    x[:, task.robot.scenery.velocity_axes] = 0
    ranged = np.flatnonzero(model.jnt_limited.astype(bool) & (np.bincount(model.dof_jntid) == 1))
    for row in range(PROBES // 4, PROBES):
        x[row] = moved(task.robot, x[row], rng.uniform(-np.pi, np.pi, model.nv), None)
        x[row, model.jnt_qposadr[ranged]] = rng.uniform(*model.jnt_range[ranged].T)
    return x


def _depends_on(task: RobotTask, gauge: Gauge, poses: Array, what: str) -> bool:
    """Whether a small change of the "position" or "velocity" changes the quantity, in some random states."""
    rng = np.random.default_rng(0)
    size = task.robot.model.nv
    moving = [moved(task.robot, x, None, rng.standard_normal(size)) for x in poses]
    nudges = 1e-6 * rng.standard_normal((len(poses), size))
    nudged = [
        moved(task.robot, x, nudge, None) if what == "position" else moved(task.robot, x, None, nudge)
        for x, nudge in zip(moving, nudges, strict=True)
    ]
    return bool((np.abs(gauge.at(np.array(nudged)) - gauge.at(np.array(moving))) > 0).any())
