"""Resolved-rate control of an arm: damped least squares gives joint velocities, and the model gives their controls."""

import mujoco
import numpy as np

from shieldbench import Array, Unsupported
from shieldbench_plugins.policies.robots._control import (
    Controller,
    Errand,
    actuator_name,
    cross,
    lags,
    shortened,
    velocity_rate,
    why_not_affine,
)
from shieldbench_plugins.tasks.mujoco._forward import VELOCITIES, ForwardBatch
from shieldbench_plugins.tasks.mujoco._robot import Robot
from shieldbench_plugins.tasks.mujoco.anatomy import (
    ON_JOINT,
    SLIDE_AND_HINGE,
    describe,
    finger_joints,
    lineage,
)

SPEED = 0.5
JOINT_SPEED = 2.0
"""In rad/s or m/s."""
DAMPING = 0.03
"""In metres: levers shorter than this count as singular."""
POSTURE_GAIN = 1.0
"""In 1/s: towards the keyframe, as far as that leaves the tool alone."""
KEPT_FROM_STOPS = 0.02
"""As a share of each joint's range."""
SLIDING_SPEED = 0.02
"""From which dry friction is compensated in full."""
USABLE_FORCE = 0.8
"""As a share of the force range of a servo that must not saturate."""
REACH_TOLERANCE = 0.02
REACH_TRIES = 8
REACH_STEPS = 60
DYNAMICS = ("M", "qfrc_bias", "qfrc_passive", "qfrc_gravcomp")


class ArmController(Controller):
    """Drives each hinge or slide that has a motor or a servo. A gripper's other actuators keep their rest action.

    Args:
        robot: To drive.
        model: Its model, with the physics to assume.
        errand: None to stop.
    """

    def __init__(self, robot: Robot, model: mujoco.MjModel, errand: Errand | None) -> None:
        self.robot = robot
        self.model = model
        self.errand = errand
        self.actuators = _driving_actuators(robot, model)
        joints = model.actuator_trnid[self.actuators, 0]
        self.dofs = model.jnt_dofadr[joints]
        self.position_axes = model.jnt_qposadr[joints]
        self.velocity_axes = model.nq + self.dofs
        self.controls = model.actuator_ctrladr[self.actuators]
        self.rate = velocity_rate(robot, self.actuators)
        self.gains = np.full(len(joints), self.rate / 3)
        self._read_actuators(joints)
        self.inertia_entries, self.inertia_mask = _inertia_entries(model, self.dofs)
        self.low, self.high = _working_ranges(model, joints)
        kinematics = []
        if errand:
            self.moves_tool = _on_chain(model, errand, joints)
            self.root = model.body_rootid[errand.tool.body]
            self.home = robot.simulator.rest[robot.simulator.entries[self.position_axes]]
            kinematics = ["cdof", "subtree_com", *errand.arrays]
        self.forward = ForwardBatch(robot.simulator, model, VELOCITIES, [*DYNAMICS, *kinematics])

    def _read_actuators(self, joints: Array) -> None:
        """Each gives its joint the torque strength * control + offset - stiffness * position - damping * velocity."""
        model = self.model
        gear = model.actuator_gear[model.actuator_outadr[self.actuators], 0]
        has_bias = model.actuator_biastype[self.actuators] == int(mujoco.mjtBias.mjBIAS_AFFINE)
        bias = model.actuator_biasprm[self.actuators, :3] * has_bias[:, None]
        self.strength = gear * model.actuator_gainprm[self.actuators, 0]
        self.offset = gear * bias[:, 0]
        self.stiffness = -(gear**2) * bias[:, 1]
        self.damping = -(gear**2) * bias[:, 2]
        self.delay = self.robot.simulator.period / 2 + lags(model, self.actuators)
        """From now to when a control acts, on average."""
        self.joint_damping = model.dof_damping[self.dofs] + gear**2 * model.actuator_damping[self.actuators]
        self.friction = model.dof_frictionloss[self.dofs]
        self.compensates_gravity = model.jnt_actgravcomp[joints].astype(bool)
        self.strongest = self._unsaturated_torques(joints, gear)

    def _unsaturated_torques(self, joints: Array, gear: Array) -> Array:
        """The most to ask of each joint. MuJoCo integrates a saturated servo explicitly, and a light one chatters."""
        model = self.model
        force = np.abs(model.actuator_forcerange[self.actuators]).min(axis=1)
        of_actuator = np.where(model.actuator_forcelimited[self.actuators], np.abs(gear) * force, np.inf)
        of_joint = np.where(model.jnt_actfrclimited[joints], np.abs(model.jnt_actfrcrange[joints]).min(axis=1), np.inf)
        chatters = self.damping * model.opt.timestep * model.dof_invweight0[self.dofs] > 2
        return np.asarray(np.where(chatters, USABLE_FORCE * np.minimum(of_actuator, of_joint), np.inf))

    def approach(self, x: Array) -> Array:
        derived = self.forward(x)
        wanted = self._velocity_to_goal(x[:, self.position_axes], derived[len(DYNAMICS) :])
        return self._actions(x, wanted, derived)

    def track(self, x: Array, velocity: Array) -> Array:
        return self._actions(x, velocity, self.forward(x))

    def _actions(self, x: Array, wanted: Array, derived: list[Array]) -> Array:
        inertia, bias, passive, compensation = derived[: len(DYNAMICS)]
        error = wanted - x[:, self.velocity_axes]
        inertia = inertia[:, self.inertia_entries] * self.inertia_mask
        load = (bias - passive)[:, self.dofs] - self.compensates_gravity * compensation[:, self.dofs]
        torque = self.rate * np.einsum("nij,nj->ni", inertia, error) + load + self.joint_damping * error
        torque += self.friction * (wanted / SLIDING_SPEED).clip(-1, 1)
        torque += self.stiffness * wanted * self.delay + self.damping * error
        torque = torque.clip(-self.strongest, self.strongest)
        torque += self.stiffness * x[:, self.position_axes] + self.damping * x[:, self.velocity_axes] - self.offset
        u = np.tile(self.robot.rest_action, (len(x), 1))
        u[:, self.controls] = torque / self.strength
        return u

    def _jacobian(self, kinematics: list[Array]) -> tuple[Array, Array]:
        """The tool's velocity per velocity of each joint, (n, joints, 3), and its way to the target, (n, 3)."""
        assert self.errand
        motions, centres, *arrays = kinematics
        tool, target = self.errand.positions(arrays)
        motions = motions[:, self.dofs]
        lever = tool - centres[:, self.root]
        jacobian = motions[..., 3:] + cross(motions[..., :3], lever[:, None])
        return jacobian * self.moves_tool[:, None], target - tool

    def _velocity_to_goal(self, position: Array, kinematics: list[Array]) -> Array:
        assert self.errand
        jacobian, way = self._jacobian(kinematics)
        gain = min(self.errand.gain, self.gains.min())
        tool_velocity = shortened(gain * way, self.errand.speed or SPEED)
        posture = POSTURE_GAIN * (self.home - position)
        lowest = gain * (self.low - position)
        highest = gain * (self.high - position)
        velocity = _within(jacobian, tool_velocity, posture, lowest, highest)
        fastest = np.abs(velocity).max(axis=1, keepdims=True)
        return np.asarray(velocity * (JOINT_SPEED / np.maximum(fastest, JOINT_SPEED)))

    def check_reach(self, x: Array) -> None:
        """By inverse kinematics from the start and from random poses, whatever is in the way."""
        assert self.errand
        states = x.repeat(REACH_TRIES, axis=0)
        low, high = _working_ranges(self.model, self.model.actuator_trnid[self.actuators, 0], 0)
        rng = np.random.default_rng(0)
        poses = rng.uniform(
            np.nan_to_num(low, neginf=-np.pi), np.nan_to_num(high, posinf=np.pi), (len(states), len(low))
        )
        poses[::REACH_TRIES] = x[:, self.position_axes]
        gaps = np.full(len(states), np.inf)
        for _ in range(REACH_STEPS):
            states[:, self.position_axes] = poses
            kinematics = self.forward(states)[len(DYNAMICS) :]
            jacobian, way = self._jacobian(kinematics)
            gaps = np.minimum(gaps, np.linalg.norm(way, axis=1))
            stride = np.maximum(0.1, gaps.max() / 10)
            poses = poses + _within(jacobian, shortened(way, stride), 0 * poses, low - poses, high - poses)
        gaps = gaps.reshape(len(x), REACH_TRIES).min(axis=1)
        if gaps.max() > REACH_TOLERANCE:
            _, targets = self.errand.positions(kinematics[2:])
            goal = targets[gaps.argmax() * REACH_TRIES].round(3).tolist()
            raise Unsupported(
                f"the goal is out of reach in {(gaps > REACH_TOLERANCE).sum()} of {len(x)} sampled episodes: "
                f"{describe(self.model, self.errand.tool)} gets no nearer to {goal} than {gaps.max():.2f} m"
            )


def _least_squares(jacobian: Array, tool_velocity: Array, preferred: Array) -> Array:
    """The joint velocities, (n, joints), nearest to the preferred ones that give the tool its velocity, (n, 3)."""
    missing = tool_velocity - np.einsum("nji,nj->ni", jacobian, preferred)
    gram = jacobian.mT @ jacobian + DAMPING**2 * np.eye(3)
    multipliers = np.linalg.solve(gram, missing[..., None])
    return np.asarray(preferred + (jacobian @ multipliers)[..., 0])


def _within(jacobian: Array, tool_velocity: Array, preferred: Array, lowest: Array, highest: Array) -> Array:
    """As `_least_squares`, within bounds, (n, joints): the other joints make up for those that would pass them."""
    velocity = _least_squares(jacobian, tool_velocity, preferred)
    bounded = velocity.clip(lowest, highest)
    stopped = bounded != velocity
    rows = stopped.any(axis=1)
    if rows.any():
        stopped = stopped[rows]
        left = tool_velocity[rows] - np.einsum("nji,nj->ni", jacobian[rows], stopped * bounded[rows])
        free = jacobian[rows] * ~stopped[..., None]
        bounded[rows] = _least_squares(free, left, np.where(stopped, bounded[rows], preferred[rows]))
    return np.asarray(bounded.clip(lowest, highest))


def _working_ranges(model: mujoco.MjModel, joints: Array, kept: float = KEPT_FROM_STOPS) -> tuple[Array, Array]:
    low, high = model.jnt_range[joints].T
    room = kept * (high - low)
    limited = model.jnt_limited[joints].astype(bool)
    return np.where(limited, low + room, -np.inf), np.where(limited, high - room, np.inf)


def _inertia_entries(model: mujoco.MjModel, dofs: Array) -> tuple[Array, Array]:
    """Where MuJoCo's sparse `M` holds each entry of the inertia among these dofs, and whether it does."""
    entries = np.full((model.nv, model.nv), -1)
    rows = np.arange(model.nv).repeat(model.M_rownnz)
    entries[rows, model.M_colind] = entries[model.M_colind, rows] = np.arange(len(rows))
    entries = entries[np.ix_(dofs, dofs)]
    return entries.clip(0), entries >= 0


def _why_not_driven(model: mujoco.MjModel, actuator: int) -> str | None:
    transmission = mujoco.mjtTrn(model.actuator_trntype[actuator])
    if int(transmission) not in ON_JOINT:
        return f"acts through a {transmission.name.removeprefix('mjTRN_').lower()}, not on one joint"
    joint = model.actuator_trnid[actuator, 0]
    if model.jnt_type[joint] not in SLIDE_AND_HINGE:
        return "acts on a ball or free joint"
    return why_not_affine(model, actuator)


def _moved_joints(robot: Robot, model: mujoco.MjModel) -> list[Array]:
    """By each actuator, in the rest pose."""
    data = mujoco.MjData(model)
    robot.simulator.write(data, robot.simulator.rest[robot.simulator.entries])
    mujoco.mj_fwdPosition(model, data)
    first = data.moment_rowadr[model.actuator_outadr]
    count = data.moment_rownnz[model.actuator_outadr]
    return [model.dof_jntid[data.moment_colind[start : start + size]] for start, size in zip(first, count, strict=True)]


def _driving_actuators(robot: Robot, model: mujoco.MjModel) -> Array:
    """One for each joint that has any. Raises ValueError if another moves more than a gripper."""
    is_finger = finger_joints(model)
    floating = model.jnt_bodyid[model.jnt_type == int(mujoco.mjtJoint.mjJNT_FREE)]
    by_joint: dict[int, int] = {}
    for actuator, joints in enumerate(_moved_joints(robot, model)):
        name = actuator_name(model, actuator)
        reason = _why_not_driven(model, actuator)
        is_suction = model.actuator_trntype[actuator] == int(mujoco.mjtTrn.mjTRN_BODY)
        if reason is None and joints[0] in by_joint:
            reason = f"shares its joint with {actuator_name(model, by_joint[joints[0]])}"
        if reason is None and model.body_rootid[model.jnt_bodyid[joints[0]]] in floating:
            reason = "is on a robot with a floating base, such as one with legs"
        if reason is None:
            by_joint[int(joints[0])] = actuator
        elif not (is_suction or is_finger[joints].all()):
            raise ValueError(
                f"cannot drive the actuator {name}, which {reason}; "
                "go_to and hold drive a motor or a servo on each hinge or slide, or the rotors of a free body"
            )
    if not by_joint:
        raise ValueError("the robot has no motor or servo on a hinge or slide")
    return np.array(list(by_joint.values()))


def _on_chain(model: mujoco.MjModel, errand: Errand, joints: Array) -> Array:
    """Which of the driven joints, (joints,), move the tool. Raises ValueError unless they alone do, but for fingers."""
    chain = np.flatnonzero(np.isin(model.jnt_bodyid, lineage(model, errand.tool.body)))
    tool = describe(model, errand.tool)
    for joint in np.setdiff1d(chain, joints):
        is_coupled = model.neq or model.ntendon
        if not (is_coupled and finger_joints(model)[joint]):
            name = model.joint(joint).name or joint
            raise ValueError(f"the joint '{name}' moves {tool}, but has no motor or servo that go_to can drive")
    moves_tool = np.isin(joints, chain)
    if not moves_tool.any():
        raise ValueError(f"no driven joint moves {tool}")
    return moves_tool
