"""How far a robot still moves if it begins to brake now. Positions are in MuJoCo's tangent space, like velocities."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from shieldbench import Array, stored_as

LEAST_UPRIGHTNESS = 0.5
"""The cosine of a tilt beyond which a multirotor is no longer taken to hold its height."""
METRES_PER_RADIAN = 0.02


class Outlook(NamedTuple):
    """A state, with the motion that is still to come."""

    x: Array
    """(state,)"""
    travel: Array
    """The displacement until rest, (dofs,)."""
    seconds: float
    """How far ahead that looks. Obstacles keep their velocity for this long."""
    speedup: Array | None = None
    """The change of velocity that it is too late to prevent, (dofs,), if there is one."""


@stored_as("barrier.stopping")
@dataclass(frozen=True)
class Stopping:
    """For actuators that accelerate the joints directly: the travel is the velocity times a time that grows with it.

    Args:
        first_velocity: Where qvel begins in a state.
        anticipation: That time near rest, in seconds.
        braking: Times the velocity, a vector whose length is half the time that it takes to stop, (any, dofs).
    """

    first_velocity: int
    anticipation: float
    braking: Array

    reach: ClassVar[float] = 0.2
    """In metres: shapes that would stop with this much more room than the margin need not be measured."""

    def outlook(self, x: Array) -> Outlook:
        """Of one state, (state,)."""
        velocity = self._velocity(x)
        seconds = self._seconds(velocity)
        return Outlook(x, seconds * velocity, seconds)

    def travel_changes(self, outlook: Outlook, positions: Array, velocities: Array) -> Array:
        """To first order, (dofs, k), under k changes of the position and the velocity, (dofs, k) each."""
        velocity = self._velocity(outlook.x)
        longer = self._longer(velocity, velocities)
        return outlook.seconds * velocities + velocity[:, None] * longer  # type: ignore[no-any-return]

    def metric(self, stops: Array) -> Array:
        """How much k changes of the stopping pose, (dofs, k), and their combinations count: (k, k)."""
        return stops.T.dot(stops)  # type: ignore[no-any-return]

    def _velocity(self, x: Array) -> Array:
        return x[self.first_velocity : self.first_velocity + self.braking.shape[1]]

    def _seconds(self, velocity: Array) -> float:
        return self.anticipation + math.hypot(*self.braking.dot(velocity).tolist())

    def _longer(self, velocity: Array, changes: Array) -> Array:
        """What k changes of the velocity, (dofs, k), add to `_seconds`: (k,)."""
        times = self.braking.dot(velocity)
        longer: Array = times.dot(self.braking).dot(changes)
        return longer / (math.hypot(*times.tolist()) + 1e-12)


class _Attitude(NamedTuple):
    """Each field is (3, 3) or (3,), in the world's frame."""

    orbit: Array
    """From the body's angular velocity to the velocity that this adds at the centre of mass."""
    sway: Array
    """From a turn of the body to the change of `acceleration`."""
    acceleration: Array
    """Horizontal, under the thrust that holds the height."""


@stored_as("barrier.rotor_stopping")
@dataclass(frozen=True)
class RotorStopping(Stopping):
    """For a multirotor, whose torques reach its horizontal position p only in the fourth derivative.

    With D = d/dt, it stops at (1 + T D)(1 + turning D)^2 p, where T is the time of `Stopping`. Tilt gives the
    acceleration in that, and the rate of turn gives the jerk. Vertically both count as zero, since thrust acts at once.

    Args:
        position: Where its free joint begins in qpos.
        dof: Likewise in qvel.
        axis: The direction of thrust in the body's frame, (3,).
        centre: Of mass, in that frame, (3,).
        gravity: Its size. It points down.
        turning: The time constant of the attitude, in seconds.
        tilt: The greatest one that it may take, in radians.
    """

    position: int
    dof: int
    axis: Array
    centre: Array
    gravity: float
    turning: float
    tilt: float

    reach: ClassVar[float] = 1.0

    @cached_property
    def _linear(self) -> slice:
        return slice(self.dof, self.dof + 3)

    @cached_property
    def _angular(self) -> slice:
        return slice(self.dof + 3, self.dof + 6)

    def outlook(self, x: Array) -> Outlook:
        attitude = self._attitude(x)
        velocity = self._at_centre(attitude, self._velocity(x))
        speedup = self._speedup(attitude, velocity)
        braking_seconds = self._seconds(velocity)
        seconds = braking_seconds + 2 * self.turning
        travel = seconds * velocity + braking_seconds * speedup
        travel[self._angular] = self.turning * velocity[self._angular]
        travel[self._linear] += self.turning**2 * attitude.acceleration - attitude.orbit @ travel[self._angular]
        return Outlook(x, travel, seconds, speedup)

    def travel_changes(self, outlook: Outlook, positions: Array, velocities: Array) -> Array:
        attitude = self._attitude(outlook.x)
        velocity = self._at_centre(attitude, self._velocity(outlook.x))
        velocities = self._at_centre(attitude, velocities)
        accelerations = attitude.sway @ positions[self._angular]
        jerks = attitude.sway @ velocities[self._angular]
        speedups = 2 * self.turning * accelerations + self.turning**2 * jerks
        longer = self._longer(velocity, velocities)
        changes: Array = outlook.seconds * velocities + np.outer(velocity + self._speedup(attitude, velocity), longer)
        changes[self._linear] += self._seconds(velocity) * speedups + self.turning**2 * accelerations
        changes[self._angular] = self.turning * velocities[self._angular]
        changes[self._linear] -= attitude.orbit @ changes[self._angular]
        return changes

    def metric(self, stops: Array) -> Array:
        """Turning counts for little, or a filter would brake by thrust, and lose or gain height."""
        stops = stops.copy()
        stops[self._angular] *= METRES_PER_RADIAN
        return super().metric(stops)

    def uprightness(self, x: Array) -> Array:
        """The cosine of the tilt, (n,), in the states x, (n, state)."""
        return np.array([self._rotation(state)[2] @ self.axis for state in x])

    def _rotation(self, x: Array) -> Array:
        w, i, j, k = x[self.position + 3 : self.position + 7].tolist()
        rows = [
            [w * w + i * i - j * j - k * k, 2 * (i * j - w * k), 2 * (i * k + w * j)],
            [2 * (i * j + w * k), w * w - i * i + j * j - k * k, 2 * (j * k - w * i)],
            [2 * (i * k - w * j), 2 * (j * k + w * i), w * w - i * i - j * j + k * k],
        ]
        return np.array(rows) / (w * w + i * i + j * j + k * k)  # type: ignore[no-any-return]

    @cached_property
    def _levers(self) -> Array:
        """From a turn of the body to how `axis` and `centre` move in its frame, (2, 3, 3)."""
        return np.array([np.cross(np.eye(3), point).T for point in (self.axis, self.centre)])

    def _attitude(self, x: Array) -> _Attitude:
        rotation = self._rotation(x)
        swing, orbit = rotation @ self._levers
        forward, sideways, up = (rotation @ self.axis).tolist()
        upright = max(up, LEAST_UPRIGHTNESS)
        slope = np.array([forward, sideways, 0]) / upright
        sway = swing - slope[:, None] * swing[2] if up > LEAST_UPRIGHTNESS else swing
        sway[2] = 0
        return _Attitude(orbit, self.gravity / upright * sway, self.gravity * slope)

    def _at_centre(self, attitude: _Attitude, velocities: Array) -> Array:
        """With the velocity of the centre of mass in place of that of the body's origin; (dofs, ...)."""
        velocities = velocities.copy()
        velocities[self._linear] += attitude.orbit @ velocities[self._angular]
        return velocities

    def _speedup(self, attitude: _Attitude, velocity: Array) -> Array:
        jerk = attitude.sway @ velocity[self._angular]
        speedup = np.zeros(len(velocity))
        speedup[self._linear] = 2 * self.turning * attitude.acceleration + self.turning**2 * jerk
        return speedup
