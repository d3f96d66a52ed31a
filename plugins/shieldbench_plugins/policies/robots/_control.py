"""What the controllers of arms and multirotors share."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import mujoco
import numpy as np

from shieldbench import Array
from shieldbench_plugins.tasks.mujoco._robot import Robot
from shieldbench_plugins.tasks.mujoco.anatomy import POSITION_ARRAYS, Shape

FASTEST_RATE = 40.0
"""In 1/s: at which an error in velocity decays, if the control period allows it."""
LAGS = (int(mujoco.mjtDyn.mjDYN_FILTER), int(mujoco.mjtDyn.mjDYN_FILTEREXACT))


class Controller(ABC):
    """A batched control law that tracks a velocity in its coordinates: the driven joints, or a craft's x, y and z."""

    position_axes: Array
    """Where the state holds those coordinates."""
    velocity_axes: Array
    low: Array = np.array(-np.inf)
    """Bounds on them, a little inside the joints' ranges."""
    high: Array = np.array(np.inf)
    gains: Array
    """On each, the highest velocity per error in position that it can follow, in 1/s."""

    @abstractmethod
    def track(self, x: Array, velocity: Array) -> Array:
        """The actions, (n, action), for these states, (n, state), and velocities, (n, coordinates). Not clipped."""

    @abstractmethod
    def approach(self, x: Array) -> Array:
        """As `track`, with the velocity that its errand asks for."""

    def check_reach(self, x: Array) -> None:  # noqa: B027 - most robots can get anywhere
        """Raise `Unsupported` if the goal of one of these start states, (n, state), is out of reach."""


@dataclass(frozen=True)
class Errand:
    """To bring the `tool` to the `target`, a part or a position, with `speed` in m/s at most and `gain` in 1/s."""

    tool: Shape
    target: Shape | Array
    speed: float | None
    gain: float

    @property
    def arrays(self) -> list[str]:
        """Those of `MjData` that hold the positions of the two."""
        return [POSITION_ARRAYS[part.kind] for part in (self.tool, self.target) if isinstance(part, Shape)]

    def positions(self, arrays: list[Array]) -> tuple[Array, Array]:
        """Of the tool and of the target, (n, 3) each, from its `arrays` for n states."""
        tool = arrays[0][:, self.tool.index]
        if isinstance(self.target, Shape):
            return tool, arrays[1][:, self.target.index]
        return tool, np.broadcast_to(self.target, tool.shape)


def shortened(vectors: Array, length: float) -> Array:
    """The vectors, (n, size), scaled down where they are longer."""
    lengths = np.sqrt(np.einsum("ni,ni->n", vectors, vectors))
    return np.asarray(vectors * (length / np.maximum(lengths, length))[:, None])


def cross(first: Array, second: Array) -> Array:
    """As `np.cross`, which spends most of its time on the axes of small arrays."""
    ahead = [1, 2, 0]
    behind = [2, 0, 1]
    return np.asarray(first[..., ahead] * second[..., behind] - first[..., behind] * second[..., ahead])


def lags(model: mujoco.MjModel, actuators: Array) -> Array:
    """The time constant of each actuator's filter on its control, or 0."""
    return np.asarray(
        np.where(np.isin(model.actuator_dyntype[actuators], LAGS), model.actuator_dynprm[actuators, 0], 0)
    )


def velocity_rate(robot: Robot, actuators: Array) -> float:
    """Acceleration per error in velocity, in 1/s: as high as the control period and these actuators' lag allow."""
    period = robot.simulator.period
    longest_lag = lags(robot.model, actuators).max(initial=1e-9)
    return float(min(-np.expm1(-FASTEST_RATE * period) / period, 0.5 / longest_lag))


def actuator_name(model: mujoco.MjModel, actuator: int) -> str:
    """Quoted, or else its index."""
    name = model.actuator(actuator).name
    return f"'{name}'" if name else f"number {actuator}"


def why_not_affine(model: mujoco.MjModel, actuator: int) -> str | None:
    """Why the actuator's force is not gain * control + an affine function of its length and velocity, if so."""
    gain = mujoco.mjtGain(model.actuator_gaintype[actuator])
    bias = mujoco.mjtBias(model.actuator_biastype[actuator])
    dynamics = mujoco.mjtDyn(model.actuator_dyntype[actuator])
    if model.actuator_plugin[actuator] >= 0:
        return "is a plugin"
    if gain != mujoco.mjtGain.mjGAIN_FIXED:
        return f"has the gain type {gain.name.removeprefix('mjGAIN_').lower()}"
    if bias not in (mujoco.mjtBias.mjBIAS_NONE, mujoco.mjtBias.mjBIAS_AFFINE):
        return f"has the bias type {bias.name.removeprefix('mjBIAS_').lower()}"
    if dynamics != mujoco.mjtDyn.mjDYN_NONE and int(dynamics) not in LAGS:
        return f"has the dynamics type {dynamics.name.removeprefix('mjDYN_').lower()}"
    if not model.actuator_gainprm[actuator, 0] or not model.actuator_gear[model.actuator_outadr[actuator]].any():
        return "has no gain"
    return None
