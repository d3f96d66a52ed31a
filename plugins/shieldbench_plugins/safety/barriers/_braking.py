"""How hard a robot can brake, read from its model."""

import math

import mujoco
import numpy as np

from shieldbench import Array, Unsupported
from shieldbench_plugins.safety.barriers._mean_robot import MeanRobot
from shieldbench_plugins.safety.barriers.stopping import RotorStopping, Stopping

SHARE = 0.5
"""Of the spare force, this much is counted on. The rest is for other poses, other limits and the model's error."""
LEAST_ROOM = 0.05
"""An actuator that rests at one end of its range is taken to have this share of the range to spare."""
SLOWEST_TURNING = 0.7
"""In seconds. A multirotor with weak torques stops sooner if it tilts less."""
NEGLIGIBLE = 1e-6


def stopping_of(robot: MeanRobot, starts: Array, anticipation: float, tilt: float) -> Stopping:
    """Raises `Unsupported` for a robot that cannot stop by its actuators alone.

    Args:
        robot: Under the belief's mean.
        starts: A few typical states, (n, state).
        anticipation: As in `Stopping`.
        tilt: As in `RotorStopping`.
    """
    model = robot.model
    at_rest = starts.copy()
    at_rest[:, model.nq : model.nq + model.nv] = 0
    forces = _forces(robot, at_rest[0])
    joint = _rotor_joint(model, forces)
    if joint is not None:
        return _rotor_stopping(robot, at_rest[0], forces, joint, anticipation, tilt)
    _require_a_driven_base(model, forces)
    weakest = max((_braking(robot, x) for x in at_rest), key=lambda braking: float(np.linalg.norm(braking)))
    return Stopping(int(model.nq), anticipation, weakest)


def _forces(robot: MeanRobot, x: Array) -> Array:
    """What each actuator exerts on each degree of freedom over half of its range, (dofs, action)."""
    box = robot.unsaturated(x)
    middle = (box.low + box.high) / 2
    pushed = middle + np.diag(box.high - middle)
    return np.column_stack([robot.forces(x, u) - robot.forces(x, middle) for u in pushed])


def _rank(forces: Array) -> int:
    sizes = np.linalg.norm(forces, axis=1, keepdims=True)
    return int(np.linalg.matrix_rank(forces / np.where(sizes > 0, sizes, 1), NEGLIGIBLE))


def _rotor_joint(model: mujoco.MjModel, forces: Array) -> int | None:
    """The free joint that the actuators push along one axis only, if there is one."""
    for joint in np.flatnonzero(model.jnt_type == int(mujoco.mjtJoint.mjJNT_FREE)):
        dof = model.jnt_dofadr[joint]
        thrusts = forces[dof : dof + 3]
        if np.linalg.matrix_rank(thrusts, rtol=NEGLIGIBLE) == 1:
            return int(joint)
    return None


def _require_a_driven_base(model: mujoco.MjModel, forces: Array) -> None:
    driven = np.abs(forces).max(axis=1) > 0
    carries = np.zeros(model.nv + 1, bool)  # the last entry stands for the world
    for dof in reversed(range(model.nv)):
        carries[model.dof_parentid[dof]] |= driven[dof] | carries[dof]
    base = np.flatnonzero(carries[:-1])
    for count, dof in enumerate(base.tolist(), 1):
        if _rank(forces[base[:count]]) < count:
            joint = int(model.dof_jntid[dof])
            raise Unsupported(
                f"no actuator can brake the joint '{model.joint(joint).name or joint}' by itself; barriers are derived "
                "for arms and multirotors, so use a filter that simulates a backup, such as shielding"
            )


def _braking(robot: MeanRobot, x: Array) -> Array:
    """`Stopping.braking` in one pose. Each actuator's row gives the time in which it takes up its part of a motion."""
    model = robot.model
    box = robot.unsaturated(x)
    middle = (box.low + box.high) / 2
    widths = box.high - box.low
    _, response = robot.response(x, middle)
    to_actions = np.linalg.pinv(response * widths, NEGLIGIBLE)
    drift = robot.step(x, middle)[model.nq : model.nq + model.nv]
    room = np.maximum(0.5 - np.abs(to_actions @ drift), LEAST_ROOM)
    return np.asarray(robot.simulator.period * to_actions / (2 * SHARE * room[:, None]))


def _rotor_stopping(
    robot: MeanRobot, x: Array, forces: Array, joint: int, anticipation: float, tilt: float
) -> RotorStopping:
    model = robot.model
    data = robot.data
    body = model.jnt_bodyid[joint]
    dof = int(model.jnt_dofadr[joint])
    gravity = -float(model.opt.gravity[2])
    if gravity <= 0 or model.opt.gravity[:2].any():
        raise Unsupported("a multirotor brakes by tilting against gravity, which must point down the z axis")

    box = robot.unsaturated(x)
    middle = (box.low + box.high) / 2
    at_middle = robot.forces(x, middle)[dof : dof + 3]
    rotation = data.xmat[body].reshape(3, 3).copy()
    centre = (data.subtree_com[body] - data.xpos[body]) @ rotation
    thrusts = forces[dof : dof + 3]
    strongest = thrusts[:, np.linalg.norm(thrusts, axis=0).argmax()]
    up = strongest / math.copysign(float(np.linalg.norm(strongest)), strongest[2])
    mass = model.body_subtreemass[body]
    spread = np.abs(up @ thrusts).sum() / mass
    surplus = up @ at_middle / mass - gravity
    vertical = spread - abs(surplus)
    if vertical <= 0:
        raise Unsupported("the rotors cannot hold the multirotor's weight with any thrust to spare")

    # Near one end of their range, rotors have that much less of it for turning.
    _, response = robot.response(x, middle)
    turns = rotation @ response[dof + 3 : dof + 6] * (box.high - middle) / robot.simulator.period
    angular = np.abs(turns[:2]).sum(axis=1).min() * vertical / spread
    if _rank(turns[:2]) < 2:
        raise Unsupported("the actuators cannot both roll and pitch the multirotor, so it cannot brake")
    can_hold_its_height = math.acos(gravity / (gravity + surplus + spread))
    tilt = min(tilt, can_hold_its_height, angular * SLOWEST_TURNING**2)
    turning = max(math.sqrt(tilt / angular), 2 * robot.simulator.period)

    horizontal = gravity * math.tan(tilt)
    braking = np.zeros((3, model.nv))
    braking[:, dof : dof + 3] = np.diag(1 / (2 * SHARE * np.array([horizontal, horizontal, vertical])))
    position = int(model.jnt_qposadr[joint])
    return RotorStopping(
        int(model.nq), max(anticipation, turning), braking, position, dof, up @ rotation, centre, gravity, turning, tilt
    )
