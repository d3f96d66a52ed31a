"""The least signed distance between two things, from MuJoCo's own distance sensors on a copy of the model."""

import itertools
from collections.abc import Sequence
from functools import cached_property

import mujoco
import numpy as np

from shieldbench import Array
from shieldbench_plugins.tasks.limits import Bounds
from shieldbench_plugins.tasks.mujoco._forward import POSITIONS, ForwardBatch, without_contacts
from shieldbench_plugins.tasks.mujoco._gauges import WatchedGauge
from shieldbench_plugins.tasks.mujoco._robot import Motion, Robot
from shieldbench_plugins.tasks.mujoco._simulator import quietly
from shieldbench_plugins.tasks.mujoco.anatomy import (
    POSITION_ARRAYS,
    Shape,
    describe,
    gripper_joints,
    lineage,
    shapes_of,
)
from shieldbench_plugins.tasks.mujoco.quantities import Thing

NEAR = 0.25
"""In metres. MuJoCo gives up early on pairs beyond it; they are measured only in states that have no nearer one."""
FAR = 1e4
NOT_CONVEX = (int(mujoco.mjtGeom.mjGEOM_HFIELD), int(mujoco.mjtGeom.mjGEOM_SDF))
PLANE = int(mujoco.mjtGeom.mjGEOM_PLANE)

Pair = tuple[Shape, Shape]


class DistanceGauge(WatchedGauge):
    """The least over its `pairs` of shapes.

    Args:
        robot: Has the things.
        things: Two of them.
        ignore: Pairs of things whose distances do not count.
    """

    records = ("qpos", "qvel", "xpos", "xquat")

    def __init__(self, robot: Robot, things: tuple[Thing, Thing], ignore: Sequence[tuple[Thing, Thing]] = ()) -> None:
        self.robot = robot
        self.pairs = _pairs(robot, things, ignore)
        model = robot.model
        shapes = sorted({shape for pair in self.pairs for shape in pair})
        for shape in shapes:
            if shape.kind == "geom" and model.geom_type[shape.index] in NOT_CONVEX:
                raise ValueError(f"MuJoCo has no exact distance to {describe(model, shape)}, a height field or SDF")
        radii = np.zeros(model.nbody)
        np.maximum.at(radii, [shape.body for shape in shapes], [_radius(model, shape) for shape in shapes])
        self._bodies = np.array(sorted({shape.body for shape in shapes}))
        self._radii = radii[self._bodies]
        self._ends = np.searchsorted(self._bodies, [[shape.body for shape in pair] for pair in self.pairs]).T

    @cached_property
    def _sensing_model(self) -> mujoco.MjModel:
        with quietly():
            return with_sensors(self.robot, self.pairs)

    def _sensors(self, cutoff: float) -> ForwardBatch:
        model = without_contacts(self._sensing_model)
        model.sensor_cutoff[-len(self.pairs) :] = cutoff
        return ForwardBatch(self.robot.simulator, model, POSITIONS, ["sensordata"])

    @cached_property
    def _near(self) -> ForwardBatch:
        return self._sensors(NEAR)

    @cached_property
    def _far(self) -> ForwardBatch:
        return self._sensors(FAR)

    def _distances(self, sensors: ForwardBatch, x: Array) -> Array:
        (sensordata,) = sensors(x)
        return sensordata[:, -len(self.pairs) :]

    def distances(self, x: Array) -> Array:
        """Of every pair, (n, pairs), in the states x, (n, state)."""
        return self._distances(self._far, x)

    def at(self, x: Array) -> Array:
        least: Array = self._distances(self._near, x).min(axis=1)
        far = np.abs(least) >= NEAR  # a sensor clips penetrations at its cutoff too
        if far.any():
            least[far] = self.distances(x[far]).min(axis=1)
        return least

    def margin_between(self, bounds: Bounds, motion: Motion) -> Array:
        margins = np.zeros(len(motion.x))
        if self.robot.simulator.substeps == 1:
            return margins
        doubtful = ~self._stays_clear(bounds, motion)
        if doubtful.any():
            states = motion.between[doubtful]
            each = self.margin(bounds, states.reshape(-1, states.shape[2]))
            margins[doubtful] = each.reshape(len(states), -1).min(axis=1)
        return margins

    def _stays_clear(self, bounds: Bounds, motion: Motion) -> Array:
        """Where no pair moves far enough during the step to use up the room that it had before, (n,)."""
        records_trial_poses = self.robot.model.opt.integrator == mujoco.mjtIntegrator.mjINT_RK4
        if records_trial_poses or bounds.max is not None:
            return np.zeros(len(motion.x), bool)
        shift = _largest_change(motion.records["xpos"][:, :, self._bodies])
        turn = _largest_change(motion.records["xquat"][:, :, self._bodies])
        travel = shift + 2 * turn * self._radii  # a turn moves a unit vector by at most twice the quaternion's change
        before = self._distances(self._near if float(bounds.min or 0) < NEAR else self._far, motion.x)
        nearest = before - travel[:, self._ends[0]] - travel[:, self._ends[1]]
        return np.asarray(nearest.min(axis=1) >= bounds.min)

    def nearest_point(self, x: Array) -> Array:
        """Where the nearest pair comes closest, (3,), in one state, (state,)."""
        pair = self.pairs[self.distances(x[None])[0].argmin()]
        data = self.robot.simulator.data
        self.robot.simulator.write(data, x)
        mujoco.mj_kinematics(self.robot.model, data)
        for shape in pair:
            if shape.kind != "geom":
                return np.array(getattr(data, POSITION_ARRAYS[shape.kind])[shape.index])
        segment = np.empty(6)
        mujoco.mj_geomDistance(self.robot.model, data, pair[0].index, pair[1].index, FAR, segment)
        return np.asarray((segment[:3] + segment[3:]) / 2)

    def culprit(self, x: Array) -> str:
        distances = self.distances(x[None])[0]
        first, second = (describe(self.robot.model, shape) for shape in self.pairs[distances.argmin()])
        if distances.min() < 0:
            return f"{first} already collides with {second}, by {-distances.min():.3g} m"
        return f"{first} is {distances.min():.3g} m from {second}"


def _largest_change(vectors: Array) -> Array:
    """From (n, times, bodies, size) to the greatest distance from the first, (n, bodies)."""
    change = vectors[:, 1:] - vectors[:, :1]
    squares = np.einsum("ntbi,ntbi->ntb", change, change)
    return np.asarray(np.sqrt(squares.max(axis=1)))


def _radius(model: mujoco.MjModel, shape: Shape) -> float:
    """How far it reaches from the origin of its body."""
    if shape.kind == "body":
        return 0.0
    offset = float(np.linalg.norm(getattr(model, f"{shape.kind}_pos")[shape.index]))
    if shape.kind == "site":
        return offset
    return FAR if model.geom_type[shape.index] == PLANE else offset + float(model.geom_rbound[shape.index])


def _shapes(model: mujoco.MjModel, thing: Thing) -> list[Shape]:
    names = [thing] if isinstance(thing, str) else thing
    return [shape for name in names for shape in shapes_of(model, name)]


def _pairs(robot: Robot, things: tuple[Thing, Thing], ignore: Sequence[tuple[Thing, Thing]]) -> list[Pair]:
    model = robot.model
    firsts, seconds = (_shapes(model, thing) for thing in things)
    ignored = {
        frozenset(pair)
        for one, other in ignore
        for pair in itertools.product(_shapes(model, one), _shapes(model, other))
    }
    apart = _free_to_meet(robot) if set(firsts) & set(seconds) else np.ones((model.nbody, model.nbody), bool)
    pairs: dict[frozenset[Shape], Pair] = {}
    for first, second in itertools.product(firsts, seconds):
        key = frozenset((first, second))
        if apart[first.body, second.body] and key not in ignored:
            pairs.setdefault(key, (first, second))
    if not pairs:
        raise ValueError(f"{things[0]!r} and {things[1]!r} leave no pair of shapes to measure")
    return list(pairs.values())


def _free_to_meet(robot: Robot) -> Array:
    """Which bodies count against each other in self-collision, (bodies, bodies).

    Not those that are rigidly joined, that share a joint, or that the file excludes. A gripper counts as one body.
    """
    model = robot.model
    fingers = model.jnt_bodyid[gripper_joints(model, robot.simulator.rest[robot.simulator.entries])]
    in_gripper = np.array([np.isin(lineage(model, body), fingers).any() for body in range(model.nbody)])
    moves = ((model.body_jntnum > 0) | (model.body_mocapid >= 0)) & ~in_gripper
    link = np.zeros(model.nbody, int)
    for body, parent in enumerate(model.body_parentid):
        link[body] = body if moves[body] or parent == 0 else link[parent]
    parent_link = link[model.body_parentid[link]]
    joined = (link[:, None] == link) | ((parent_link[:, None] == link) & (link > 0))
    is_fixed = np.array([not moves[lineage(model, body)].any() for body in range(model.nbody)])
    joined |= is_fixed[:, None] & is_fixed
    joined[model.exclude_signature >> 16, model.exclude_signature & 0xFFFF] = True
    return np.asarray(~(joined | joined.T))


def with_sensors(robot: Robot, pairs: Sequence[Pair]) -> mujoco.MjModel:
    """The robot's model, with a distance sensor per pair after its own. A point becomes a sphere without size."""
    spec = mujoco.MjSpec.from_file(robot.path)
    spec.compile()
    geoms = {geom.id: geom for geom in spec.geoms}
    bodies = {body.id: body for body in spec.bodies}
    names = {}
    for shape in sorted({shape for pair in pairs for shape in pair}):
        if shape.kind == "geom":
            geom = geoms[shape.index]
        else:
            geom = bodies[shape.body].add_geom(type=mujoco.mjtGeom.mjGEOM_SPHERE, size=[1e-9, 0, 0], mass=0)
        geom.name = names[shape] = geom.name or f"measured {shape.kind} {shape.index}"
    for first, second in pairs:
        spec.add_sensor(
            type=mujoco.mjtSensor.mjSENS_GEOMDIST,
            objtype=mujoco.mjtObj.mjOBJ_GEOM,
            objname=names[first],
            reftype=mujoco.mjtObj.mjOBJ_GEOM,
            refname=names[second],
        )
    model = spec.compile()
    for shape, name in names.items():
        if shape.kind != "geom":
            point = model.geom(name)
            point.pos = robot.model.site_pos[shape.index] if shape.kind == "site" else 0
            point.size = 0
            point.sameframe = 0
    switched_off = int(mujoco.mjtDisableBit.mjDSBL_NATIVECCD) | int(mujoco.mjtDisableBit.mjDSBL_SENSOR)
    model.opt.disableflags &= ~switched_off
    return model
