"""A face for each pair of shapes that must keep a distance.

NumPy's cost per call is most of the time here. Hence the buffers, and `dot` and `take` for `@` and indexing.
"""

from collections.abc import Sequence

import mujoco
import numpy as np

from shieldbench import Array
from shieldbench_plugins.safety.barriers._faces import TANGENT, Deviations, FaceGroup
from shieldbench_plugins.safety.barriers.stopping import Outlook, RotorStopping, Stopping
from shieldbench_plugins.tasks.limits import Bounds
from shieldbench_plugins.tasks.mujoco._distances import FAR, PLANE, Pair, with_sensors
from shieldbench_plugins.tasks.mujoco._robot import Robot
from shieldbench_plugins.tasks.mujoco.anatomy import lineage

SPHERE = int(mujoco.mjtGeom.mjGEOM_SPHERE)
DISTANCE_TOLERANCE = 1e-9
"""For MuJoCo's iterative distances, since a tangent magnifies their error."""
ALONG_THE_TANGENT = np.array([1 - 1 / TANGENT, 1 / TANGENT])
BOTH_OVER_THE_TRAVEL = np.full(2, 1 / TANGENT)
ONES = np.ones(3)
CROSS = np.cross(np.eye(3)[:, None], np.eye(3)).reshape(9, 3)


class DistanceFaces(FaceGroup):
    """Spheres against spheres and planes are measured all at once. MuJoCo measures the other pairs, where near.

    The nearest points of those can jump, as when a box tips. So they also count where the travel ends.

    Args:
        robot: Has the shapes.
        pairs: Each with the bounds of its limit, of which only `min` counts here.
        stopping: Of the robot.
    """

    def __init__(self, robot: Robot, pairs: Sequence[tuple[Pair, Bounds]], stopping: Stopping) -> None:
        model = with_sensors(robot, [pair for pair, _ in pairs])
        model.opt.ccd_tolerance = min(model.opt.ccd_tolerance, DISTANCE_TOLERANCE)
        self.model = model
        self.reach = stopping.reach
        geoms = np.column_stack([model.sensor_objid, model.sensor_refid])[-len(pairs) :]
        if isinstance(stopping, RotorStopping):
            _round_off_the_airframe(model, geoms, stopping)
        geoms = np.where(model.geom_type[geoms[:, :1]] == PLANE, geoms[:, ::-1], geoms)
        has_plane = model.geom_type[geoms[:, 1]] == PLANE
        order = np.argsort(np.where(has_plane, geoms[:, 1], -1), kind="stable")
        self.geoms = geoms[order].astype(np.intp)
        """(pairs, 2). A plane is the second of its pair, and such pairs come last, plane by plane."""
        self.firsts, self.seconds = self.geoms.T.copy()
        self.planes = slice(int(np.count_nonzero(~has_plane)), None)
        self.least = np.array([bounds.min for _, bounds in pairs], float)[order]
        self.scales = np.array([bounds.scale for _, bounds in pairs])[order]
        self.ceilings = np.full(len(pairs), np.inf)

        is_round = np.isin(model.geom_type, (SPHERE, PLANE))
        self.is_shaped = ~is_round[self.geoms].all(axis=1)
        self.shaped = np.flatnonzero(self.is_shaped)
        self.radii = np.where(is_round, model.geom_size[:, 0] * (model.geom_type == SPHERE), model.geom_rbound)
        self.offsets = self.radii[self.geoms].sum(axis=1) + self.least
        self.turning_radii = np.where(is_round, 0, self.radii) / np.sqrt(2)
        """Times the norm of a change of its rotation matrix, this bounds how far that moves a geom's surface."""
        self._of_shaped = [array[self.shaped] for array in (self.geoms, self.least, self.scales, self.offsets)]

        moves_with = np.array([np.isin(model.dof_bodyid, lineage(model, body)) for body in range(model.nbody)], float)
        first_bodies, second_bodies = model.geom_bodyid[self.geoms].T
        self.shares = (moves_with[first_bodies] - moves_with[second_bodies]) / self.scales[:, None]
        """(pairs, dofs): with which sign and weight a degree of freedom enters a face."""
        self.roots = model.body_rootid[model.dof_bodyid]
        self.has_several_trees = len(set(self.roots)) > 1

        shares = (0, TANGENT, 1) if len(self.shaped) else (0, TANGENT)
        self.poses = [_Pose(robot, model, share, model.body_rootid[model.geom_bodyid[self.geoms]]) for share in shares]
        self.normals = self.poses[0].data.geom_xmat[self.seconds[self.planes], 2::3]
        self.measured_in = np.zeros(len(pairs), int)
        """For each shaped pair, the pose that decided its last value; -1 if that was cut off."""
        self.centres = np.empty((model.ngeom, 2, 3))
        """Like `gaps` and `lengths`, in the first two poses."""
        self.gaps = np.empty((len(pairs), 2, 3))
        self.lengths = np.empty((len(pairs), 2))
        self._centres_by_pose = self.centres[:, 0], self.centres[:, 1]
        self._flat = self.gaps.reshape(-1, 3), self.lengths.reshape(-1)
        self._by_plane = [self._views_for(plane) for plane in np.unique(self.seconds[self.planes])]

    def _views_for(self, plane: int) -> tuple[Array, Array, Array]:
        """The gaps of a plane's pairs, (n, 3); its normal; and their lengths, (n,)."""
        (pairs,) = (self.seconds == plane).nonzero()
        rows = slice(2 * pairs[0], 2 * pairs[-1] + 2)
        gaps, lengths = self._flat
        return gaps[rows], self.normals[pairs[0] - self.planes.start], lengths[rows]

    def values(self, outlook: Outlook, margin: float) -> Array:
        for pose in self.poses:
            pose.set(outlook)
        now, soon = self._centres_by_pose
        now[...] = self.poses[0].centres
        soon[...] = self.poses[1].centres
        np.subtract(self.centres.take(self.firsts, 0), self.centres.take(self.seconds, 0), self.gaps)
        gaps, lengths = self._flat
        np.sqrt((gaps * gaps).dot(ONES), lengths)
        for above, normal, heights in self._by_plane:
            above.dot(normal, heights)
        room: Array = self.lengths.dot(ALONG_THE_TANGENT)
        room -= self.offsets
        if len(self.shaped):
            room[self.shaped] = self._shaped_room(margin)
        room /= self.scales
        return room

    def _shaped_room(self, margin: float) -> Array:
        """In metres, for the `shaped` pairs."""
        now, soon, end = self.poses
        shifts = soon.centres - now.centres
        turns = soon.rotations - now.rotations
        sweeps = np.sqrt(np.vecdot(shifts, shifts)) + self.turning_radii * np.sqrt(np.vecdot(turns, turns))
        geoms, least, scales, offsets = self._of_shaped
        room: Array = np.minimum(margin * scales + self.reach, FAR)
        far_enough = room + sweeps.take(geoms).dot(BOTH_OVER_THE_TRAVEL)

        (near,) = (self.lengths[:, 0].take(self.shaped) - offsets < far_enough).nonzero()
        measured_in = [-1] * len(room)
        rooms = room.tolist()
        pairs = zip(near.tolist(), geoms[near].tolist(), least[near].tolist(), far_enough[near].tolist(), strict=True)
        for pair, (first, second), bound, enough in pairs:
            cutoff = bound + enough
            distance = mujoco.mj_geomDistance(self.model, now.data, first, second, cutoff, None)
            if distance >= cutoff:
                continue
            rise = mujoco.mj_geomDistance(self.model, soon.data, first, second, FAR, None) - distance
            along_the_tangent = distance + rise / TANGENT
            at_the_end = mujoco.mj_geomDistance(self.model, end.data, first, second, cutoff, None)
            lower, pose = (along_the_tangent, 0) if along_the_tangent <= at_the_end else (at_the_end, 2)
            if lower < cutoff and lower - bound < rooms[pair]:
                rooms[pair] = lower - bound
                measured_in[pair] = pose
        self.measured_in[self.shaped] = measured_in
        return np.array(rooms)

    def changes(self, outlook: Outlook, faces: Array, deviations: Deviations) -> Array:
        now = self.poses[0]
        points = now.centres.take(self.firsts.take(faces), 0)
        normals = self.gaps.take(faces, 0)[:, 0] / (self.lengths.take(faces, 0)[:, :1] + 1e-15)
        if faces[-1] >= self.planes.start:
            first_plane = faces.searchsorted(self.planes.start)
            normals[first_plane:] = self.normals.take(faces[first_plane:] - self.planes.start, 0)
        if not len(self.shaped):
            return self._gradients(now, faces, points, normals).dot(deviations.stops)  # type: ignore[no-any-return]

        gradients = np.zeros((len(faces), self.model.nv))
        for index in (0, 2):
            pose = self.poses[index]
            (rows,) = (self.measured_in[faces] == index).nonzero()
            if len(rows):
                shaped = rows[self.is_shaped[faces[rows]]]
                points[shaped], normals[shaped] = pose.nearest_points(self.geoms[faces[shaped]])
                gradients[rows] = self._gradients(pose, faces[rows], points[rows], normals[rows])
        return gradients @ deviations.stops  # type: ignore[no-any-return]

    def _gradients(self, pose: _Pose, faces: Array, points: Array, normals: Array) -> Array:
        """By the position, (faces, dofs), from a point of each first shape and the direction away from the second."""
        mujoco.mj_comPos(self.model, pose.data)
        pivot = pose.tree_centres[self.roots[0]]
        linear = pose.linear
        if self.has_several_trees:  # MuJoCo gives the motions of each about its own centre of mass
            linear = linear + _cross(pose.tree_centres.take(self.roots, 0) - pivot, pose.angular)
        along_the_normals = normals.dot(linear.T) + _cross(points - pivot, normals).dot(pose.angular.T)
        return self.shares.take(faces, 0) * along_the_normals  # type: ignore[no-any-return]


class _Pose:
    """The robot and its scenery after a share of the travel. Of the scenery, only the given bodies are placed."""

    def __init__(self, robot: Robot, model: mujoco.MjModel, share: float, bodies: Array) -> None:
        self.model = model
        self.share = share
        self.data = data = mujoco.MjData(model)
        data.mocap_pos[:] = robot.simulator.data.mocap_pos
        data.mocap_quat[:] = robot.simulator.data.mocap_quat
        mujoco.mj_kinematics(model, data)
        self.qpos = data.qpos
        self.centres = data.geom_xpos
        self.rotations = data.geom_xmat
        self.tree_centres = data.subtree_com
        self.angular = data.cdof[:, :3]
        self.linear = data.cdof[:, 3:]
        scenery = robot.scenery
        placed = zip(scenery.mocap, scenery.position_axes, strict=True)
        moving = zip(scenery.moving_mocap, scenery.velocity_axes, strict=True) if share else ()
        matters = model.body_mocapid[bodies]
        self.placed = [(data.mocap_pos[body], slice(axes[0], axes[0] + 3)) for body, axes in placed if body in matters]
        self.moving = [(data.mocap_pos[body], slice(axes[0], axes[0] + 3)) for body, axes in moving if body in matters]

    def set(self, outlook: Outlook) -> None:
        x = outlook.x
        self.qpos[...] = x[: len(self.qpos)]
        if self.share:
            mujoco.mj_integratePos(self.model, self.qpos, outlook.travel, self.share)
        for position, axes in self.placed:
            position[...] = x[axes]
        for position, axes in self.moving:
            position += self.share * outlook.seconds * x[axes]
        mujoco.mj_kinematics(self.model, self.data)

    def nearest_points(self, geoms: Array) -> tuple[Array, Array]:
        """For each pair, (pairs, 2): that point of the first, and the direction that parts them; (pairs, 3) each."""
        segments = np.empty((len(geoms), 6))
        distances = [
            mujoco.mj_geomDistance(self.model, self.data, first, second, FAR, segment)
            for (first, second), segment in zip(geoms.tolist(), segments, strict=True)
        ]
        signed = np.array(distances).reshape(-1, 1)
        return segments[:, :3], (segments[:, :3] - segments[:, 3:]) / np.where(signed == 0, 1, signed)


def _round_off_the_airframe(model: mujoco.MjModel, geoms: Array, stopping: RotorStopping) -> None:
    """Each of its geoms in these pairs, (pairs, 2), becomes the sphere about the centre of mass that holds it.

    A multirotor must be free to turn, since that is how it brakes.
    """
    airframe = model.dof_bodyid[stopping.dof]
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    centre = data.xpos[airframe] + data.xmat[airframe].reshape(3, 3) @ stopping.centre
    bodies = model.geom_bodyid[geoms]
    against_its_own_parts = geoms[(model.body_rootid[bodies] == airframe).all(axis=1)]
    for geom in np.setdiff1d(geoms[model.body_weldid[bodies] == airframe], against_its_own_parts):
        body = model.geom_bodyid[geom]
        model.geom_rbound[geom] += np.linalg.norm(data.geom_xpos[geom] - centre)
        model.geom_size[geom] = model.geom_rbound[geom], 0, 0
        model.geom_pos[geom] = (centre - data.xpos[body]) @ data.xmat[body].reshape(3, 3)
        model.geom_type[geom] = SPHERE
        model.geom_sameframe[geom] = 0


def _cross(first: Array, second: Array) -> Array:
    """`np.cross` of two arrays (n, 3), in a tenth of its time."""
    return (first[:, :, None] * second[:, None]).reshape(-1, 9).dot(CROSS)  # type: ignore[no-any-return]
