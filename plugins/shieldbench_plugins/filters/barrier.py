"""Control barrier filters: the barrier may fall only part of the way to the margin in each step."""

from typing import Annotated

from pydantic import Field, NonNegativeFloat, PositiveFloat

from shieldbench import Array, Barrier, Filter, FilterPlugin, Model, SearchRange, Task
from shieldbench_plugins.filters.cbf.discrete import BarrierFilter
from shieldbench_plugins.filters.cbf.single import with_shortcut
from shieldbench_plugins.numerics.grid import lattice
from shieldbench_plugins.safety.barriers.limits import StoppingBarrier
from shieldbench_plugins.safety.reachability.solver import Game
from shieldbench_plugins.tasks.affine import ControlAffine, physics_of
from shieldbench_plugins.tasks.mujoco.task import RobotTask


class BarrierPlugin(FilterPlugin):
    barrier: str = "barrier"
    rate: Annotated[PositiveFloat, SearchRange(1, 100, log=True)] = Field(
        10.0, description="alpha, per second: how fast the barrier may approach the margin"
    )
    margin: Annotated[NonNegativeFloat, SearchRange(0, 0.6)] = Field(
        0.05, description="the barrier's lowest level; absorbs noise and model error"
    )


class CbfQp(BarrierPlugin, name="cbf_qp"):
    """The nearest action within the bounds that meets the barrier condition on the belief's mean."""

    def check_belief(self, belief: Model) -> None:
        physics_of(belief)

    def build(self, task: ControlAffine | RobotTask, belief: Model, barrier: Barrier) -> Filter:
        if isinstance(barrier, StoppingBarrier):
            from shieldbench_plugins.filters.cbf._robot import RobotBarrierFilter

            return RobotBarrierFilter(barrier, belief, self.rate, self.margin)
        if isinstance(task, RobotTask) or not task.disturbances.size:
            return self._on_the_mean(task, belief, barrier)
        game = Game(task, physics_of(belief), lattice(task.actions, 2), lattice(task.disturbances, 3))

        def against_the_adversary(x: Array, u: Array) -> Array:
            belief.count(len(x) * len(game.disturbances))
            return game.step(x, u)

        return BarrierFilter(task, barrier, against_the_adversary, self.rate, self.margin)

    def _on_the_mean(self, task: Task, belief: Model, barrier: Barrier) -> Filter:
        general = BarrierFilter(task, barrier, lambda x, u: belief.step(x, u)[:, None], self.rate, self.margin)
        return with_shortcut(general, belief)
