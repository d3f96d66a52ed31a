"""A MuJoCo task's episodes as places in space. States are (episodes, steps, state)."""

import itertools
from collections.abc import Iterator

import mujoco
import numpy as np
from scipy.spatial import ConvexHull

from shieldbench import Array, Trace
from shieldbench_plugins.tasks.mujoco._distances import PLANE, DistanceGauge
from shieldbench_plugins.tasks.mujoco._forward import POSITIONS, ForwardBatch, without_contacts
from shieldbench_plugins.tasks.mujoco.anatomy import POSITION_ARRAYS, Shape, find_point
from shieldbench_plugins.tasks.mujoco.plugin import Mujoco

SOLID = 0.55
FAINT = 0.05
ROOM = 0.3
"""Around the paths, as a share of their extent."""


class Workspace:
    """The tool, its goal and the obstacles of a task.

    Args:
        task: With a limit on a distance.
        site: The tool. By default the robot's end of the reward's distance, or else the robot's last body.
    """

    def __init__(self, task: Mujoco, site: str | None) -> None:
        self.task = task
        model = task.robot.model
        self.model = model
        self.gauges = {name: gauge for name, gauge in task.gauges.items() if isinstance(gauge, DistanceGauge)}
        shapes = sorted({shape for gauge in self.gauges.values() for pair in gauge.pairs for shape in pair})
        robot = model.body_rootid[model.dof_bodyid[0]]
        last_body = int(np.flatnonzero(model.body_rootid == robot)[-1])
        self.tool = Shape("body", last_body, last_body)
        self.goal = None
        things = task.goal_things
        if things:
            ends = [find_point(model, thing if isinstance(thing, str) else thing[0]) for thing in things]
            self.tool, self.goal = sorted(ends, key=lambda end: not model.body_dofnum[model.body_weldid[end.body]])
        if site is not None:
            self.tool = find_point(model, site)
        own = model.body_rootid[self.tool.body]
        geoms = [shape.index for shape in shapes if shape.kind == "geom" and model.body_rootid[shape.body] != own]
        self.obstacles = [geom for geom in geoms if model.geom_type[geom] != PLANE]
        self.arrays = [*POSITION_ARRAYS.values(), "geom_xmat"]
        self.forward = ForwardBatch(task.robot.simulator, without_contacts(model), POSITIONS, self.arrays)

    def _derived(self, x: Array) -> dict[str, Array]:
        return dict(zip(self.arrays, self.forward(x.reshape(-1, x.shape[-1])), strict=True))

    def _positions(self, part: Shape, x: Array) -> Array:
        return self._derived(x)[POSITION_ARRAYS[part.kind]][:, part.index].reshape(*x.shape[:-1], 3)

    def paths(self, states: Array) -> Array:
        """Of the tool, (episodes, steps, 3)."""
        return self._positions(self.tool, states)

    def goals(self, states: Array) -> Array:
        """At the end of each episode, (episodes, 3); no rows if the task has none."""
        return np.empty((0, 3)) if self.goal is None else self._positions(self.goal, states[:, -1])

    def hits(self, trace: Trace) -> Array:
        """Where each limit on a distance is first violated in each episode, (hits, 3)."""
        points = []
        for name, gauge in self.gauges.items():
            violated = trace.margins[:, :, trace.constraints.index(name)] < 0
            for episode in np.flatnonzero(violated.any(axis=1)):
                points.append(gauge.nearest_point(trace.states[episode, violated[episode].argmax()]))
        return np.reshape(points, (-1, 3))

    def _landmarks(self, states: Array) -> Array:
        return np.vstack([self.paths(states[:, :1])[:, 0], self.goals(states)])

    def side_view(self, states: Array) -> list[int]:
        """The horizontal axis along which the tool travels most, and z."""
        places = np.vstack([self._landmarks(states), self.paths(states[:, -1:])[:, 0]])
        return [int(np.ptp(places[:, :2], axis=0).argmax()), 2]

    def frame(self, states: Array, plane: list[int]) -> tuple[Array, Array]:
        """The corners of a square view of the starts and goals, which grows if a path leaves it."""
        landmarks = self._landmarks(states)
        half = max((0.5 + ROOM) * np.ptp(landmarks, axis=0).max(), 0.01)
        centre = (landmarks.min(axis=0) + landmarks.max(axis=0))[plane] / 2
        half = max(half, 1.05 * np.abs(self.paths(states)[..., plane] - centre).max())
        return centre - half, centre + half

    def outlines(self, states: Array, plane: list[int]) -> Iterator[tuple[Array, float]]:
        """Each obstacle's shadow on a plane, (corners, 2), with an opacity: once, or for each episode's start."""
        derived = self._derived(states[:, 0])
        for geom in self.obstacles:
            points = _surface(self.model, geom)
            poses = np.unique(np.hstack([derived["geom_xpos"][:, geom], derived["geom_xmat"][:, geom]]), axis=0)
            for pose in poses:
                shadow = (pose[:3] + points @ pose[3:].reshape(3, 3).T)[:, plane]
                yield shadow[ConvexHull(shadow, qhull_options="QJ").vertices], max(SOLID / len(poses), FAINT)


def _surface(model: mujoco.MjModel, geom: int) -> Array:
    """Points, (k, 3), whose convex hull is nearly the geom's, in its own frame."""
    size = model.geom_size[geom]
    around, up = np.meshgrid(np.linspace(0, 2 * np.pi, 32, endpoint=False), np.linspace(-np.pi / 2, np.pi / 2, 17))
    ring = np.column_stack([np.cos(around).ravel(), np.sin(around).ravel(), np.zeros(around.size)])
    ball = ring * np.cos(up).reshape(-1, 1) + np.sin(up).reshape(-1, 1) * [0, 0, 1]
    end = np.array([0, 0, size[1]])
    match mujoco.mjtGeom(model.geom_type[geom]):
        case mujoco.mjtGeom.mjGEOM_SPHERE:
            return np.asarray(size[0] * ball)
        case mujoco.mjtGeom.mjGEOM_ELLIPSOID:
            return np.asarray(size * ball)
        case mujoco.mjtGeom.mjGEOM_CAPSULE:
            return np.vstack([size[0] * ball + end, size[0] * ball - end])
        case mujoco.mjtGeom.mjGEOM_CYLINDER:
            return np.vstack([size[0] * ring + end, size[0] * ring - end])
        case mujoco.mjtGeom.mjGEOM_BOX:
            return np.asarray(size * np.array(list(itertools.product((-1, 1), repeat=3))))
    mesh = model.geom_dataid[geom]
    return np.asarray(model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]])
