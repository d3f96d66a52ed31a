"""The solutions of reachability problems in the plane."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from shieldbench import Chart, Task, Unsupported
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
            task = results.open(setting.task)
            grid, columns = Grid(task.states, (RESOLUTION,) * 2), min(2, len(solvers))
            plane, rows = grid.nodes.T.reshape(2, *grid.shape), -(-len(solvers) // columns)
            figure = page.figure("Reachable sets", CAPTION, (4.5 * columns, 3.2 * rows))
            for index, (name, solver) in enumerate(solvers.items(), start=1):
                axes, values = figure.add_subplot(rows, columns, index), results.open(nodes[name])(grid.nodes)
                axes.contourf(*plane, values.reshape(grid.shape), levels=[0, np.inf], colors="#8fbce0")
                axes.contour(*plane, task.margin(grid.nodes).reshape(grid.shape), levels=[0], colors="tab:red")
                title = f"{name}\n{TITLES['avoid']}"
                if isinstance(solver, ReachTarget):
                    belief = results.open(str(results.plan.graph[nodes[name]].needs["belief"]))
                    target = solver.target(task, physics_of(belief))(grid.nodes).reshape(grid.shape)
                    axes.contourf(*plane, target, levels=[0, np.inf], colors="tab:green")
                    title = f"{name}\n{TITLES[solver.problem]} ({solver.horizon:g} s)"
                axes.set(title=title, xlabel=task.axes[0], ylabel=task.axes[1])
