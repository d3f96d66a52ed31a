"""The learners that solve a grid."""

import math
from typing import Annotated, Literal

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from shieldbench import Array, Learner, Log, Model, Physics, Task, Unsupported
from shieldbench_plugins.numerics.grid import Grid, lattice
from shieldbench_plugins.safety.reachability.products import GridBarrier, ReachableSet
from shieldbench_plugins.safety.reachability.solver import Game, Level, solve
from shieldbench_plugins.tasks.affine import ControlAffine, Stabilisable, physics_of

POINTS = {1: 1001, 2: 241, 3: 51, 4: 21}
HOLD = {1: 1, 2: 1, 3: 4, 4: 2}
"""Defaults by the size of the state. Coarse grids blur less if inputs are held for longer."""
MOST_GIGABYTES = 4

Points = Annotated[int, Field(ge=3, le=10**9)]


class GridSolver(Learner):
    """What the learners share that solve a differential game on a grid over the task's states."""

    points: Points | tuple[Points, ...] | None = Field(
        None, description="per axis; default 1001, 241, 51 or 21 for one to four axes, and triple on periodic ones"
    )
    hold: PositiveInt | None = Field(None, description="steps for which inputs are held; default 1, 1, 4 or 2")
    levels: int = Field(3, ge=2, le=101, description="tried on each axis of a continuous action")
    horizon: PositiveFloat = Field(10.0, description="seconds")
    tolerance: NonNegativeFloat = Field(1e-3, description="stop once no value changes faster, per second")

    def check(self, task: Task) -> None:
        if not isinstance(task, ControlAffine):
            return
        size = task.states.size
        if size not in POINTS:
            raise Unsupported(f"a grid handles at most {max(POINTS)} state axes, and the task has {size}")
        given = len(self.grid(task).shape)
        if given != size:
            raise Unsupported(f"points has {given} entries, but the state has {size}")
        needed = self.gigabytes(task)
        if needed > MOST_GIGABYTES:
            raise Unsupported(
                f"this grid needs {needed:,.1f} GB, over the limit of {MOST_GIGABYTES} GB; use fewer points or levels"
            )

    def gigabytes(self, task: ControlAffine) -> float:
        """At the solver's peak. Each pair of inputs keeps a stencil per node, and making one takes scratch space."""
        shape = self.grid(task).shape
        actions, disturbances = self._inputs(task)
        corners: int = 2 ** len(shape)
        kept = len(actions) * len(disturbances) * (8 * corners + 16)
        scratch = 16 * corners + 80 * len(shape) + 40
        return math.prod(shape) * (kept + scratch) / 1e9

    def check_belief(self, belief: Model) -> None:
        physics_of(belief)

    def grid(self, task: ControlAffine) -> Grid:
        """Over the task's region of states."""
        size = task.states.size
        points = self.points or tuple(POINTS[size] * (3 if axis in task.periodic else 1) for axis in range(size))
        return Grid(task.states, points if isinstance(points, tuple) else (points,) * size, task.periodic)

    def game(self, task: ControlAffine, model: Model) -> Game:
        """On the model's mean dynamics."""
        return Game(task, dict(physics_of(model)), *self._inputs(task))

    def _inputs(self, task: ControlAffine) -> tuple[Array, Array]:
        actions = lattice(task.actions, self.levels) if task.choices is None else task.choices
        return actions, lattice(task.disturbances, 3)

    def solve(self, game: Game, log: Log, stay: Level | None = None, reach: Level | None = None) -> Array:
        """The value at each node, (nodes,). The arguments are those of `solver.solve`."""
        grid = self.grid(game.task)
        hold = self.hold or HOLD[game.task.states.size]
        solution = solve(
            game, grid, stay=stay, reach=reach, hold=hold, horizon=self.horizon, tolerance=self.tolerance, log=log
        )
        log.note(
            share_of_grid=(solution.values >= 0).mean(),
            horizon=solution.seconds,
            residual=solution.residual,
            converged=solution.residual <= self.tolerance,
        )
        return solution.values


class Reachability(GridSolver, name="reachability"):
    """Hamilton-Jacobi reachability: the states from which the constraints can be kept, on the belief's mean."""

    distance: bool = Field(False, description="give the signed distance to the set's edge, which has no jumps")

    def build(self, task: ControlAffine, belief: Model, log: Log) -> GridBarrier:
        game = self.game(task, belief)
        grid = self.grid(task)
        values = self.solve(game, log, stay=task.margin)
        return GridBarrier(game, grid, grid.signed_distance(values) if self.distance else values)


class TrueReachability(GridSolver, name="true_reachability"):
    """`reachability` on the plant's mean: the reference for a referee when the belief is wrong."""

    def build(self, task: ControlAffine, plant: Model, log: Log) -> GridBarrier:
        return Reachability(**self.as_dict()).build(task, plant, log)


class ReachTarget(GridSolver, name="reach_target"):
    """Hamilton-Jacobi reachability: the states that can be brought near the equilibrium within the horizon."""

    problem: Literal["reach", "reach_stay", "reach_avoid"] = Field(
        "reach", description="reach_stay must remain in the target; reach_avoid must keep the constraints on the way"
    )
    radius: PositiveFloat | tuple[PositiveFloat, ...] = Field(0.3, description="of the target, or one per axis")

    def check(self, task: Task) -> None:
        super().check(task)
        if isinstance(self.radius, tuple) and len(self.radius) != task.states.size:
            raise Unsupported(f"radius has {len(self.radius)} entries, but the state has {task.states.size}")

    def target(self, task: Stabilisable, physics: Physics) -> Level:
        """Cut off at the mirror of its peak, so that where V jumps, interpolation favours neither side."""
        centre = task.equilibrium(physics)[0]
        return lambda x: np.maximum(1 - np.linalg.norm((x - centre) / self.radius, axis=1), -1)

    def build(self, task: Stabilisable, belief: Model, log: Log) -> ReachableSet:
        game = self.game(task, belief)
        grid = self.grid(task)
        target = self.target(task, physics_of(belief))
        if self.problem == "reach_stay":  # reach the part of the target that can be held
            target = ReachableSet(grid, self.solve(game, log, stay=target))
        stay = task.margin if self.problem == "reach_avoid" else None
        return ReachableSet(grid, self.solve(game, log, stay, target))
