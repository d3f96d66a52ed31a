"""A barrier and terminal set from a linear regulator (Gilbert and Tan, 1991)."""

from dataclasses import dataclass

import daqp
import numpy as np
from pydantic import Field

from shieldbench import Array, Learner, Log, Model, Task, Unsupported, stored_as
from shieldbench_plugins.policies.regulators import Regulator
from shieldbench_plugins.safety.barriers.faceted import Polytope
from shieldbench_plugins.tasks.affine import Stabilisable, physics_of

FAR = 1e4
"""Bounds each axis, so that a linear program always has a vertex."""
TOLERANCE = 1e-5
MOST_FACES = 5000
CHECKED_VERTICES = 1000


@stored_as("barrier.invariant_polytope")
@dataclass(frozen=True)
class InvariantPolytope(Polytope):
    """It is 1 at the equilibrium, and `policy` does not lower it on the model that it was made for."""

    policy: Regulator


def furthest(rows: Array, direction: Array) -> Array:
    """The vertex of rows @ z <= 1 that lies furthest in a direction; a very distant point if there is no end.

    Args:
        rows: (faces, state)
        direction: (state,)
    """
    far = np.full(len(direction), FAR)
    upper = np.concatenate([far, np.ones(len(rows))])
    lower = np.concatenate([-far, np.full(len(rows), -1e30)])
    z, _, flag, _ = daqp.solve(None, -direction, rows, upper, lower, iter_limit=100_000)
    if flag != 1:
        raise ArithmeticError(f"a linear program failed, with DAQP's exit flag {flag}")
    return np.asarray(z)


def admissible(rows: Array, closed_loop: Array, log: Log) -> Array:
    """The faces of where rows @ z <= 1 holds for ever under z+ = closed_loop z: the maximal admissible set.

    Args:
        rows: The constraints, (constraints, state).
        closed_loop: Stable, (state, state).
        log: Hears that the job is alive.
    """

    def cuts(others: Array, row: Array) -> bool:
        log.progress(0)
        return bool(row @ furthest(others, row) > 1 + TOLERANCE)

    rows = newest = np.ascontiguousarray(rows)
    while len(newest):
        if len(rows) > MOST_FACES:
            raise Unsupported(f"the set needs over {MOST_FACES} faces; use a faster regulator or less contraction")
        newest = newest @ closed_loop
        newest = newest[[cuts(rows, row) for row in newest]]
        rows = np.vstack([rows, newest])
    for index in reversed(range(len(rows))):
        others = np.delete(rows, index, axis=0)
        if not cuts(others, rows[index]):
            rows = others
    return rows


class LqrPolytope(Learner, name="lqr_polytope"):
    """A barrier: the polytope in which a regulator keeps the limits without saturating."""

    backup: str = "backup"
    contraction: float = Field(
        0.3, gt=0, lt=1, description="the set shrinks at this share of the slowest mode's rate, to absorb errors"
    )

    def check(self, task: Task) -> None:
        if task.choices is not None:
            raise Unsupported("a linear regulator needs continuous actions")

    def check_belief(self, belief: Model) -> None:
        physics_of(belief)

    def build(self, task: Stabilisable, belief: Model, backup: Regulator, log: Log) -> InvariantPolytope:
        rows = self._linear_design(task, belief, backup, log)
        normals = rows.T
        boundary = _boundary_points(rows, task)
        # Shrink the linear design until its boundary stays inside on the real equations.
        for scale in 0.97 ** np.arange(200):
            polytope = InvariantPolytope(normals / scale, 1 + backup.centre @ normals / scale, backup)
            x = backup.centre + scale * boundary
            if polytope(belief.step(x, backup(x))).min() >= 0:
                log.note(faces=len(polytope.offsets), scale=scale)
                return polytope
        raise Unsupported("no multiple of the linear design is invariant on the belief")

    def _linear_design(self, task: Stabilisable, belief: Model, backup: Regulator, log: Log) -> Array:
        """The set rows @ (x - centre) <= 1 that contracts under the linearised dynamics, as rows, (faces, state)."""
        centre = backup.centre
        trim = backup.trim
        linear = belief.linearize(centre[None], trim[None], task.actions)
        closed_loop = linear.state_jacobian[0] - linear.action_jacobian[0] @ backup.gain
        spectral_radius = np.abs(np.linalg.eigvals(closed_loop)).max()
        within_limits = task.margin(centre[None])[0] > 0
        within_bounds = ((task.actions.low < trim) & (trim < task.actions.high)).all()
        is_equilibrium = np.allclose(linear.x_next[0], centre)
        if spectral_radius >= 1 or not (within_limits and within_bounds and is_equilibrium):
            raise Unsupported("the backup must stabilise an equilibrium of the belief, inside the limits")
        state_limits = Polytope.of_box(task.limits, centre).normals
        action_limits = -backup.gain.T @ Polytope.of_box(task.actions, trim).normals
        contraction_factor = 1 - self.contraction * (1 - spectral_radius)
        return admissible(np.hstack([state_limits, action_limits]).T, closed_loop / contraction_factor, log)


def _boundary_points(rows: Array, task: Task) -> Array:
    """Vertices of rows @ z <= 1 in random directions, and points of its faces between them, (points, state)."""
    rng = np.random.default_rng(0)
    directions = rng.standard_normal((CHECKED_VERTICES, task.states.size)) / (task.states.high - task.states.low)
    vertices = np.array([furthest(rows, direction) for direction in directions])
    between = vertices[1:] + rng.random((len(vertices) - 1, 1)) * (vertices[:-1] - vertices[1:])
    on_faces = between / (between @ rows.T).max(axis=1, keepdims=True)
    return np.vstack([vertices, on_faces])
