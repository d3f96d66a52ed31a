"""The faces of a barrier on a robot: the margin that each bound will have once the robot has stopped."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import mujoco
import numpy as np

from shieldbench import Array
from shieldbench_plugins.safety.barriers.stopping import Outlook, Stopping
from shieldbench_plugins.tasks.limits import Bounds
from shieldbench_plugins.tasks.mujoco._robot import Robot

TANGENT = 1e-3
"""A rate of change is taken over this share of the travel."""
NUDGE = 1e-4
"""Of the largest entry of a deviation, for a finite difference."""

Measure = Callable[[Array], Array]
"""From states, (n, state), to a quantity, (n,)."""


class Deviations(NamedTuple):
    """k small changes of a state, (dofs, k) each."""

    positions: Array
    velocities: Array
    stops: Array
    """What they do to the position at which the robot stops."""


class FaceGroup(ABC):
    """Some faces, each in the unit of its limit's margin."""

    ceilings: Array
    """The most that each face can be asked for, (faces,)."""

    @abstractmethod
    def values(self, outlook: Outlook, margin: float) -> Array:
        """(faces,). A face far above the margin may be cut off, at a level that depends on the margin alone."""

    @abstractmethod
    def changes(self, outlook: Outlook, faces: Array, deviations: Deviations) -> Array:
        """Of the faces with these indices, to first order, (faces, k). `values` had this outlook last."""


class JointFaces(FaceGroup):
    """Bounds on the positions or the velocities of hinges and slides.

    Args:
        model: Has them.
        axes: Of the state, (joints,).
        low: (joints,); infinite where there is no bound.
        high: Likewise.
        scale: Divides the margins.
    """

    def __init__(self, model: mujoco.MjModel, axes: Array, low: Array, high: Array, scale: float) -> None:
        bounds = np.concatenate([low, high])
        finite = np.isfinite(bounds)
        self.axes = np.tile(axes, 2)[finite]
        self.bounds = bounds[finite]
        self.signs = np.repeat([1 / scale, -1 / scale], len(axes))[finite]
        self.ceilings = np.tile((high - low) / (2 * scale), 2)[finite]
        self.of_velocity = bool(axes[0] >= model.nq)
        if self.of_velocity:
            self.dofs = self.axes - model.nq
        else:
            self.dofs = model.jnt_dofadr[np.searchsorted(model.jnt_qposadr, self.axes)]

    def values(self, outlook: Outlook, margin: float) -> Array:
        now = outlook.x.take(self.axes)
        ahead = now if self.of_velocity else now + outlook.travel.take(self.dofs)
        return self.signs * (ahead - self.bounds)  # type: ignore[no-any-return]

    def changes(self, outlook: Outlook, faces: Array, deviations: Deviations) -> Array:
        moved = deviations.velocities if self.of_velocity else deviations.stops
        return self.signs.take(faces)[:, None] * moved.take(self.dofs.take(faces), 0)  # type: ignore[no-any-return]


class MeasuredFaces(FaceGroup):
    """Bounds on any smooth function of the state, by finite differences.

    Args:
        robot: Whose states they are.
        stopping: Gives the outlook of nearby states.
        measure: The function.
        bounds: On it.
        of_velocity: Whether it depends on the velocity, and so answers to the action one derivative sooner.
    """

    def __init__(self, robot: Robot, stopping: Stopping, measure: Measure, bounds: Bounds, of_velocity: bool) -> None:
        self.robot = robot
        self.stopping = stopping
        self.measure = measure
        self.of_velocity = of_velocity
        sides = [(sign, bound) for sign, bound in ((1, bounds.min), (-1, bounds.max)) if bound is not None]
        signs, self.bounds = np.array(sides, float).T
        self.signs = signs / bounds.scale
        width = np.ptp(self.bounds) if len(sides) == 2 else np.inf
        self.ceilings = np.full(len(sides), width / (2 * bounds.scale))

    def values(self, outlook: Outlook, margin: float) -> Array:
        return self._of_each([outlook])[:, 0]

    def changes(self, outlook: Outlook, faces: Array, deviations: Deviations) -> Array:
        largest = np.abs(np.vstack(deviations)).max(axis=0)
        shares = NUDGE / np.where(largest > 0, largest, 1)
        nudges = zip((shares * deviations.positions).T, (shares * deviations.velocities).T, strict=True)
        nearby = [self.stopping.outlook(moved(self.robot, outlook.x, *nudge)) for nudge in nudges]
        values = self._of_each([outlook, *nearby])[faces]
        return np.asarray((values[:, 1:] - values[:, :1]) / shares)

    def _of_each(self, outlooks: list[Outlook]) -> Array:
        """(faces, outlooks): the worse of following the tangent and of measuring where the travel ends."""
        states = [self._on_the_way(outlook, share) for share in (0, TANGENT, 1) for outlook in outlooks]
        now, soon, at_the_end = self.measure(np.array(states)).reshape(3, 1, -1) - self.bounds[:, None]
        along_the_tangent = now + (soon - now) / TANGENT
        signs = self.signs[:, None]
        return np.asarray(np.minimum(signs * along_the_tangent, signs * at_the_end))

    def _on_the_way(self, outlook: Outlook, share: float) -> Array:
        if self.of_velocity:
            return outlook.x if outlook.speedup is None else moved(self.robot, outlook.x, None, share * outlook.speedup)
        return moved(self.robot, outlook.x, share * outlook.travel, None, share * outlook.seconds)


def moved(robot: Robot, x: Array, position: Array | None, velocity: Array | None, seconds: float = 0.0) -> Array:
    """A copy of a state, (state,), with these changes, (dofs,) each, and with its obstacles some seconds further."""
    model = robot.model
    x = x.copy()
    if position is not None:
        mujoco.mj_integratePos(model, x[: model.nq], np.ascontiguousarray(position), 1.0)
    if velocity is not None:
        x[model.nq : model.nq + model.nv] += velocity
    velocity_axes = robot.scenery.velocity_axes
    if seconds and len(velocity_axes):
        x[robot.scenery.position_axes[: len(velocity_axes)]] += seconds * x[velocity_axes]
    return x
