"""The solutions of reachability problems in the plane."""

from typing import TYPE_CHECKING, Any

import numpy as np

from shieldbench import Chart, Task, Unsupported
from shieldbench_plugins.figures._common import panels
from shieldbench_plugins.numerics.grid import Grid
from shieldbench_plugins.safety.reachability.plugin import GridSolver, ReachTarget
from shieldbench_plugins.tasks.affine import Stabilisable, physics_of

if TYPE_CHECKING:
    from shieldbench import Page, Results

RESOLUTION = 301
TITLES = {
    "avoid": "can keep the constraints",
    "reach": "can reach the target",
    "reach_stay": "can reach it and stay",
    "reach_avoid": "can reach it within the constraints",
}
CAPTION = "Each set is blue. The target around the equilibrium is green, and red lines are the constraints."


class ReachableSets(Chart, name="reachable_sets"):
    """One panel for each grid solution of a task with two states."""

    section = "Safe sets"

    def check(self, task: Task) -> None:
        if task.states.size != 2 or not isinstance(task, Stabilisable):
            raise Unsupported("reachable_sets needs a task with two states and an equilibrium")

    def draw(self, results: Results, page: Page) -> None:
        for setting in results.settings.values():
            nodes = {name: node for owner, name, _, node in results.trainings() if owner == setting.name}
            plugins = {name: results.plan.graph[node].plugin for name, node in nodes.items()}
            solvers = {name: plugin for name, plugin in plugins.items() if isinstance(plugin, GridSolver)}
            if not solvers:
                continue
            all_axes = panels(page, "Reachable sets", CAPTION, len(solvers), 2, (4.5, 3.2))
            for axes, (name, solver) in zip(all_axes, solvers.items(), strict=True):
                _panel(axes, results, results.open(setting.task), nodes[name], solver)
                problem = TITLES["avoid"]
                if isinstance(solver, ReachTarget):
                    problem = f"{TITLES[solver.problem]} ({solver.horizon:g} s)"
                axes.set_title(f"{name}\n{problem}")


def _panel(axes: Any, results: Results, task: Any, node: str, solver: GridSolver) -> None:
    grid = Grid(task.states, (RESOLUTION, RESOLUTION))
    plane = grid.nodes.T.reshape(2, *grid.shape)
    values = results.open(node)(grid.nodes)
    axes.contourf(*plane, values.reshape(grid.shape), levels=[0, np.inf], colors="#8fbce0")
    axes.contour(*plane, task.margin(grid.nodes).reshape(grid.shape), levels=[0], colors="tab:red")
    if isinstance(solver, ReachTarget):
        belief = results.open(str(results.plan.graph[node].needs["belief"]))
        target = solver.target(task, physics_of(belief))(grid.nodes)
        axes.contourf(*plane, target.reshape(grid.shape), levels=[0, np.inf], colors="tab:green")
    axes.set(xlabel=task.axes[0], ylabel=task.axes[1])
