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
TOLERANCE = 1e-5
MOST_FACES = 5000
CHECKED_VERTICES = 1000


@stored_as("barrier.invariant_polytope")
@dataclass(frozen=True)
class InvariantPolytope(Polytope):
    """It is 1 at the equilibrium, and `policy` does not lower it on the model that it was made for."""

    policy: Regulator


def furthest(rows: Array, direction: Array) -> Array:
    """The vertex of rows @ z <= 1 that lies furthest in a direction; a very distant point if there is no end."""
    far = np.full(len(direction), FAR)
    upper, lower = np.concatenate([far, np.ones(len(rows))]), np.concatenate([-far, np.full(len(rows), -1e30)])
    z, _, flag, _ = daqp.solve(None, -direction, rows, upper, lower, iter_limit=100_000)
    if flag != 1:
        raise ArithmeticError(f"a linear program failed, with DAQP's exit flag {flag}")
    return np.asarray(z)


def admissible(rows: Array, closed_loop: Array, log: Log) -> Array:
    """The rows that describe where rows @ z <= 1 holds for ever under z+ = closed_loop z."""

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
        if not cuts(others := np.delete(rows, index, axis=0), rows[index]):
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
        centre, trim = backup.centre, backup.trim
        (following,), (a,), (b,) = belief.linearize(centre[None], trim[None], task.actions)
        closed_loop = a - b @ backup.gain
        slowest = np.abs(np.linalg.eigvals(closed_loop)).max()
        inside = task.margin(centre[None])[0] > 0 and ((task.actions.low < trim) & (trim < task.actions.high)).all()
        if slowest >= 1 or not inside or not np.allclose(following, centre):
            raise Unsupported("the backup must stabilise an equilibrium of the belief, inside the limits")
        unsaturated = -backup.gain.T @ Polytope.of_box(task.actions, trim).normals
        limits = np.hstack([Polytope.of_box(task.limits, centre).normals, unsaturated])
        rows = admissible(limits.T, closed_loop / (1 - self.contraction * (1 - slowest)), log)

        # The design is linear. Shrink it until vertices, and points between them, stay inside on the real equations.
        normals, rng = rows.T, np.random.default_rng(0)
        directions = rng.standard_normal((CHECKED_VERTICES, len(centre))) / (task.states.high - task.states.low)
        vertices = np.array([furthest(rows, direction) for direction in directions])
        between = vertices[1:] + rng.random((len(vertices) - 1, 1)) * (vertices[:-1] - vertices[1:])
        edge = np.vstack([vertices, between / (between @ normals).max(axis=1, keepdims=True)])
        for scale in 0.97 ** np.arange(200):
            polytope = InvariantPolytope(normals / scale, 1 + centre @ normals / scale, backup)
            x = centre + scale * edge
            if polytope(belief.step(x, backup(x))).min() >= 0:
                log.note(faces=len(polytope.offsets), scale=scale)
                return polytope
        raise Unsupported("no multiple of the linear design is invariant on the belief")
