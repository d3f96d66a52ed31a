"""A face for each pair of shapes that must keep a distance."""

import itertools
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
        order = np.argsort(has_plane, kind="stable")
        self.geoms = geoms[order].astype(np.intp)
        """(pairs, 2). A plane is the second of its pair, and such pairs come last."""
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
        self.turning_radii = np.where(is_round, 0, self.radii)

        moves_with = np.array([np.isin(model.dof_bodyid, lineage(model, body)) for body in range(model.nbody)], float)
        first_bodies, second_bodies = model.geom_bodyid[self.geoms].T
        self.shares = (moves_with[first_bodies] - moves_with[second_bodies]) / self.scales[:, None]
        """(pairs, dofs): with which sign and weight a degree of freedom enters a face."""
        self.roots = model.body_rootid[model.dof_bodyid]

        self.poses = [_Pose(robot, model, share) for share in (0, TANGENT, 1)[: 3 if len(self.shaped) else 2]]
        self.centres = np.empty((model.ngeom, 2, 3))
        self.normals = self.poses[0].data.geom_xmat[self.seconds[self.planes], 2::3]
        self.measured_in = np.zeros(len(pairs), int)
        """For each shaped pair, the pose that decided its last value; -1 if that was cut off."""

    def values(self, outlook: Outlook, margin: float) -> Array:
        for pose in self.poses:
            pose.set(outlook)
        self.centres[:, 0] = self.poses[0].centres
        self.centres[:, 1] = self.poses[1].centres
        gaps = self.centres.take(self.firsts, 0)
        gaps -= self.centres.take(self.seconds, 0)
        heights = np.einsum("pki,pi->pk", gaps[self.planes], self.normals)
        gaps *= gaps
        lengths = np.sqrt(gaps.reshape(-1, 3) @ ONES).reshape(-1, 2)
        lengths[self.planes] = heights
        room: Array = lengths @ ALONG_THE_TANGENT - self.offsets
        if len(self.shaped):
            room[self.shaped] = self._shaped_room(lengths[self.shaped, 0] - self.offsets[self.shaped], margin)
        return room / self.scales  # type: ignore[no-any-return]

    def _shaped_room(self, lower_bounds: Array, margin: float) -> Array:
        """In metres, for the `shaped` pairs, given the present room between their bounding spheres."""
        now, soon, end = self.poses
        shifts = np.linalg.norm(soon.centres - now.centres, axis=1)
        turns = np.linalg.norm(soon.data.geom_xmat - now.data.geom_xmat, axis=1) / np.sqrt(2)
        sweeps = (shifts + self.turning_radii * turns) / TANGENT
        geoms = self.geoms[self.shaped]
        least = self.least[self.shaped]
        room = np.minimum(margin * self.scales[self.shaped] + self.reach, FAR)
        far_enough = room + sweeps[geoms[:, 0]] + sweeps[geoms[:, 1]]

        (near,) = (lower_bounds < far_enough).nonzero()
        cutoffs = (far_enough + least)[near]
        distances = now.distances(geoms[near], cutoffs)
        is_near = distances < cutoffs
        near = near[is_near]
        distances = distances[is_near]
        cutoffs = cutoffs[is_near] + far_enough[near]
        along_the_tangent = distances + (soon.distances(geoms[near], cutoffs) - distances) / TANGENT
        at_the_end = end.distances(geoms[near], cutoffs)

        measured = np.minimum(along_the_tangent, at_the_end) - least[near]
        deciding_pose = np.where(along_the_tangent <= at_the_end, 0, 2)
        self.measured_in[self.shaped] = -1
        self.measured_in[self.shaped[near]] = np.where(measured < room[near], deciding_pose, -1)
        room[near] = np.minimum(room[near], measured)
        return np.asarray(room)

    def changes(self, outlook: Outlook, faces: Array, deviations: Deviations) -> Array:
        now = self.poses[0]
        points = now.centres.take(self.firsts[faces], 0)
        normals = points - now.centres.take(self.seconds[faces], 0)
        normals /= np.sqrt((normals * normals) @ ONES + 1e-30)[:, None]
        first_plane = faces.searchsorted(self.planes.start)
        normals[first_plane:] = self.normals[faces[first_plane:] - self.planes.start]
        if not len(self.shaped):
            return self._gradients(now, faces, points, normals) @ deviations.stops  # type: ignore[no-any-return]

        gradients = np.zeros((len(faces), self.model.nv))
        for index in (0, 2):
            pose = self.poses[index]
            (rows,) = (self.measured_in[faces] == index).nonzero()
            if len(rows):
                shaped = rows[self.is_shaped[faces[rows]]]
                points[shaped], normals[shaped] = pose.nearest_points(self.geoms[faces[shaped]])
                gradients[rows] = self._gradients(pose, faces[rows], points[rows], normals[rows])
        return gradients @ deviations.stops  # type: ignore[no-any-return]

    def _gradients(self, pose: "_Pose", faces: Array, points: Array, normals: Array) -> Array:
        """By the position, (faces, dofs), from a point of each first shape and the direction away from the second."""
        data = pose.data
        mujoco.mj_comPos(self.model, data)
        angular = data.cdof[:, :3]
        at_the_origin = data.cdof[:, 3:] + _cross(data.subtree_com.take(self.roots, 0), angular)
        along_the_normals = normals @ at_the_origin.T + _cross(points, normals) @ angular.T
        return self.shares.take(faces, 0) * along_the_normals  # type: ignore[no-any-return]


class _Pose:
    """The robot and its scenery after a share of the travel."""

    def __init__(self, robot: Robot, model: mujoco.MjModel, share: float) -> None:
        self.model = model
        self.share = share
        self.scenery = robot.scenery
        self.data = mujoco.MjData(model)
        self.data.mocap_pos[:] = robot.simulator.data.mocap_pos
        self.data.mocap_quat[:] = robot.simulator.data.mocap_quat
        self.qpos = self.data.qpos
        self.centres = self.data.geom_xpos
        mujoco.mj_kinematics(model, self.data)

    def set(self, outlook: Outlook) -> None:
        x = outlook.x
        scenery = self.scenery
        self.qpos[:] = x[: len(self.qpos)]
        if len(scenery.mocap):
            self.data.mocap_pos[scenery.mocap] = x[scenery.position_axes]
        if self.share:
            mujoco.mj_integratePos(self.model, self.qpos, outlook.travel, self.share)
            if len(scenery.moving_mocap):
                self.data.mocap_pos[scenery.moving_mocap] += self.share * outlook.seconds * x[scenery.velocity_axes]
        mujoco.mj_kinematics(self.model, self.data)

    def distances(self, geoms: Array, cutoffs: Array) -> Array:
        """Of each pair of geoms, (pairs, 2), or its cutoff, (pairs,), if that is less."""
        constant = itertools.repeat
        arguments = constant(self.model), constant(self.data), *geoms.T.tolist(), cutoffs.tolist(), constant(None)
        return np.fromiter(map(mujoco.mj_geomDistance, *arguments), float, len(geoms))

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
    return (first[:, :, None] * second[:, None]).reshape(-1, 9) @ CROSS  # type: ignore[no-any-return]
