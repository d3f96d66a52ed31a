"""How each quantity of a robot is measured. States are (n, state), and values (n,)."""

from abc import ABC, abstractmethod
from typing import Any

import mujoco
import numpy as np

from shieldbench import Array, Function
from shieldbench_plugins.tasks.limits import Bounds
from shieldbench_plugins.tasks.mujoco._forward import FORCES, ForwardBatch
from shieldbench_plugins.tasks.mujoco._robot import Motion, Robot
from shieldbench_plugins.tasks.mujoco.anatomy import SLIDE_AND_HINGE, find_index, gripper_joints, ranged_joints
from shieldbench_plugins.tasks.mujoco.quantities import AXES, SPEEDS

FINGER_PLAY = 0.05
"""How far a gripper's joint may press into a stop, as a share of its range."""


class Gauge(ABC):
    """Measures a quantity. A limit on it may need a *reading*: an axis of the state that records the last step."""

    has_reading = False
    records: tuple[str, ...] = ()
    """The arrays of `MjData` that its reading needs from each of MuJoCo's steps."""

    @abstractmethod
    def at(self, x: Array) -> Array:
        """The value in each state, as far as the state alone gives it."""

    def after(self, x: Array, x_next: Array) -> Array:
        """The value after the steps from x to x_next."""
        return self.at(x_next)

    def margin(self, bounds: Bounds, x: Array) -> Array:
        """Of a limit on it, from the state alone."""
        return bounds.margin(self.at(x))

    def first_reading(self, x: Array) -> Array:
        """At the start of an episode."""
        return np.zeros(len(x))

    def reading(self, bounds: Bounds, motion: Motion) -> Array:
        """After a step."""
        return self.after(motion.x, motion.x_next)

    def live_reading(self, data: mujoco.MjData, previous: Array | None, x: Array) -> float:
        """In someone else's simulation, which is in the state x, (state,), and was in `previous` a step ago."""
        return 0.0

    def margin_with(self, bounds: Bounds, x: Array, reading: Array) -> Array:
        """Of a limit on it that has a reading."""
        return bounds.margin(reading)

    def culprit(self, x: Array) -> str:
        """What decides its value in one state, (state,), in words."""
        return f"it is {self.at(x[None])[0]:.4g}"


class WatchedGauge(Gauge):
    """Also measured between two control steps. Its reading is the lowest margin there, if that is negative."""

    has_reading = True

    @abstractmethod
    def margin_between(self, bounds: Bounds, motion: Motion) -> Array:
        """The lowest margin inside each step, or any number from 0 up if it is not negative."""

    def reading(self, bounds: Bounds, motion: Motion) -> Array:
        return np.asarray(np.minimum(self.margin_between(bounds, motion), 0))

    def margin_with(self, bounds: Bounds, x: Array, reading: Array) -> Array:
        margin = self.margin(bounds, x)
        return np.where(reading < 0, np.minimum(margin, reading), margin)


class JointGauge(Gauge):
    """The "position" or "velocity" of a hinge or slide, which is the state's `axis`."""

    def __init__(self, robot: Robot, name: str, of: str | None) -> None:
        model = robot.model
        joint = find_index(model, "joint", name)
        if model.jnt_type[joint] not in SLIDE_AND_HINGE:
            raise ValueError(f"the joint '{name}' has several axes; name its body instead")
        self.axis = int(model.nq + model.jnt_dofadr[joint] if of == "velocity" else model.jnt_qposadr[joint])

    def at(self, x: Array) -> Array:
        return x[:, self.axis]


class AllJointsGauge(WatchedGauge):
    """The least room that any hinge or slide has: within its own range, or with `of` velocity, within the bounds.

    `joints`, `dofs`, `axes` of the state, `low` and `high` are (joints,). They leave out the `gripper_joints`.
    Since MuJoCo's stops are soft, those count only once they are `FINGER_PLAY` beyond one.
    """

    records = ("qpos", "qvel")

    def __init__(self, robot: Robot, of: str | None, bounds: Bounds) -> None:
        model = robot.model
        self.model = model
        fingers = gripper_joints(model, robot.simulator.rest[robot.simulator.entries])
        if of == "velocity":
            fingers = fingers[:0]
            self.joints = np.flatnonzero(np.isin(model.jnt_type, SLIDE_AND_HINGE))
            self.axes = model.nq + model.jnt_dofadr[self.joints]
            self.low = np.full(len(self.joints), -np.inf if bounds.min is None else bounds.min)
            self.high = np.full(len(self.joints), np.inf if bounds.max is None else bounds.max)
        else:
            self.joints = np.setdiff1d(ranged_joints(model), fingers)
            self.axes = model.jnt_qposadr[self.joints]
            self.low, self.high = model.jnt_range[self.joints].T
        if not len(self.joints):
            raise ValueError("joint: all finds no hinge or slide" + ("" if of == "velocity" else " with a range"))
        self.dofs = model.jnt_dofadr[self.joints]
        self._finger_axes = model.jnt_qposadr[fingers]
        self._finger_low, self._finger_high = model.jnt_range[fingers].T

    def _room(self, x: Array) -> Array:
        values = x[..., self.axes]
        return np.asarray(np.minimum(values - self.low, self.high - values))

    def at(self, x: Array) -> Array:
        room: Array = self._room(x).min(axis=-1)
        if not len(self._finger_axes):
            return room
        fingers = x[..., self._finger_axes]
        finger_room = np.minimum(fingers - self._finger_low, self._finger_high - fingers)
        forced = finger_room < -FINGER_PLAY * (self._finger_high - self._finger_low)
        return np.asarray(np.minimum(room, finger_room.min(axis=-1, where=forced, initial=np.inf)))

    def margin(self, bounds: Bounds, x: Array) -> Array:
        return self.at(x) / bounds.scale

    def margin_between(self, bounds: Bounds, motion: Motion) -> Array:
        return np.asarray(self.margin(bounds, motion.between).min(axis=1, initial=0))

    def culprit(self, x: Array) -> str:
        worst = int(self._room(x).argmin())
        name = self.model.joint(self.joints[worst]).name or self.joints[worst]
        return f"the joint '{name}' is at {x[self.axes[worst]]:.4g}, outside [{self.low[worst]}, {self.high[worst]}]"


class FrameGauge(Gauge):
    """The x, y, z or tilt of the "body" or "site" with this name."""

    def __init__(self, robot: Robot, kind: str, name: str, of: str) -> None:
        self.simulator = robot.simulator
        self.kind = kind
        self.index = find_index(robot.model, kind, name)
        self.of = of

    def at(self, x: Array) -> Array:
        position, up = self.simulator.frames(x, self.kind, self.index)
        return np.arccos(up[:, 2].clip(-1, 1)) if self.of == "tilt" else position[:, AXES[self.of]]


class MeanSpeedGauge(Gauge):
    """One of `SPEEDS`, as a mean over the last step: of a body or site, or if `frame` is None, of the robot."""

    has_reading = True

    def __init__(self, robot: Robot, frame: FrameGauge | None, of: str) -> None:
        self.robot = robot
        self.frame = frame
        self.part = SPEEDS[of]

    def at(self, x: Array) -> Array:
        return np.zeros(len(x))

    def after(self, x: Array, x_next: Array) -> Array:
        simulator = self.robot.simulator
        if self.frame is None:
            velocity = self.robot.ground_velocity(x, x_next)
        else:
            before, _ = simulator.frames(x, self.frame.kind, self.frame.index)
            after, _ = simulator.frames(x_next, self.frame.kind, self.frame.index)
            velocity = (after - before) / simulator.period
        chosen = velocity[:, self.part]
        return np.asarray(np.linalg.norm(chosen, axis=1) if isinstance(self.part, slice) else chosen)

    def live_reading(self, data: mujoco.MjData, previous: Array | None, x: Array) -> float:
        return 0.0 if previous is None else float(self.after(previous[None], x[None])[0])


class SensorGauge(WatchedGauge):
    """A sensor: its one number, its length, or with `of`, its x, y or z."""

    records = ("sensordata",)

    def __init__(self, robot: Robot, sensor: int, of: str | None) -> None:
        model = robot.model
        size = int(model.sensor_dim[sensor])
        if of is not None and size != 3:
            raise ValueError(f"the sensor '{model.sensor(sensor).name}' is no 3-D vector, so it takes no 'of'")
        entries = model.sensor_adr[sensor] + np.arange(size)
        self.entries = entries if of is None else entries[[AXES[of]]]
        stage = int(model.sensor_needstage[sensor])
        self.forward = ForwardBatch(robot.simulator, model, stage, ["sensordata"])

    def value(self, sensordata: Array) -> Array:
        """From MuJoCo's array of that name, (..., sensordata), to (...)."""
        values = sensordata[..., self.entries]
        return np.asarray(values[..., 0] if len(self.entries) == 1 else np.linalg.norm(values, axis=-1))

    def at(self, x: Array) -> Array:
        (sensordata,) = self.forward(x)
        return self.value(sensordata)

    def margin_between(self, bounds: Bounds, motion: Motion) -> Array:
        values = self.value(motion.records["sensordata"][:, 1:])
        return np.asarray(bounds.margin(values).min(axis=1, initial=0))


class ForceSensorGauge(Gauge):
    """A sensor that depends on the action and the physics. Its reading is its worst value during the last step."""

    has_reading = True
    records = ("sensordata",)

    def __init__(self, robot: Robot, sensor: int, of: str | None) -> None:
        self.sensor = SensorGauge(robot, sensor, of)

    def at(self, x: Array) -> Array:
        """Under the keyframe's controls and the file's physics."""
        return self.sensor.at(x)

    def first_reading(self, x: Array) -> Array:
        return self.at(x)

    def reading(self, bounds: Bounds, motion: Motion) -> Array:
        values = self.sensor.value(motion.records["sensordata"])
        return values[np.arange(len(values)), bounds.margin(values).argmin(axis=1)]

    def live_reading(self, data: mujoco.MjData, previous: Array | None, x: Array) -> float:
        return float(self.sensor.value(data.sensordata))


class FunctionGauge(Gauge):
    """A user's `function(model, data)`, which gets each state after `mj_forward` and returns a number."""

    def __init__(self, robot: Robot, function: Function) -> None:
        self.simulator = robot.simulator
        self.function = function
        self.data = mujoco.MjData(robot.model)
        try:
            self.at(self.simulator.rest[self.simulator.entries][None])
        except Exception as error:
            problem = f"{type(error).__name__}: {error}"
            raise ValueError(f"{function.name}(model, data) must return one number, but gave {problem}") from None

    def at(self, x: Array) -> Array:
        values = np.full(len(x), np.nan)
        for row in np.flatnonzero(np.isfinite(x).all(axis=1)):
            self.simulator.write(self.data, x[row])
            mujoco.mj_forward(self.simulator.model, self.data)
            value: Any = np.asarray(self.function(self.simulator.model, self.data))
            values[row] = float(value.item())
        return values


def sensor_gauge(robot: Robot, name: str, of: str | None) -> Gauge:
    """The gauge that suits the sensor with this name."""
    sensor = find_index(robot.model, "sensor", name)
    needs_forces = robot.model.sensor_needstage[sensor] == FORCES
    return ForceSensorGauge(robot, sensor, of) if needs_forces else SensorGauge(robot, sensor, of)
