"""Where a robot's tool went among its obstacles, and where the robot hit them."""

from typing import TYPE_CHECKING, Any, ClassVar

from pydantic import Field, PositiveInt

from shieldbench import Chart, Task, Trace, Unsupported
from shieldbench_plugins.figures._common import (
    VIOLATION,
    note_on_selection,
    panels,
    representatives,
    set_title,
    short_name,
)
from shieldbench_plugins.tasks.mujoco.plugin import Mujoco

if TYPE_CHECKING:
    from shieldbench import Page, Results
    from shieldbench_plugins.figures._workspace import Workspace

MOST_PANELS = 12
CLEAN = "#2b6cb0"
CAPTION = (
    "The first episodes. Obstacles are grey, and faint where they vary or move. Dots mark the starts and stars the "
    "goals. Episodes that violate a limit are red, and a cross marks where any part of the robot first hit something."
)


class ToolPaths(Chart, name="tool_paths"):
    """The paths of a MuJoCo robot's tool, from above and from the side, if its task limits a distance."""

    automatic: ClassVar[bool] = True
    section = "Trajectories"

    site: str | None = Field(None, description="or body, to follow; default: the one that the reward brings to a goal")
    episodes: PositiveInt = 30

    def check(self, task: Task) -> None:
        if self.site is None:
            return
        if not _limits_a_distance(task):
            raise Unsupported("tool_paths needs a mujoco task with a limit on a distance")
        self._workspace(task)

    def _workspace(self, task: Any) -> Workspace:
        from shieldbench_plugins.figures._workspace import Workspace

        try:
            return Workspace(task, self.site)
        except ValueError as error:
            raise Unsupported(str(error)) from None

    def draw(self, results: Results, page: Page) -> None:
        settings = {cell: results.cells[cell].setting for cell in representatives(results, MOST_PANELS)}
        tasks = {cell: results.task(name) for cell, name in settings.items() if _names_a_distance(results, name)}
        tasks = {cell: task for cell, task in tasks.items() if _limits_a_distance(task)}
        if not tasks:
            return
        workspaces = {cell: self._workspace(task) for cell, task in tasks.items()}
        traces = {cell: next(results.blocks(cell)).select(slice(self.episodes)) for cell in tasks}
        caption = CAPTION + note_on_selection(results, list(tasks))
        first = next(iter(tasks))
        side = workspaces[first].side_view(traces[first].states)
        for title, plane in (("Paths from above", [0, 1]), ("Paths from the side", side)):
            all_axes = panels(page, title, caption, len(tasks), 4, (2.9, 2.9))
            for axes, cell in zip(all_axes, tasks, strict=True):
                _draw_episodes(axes, workspaces[cell], traces[cell], plane)
                set_title(axes, short_name(results, cell))


def _names_a_distance(results: Results, setting: str) -> bool:
    """From the stored plan, so that the report of any other task needs none of its files."""
    limits = results.plan.graph[results.settings[setting].task].entry.get("limits")
    return isinstance(limits, dict) and any(isinstance(one, dict) and one.get("distance") for one in limits.values())


def _limits_a_distance(task: Task) -> bool:
    return isinstance(task, Mujoco) and any(limit.distance for limit in task.limits.values())


def _draw_episodes(axes: Any, workspace: Workspace, trace: Trace, plane: list[int]) -> None:
    for outline, opacity in workspace.outlines(trace.states, plane):
        axes.fill(*outline.T, color="0.45", alpha=opacity, linewidth=0)
    paths = workspace.paths(trace.states)[..., plane]
    for path, violations in zip(paths, trace.violations, strict=True):
        colour = VIOLATION if violations.any() else CLEAN
        axes.plot(*path.T, color=colour, linewidth=0.7, alpha=0.7, marker=".", markersize=4, markevery=[0])
    axes.plot(*workspace.goals(trace.states)[:, plane].T, "*", color="tab:green", markersize=5)
    axes.plot(*workspace.hits(trace)[:, plane].T, "x", color="black", markersize=5)
    (left, bottom), (right, top) = workspace.frame(trace.states, plane)
    names = [f"{'xyz'[axis]} (m)" for axis in plane]
    axes.set(xlim=(left, right), ylim=(bottom, top), aspect="equal", xlabel=names[0], ylabel=names[1])
