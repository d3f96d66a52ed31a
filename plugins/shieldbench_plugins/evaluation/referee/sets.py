"""Scores a filter's safe set against the true one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from pydantic import Field, NonNegativeInt

from shieldbench import Array, Barrier, Fact, Filter, Log, Probe, Product, Task, Unsupported, stored_as
from shieldbench_plugins.evaluation.referee.sampling import members, picture, spread

REFINEMENTS = 2


@stored_as("referee.finding")
@dataclass(frozen=True)
class Survey(Product):
    """Shares are None where they would divide by an empty set, and all is None for a filter without a set."""

    coverage: float | None = None
    falsely_safe: float | None = None
    picture: Array | None = None
    """The filter's set on the referee's slice."""


class Referee(Probe, name="referee"):
    """The share of the true safe set that a filter's set covers, and the share of its own that is falsely safe."""

    reference: str = Field("reach", description="the barrier whose non-negative states are the true set")
    points: int = Field(2000, ge=1, le=10_000_000, description="states scored, spread evenly over the task's region")
    axes: tuple[NonNegativeInt, NonNegativeInt] = Field((0, 1), description="of the slice that is drawn")
    through: tuple[float, ...] | None = Field(None, description="a state on that slice; default the region's centre")
    resolution: int = Field(24, ge=2, le=500, description="cells per side of the slice; four times finer at edges")

    def check(self, task: Task) -> None:
        size = task.states.size
        if max(self.axes) >= size or self.axes[0] == self.axes[1]:
            raise Unsupported(f"axes must be distinct and below {size}, the size of the state")
        if self.through is not None and len(self.through) != size:
            raise Unsupported(f"through has {len(self.through)} entries, but the state has {size}")

    def build(self, task: Task, filter: Filter, reference: Barrier, log: Log) -> Survey:
        x = spread(task.states, self.points)
        if filter.safe_set(x[:1].copy()) is None:
            return Survey()

        def in_own_set(states: Array) -> Array:
            log.progress(0)
            return np.asarray(filter.safe_set(states.copy()))

        own = members(in_own_set, x)
        true = reference(x) >= 0
        return Survey(
            coverage=_share(own[true]),
            falsely_safe=_share(~true[own]),
            picture=picture(in_own_set, self.slice(task), REFINEMENTS),
        )

    def slice(self, task: Task) -> Array:
        """The states of the picture, (rows, columns, state)."""
        box = task.states
        side = self.resolution * 2**REFINEMENTS + 1
        centre: Array = (box.low + box.high) / 2
        through: Array = np.array(self.through, float) if self.through else centre
        grid = np.tile(through, (side, side, 1))
        ticks = [np.linspace(box.low[axis], box.high[axis], side) for axis in self.axes]
        grid[..., self.axes] = np.stack(np.meshgrid(*ticks), axis=-1)
        return grid

    def columns(self, findings: Sequence[Survey]) -> Mapping[str, Fact]:
        return {
            "coverage": mean_of([survey.coverage for survey in findings]),
            "falsely_safe": mean_of([survey.falsely_safe for survey in findings]),
        }


def _share(flags: Array) -> float | None:
    return float(flags.mean()) if len(flags) else None


def mean_of(values: Sequence[float | None]) -> float:
    """Over the values that apply; NaN, an empty entry of the table, if none does."""
    given = [value for value in values if value is not None]
    return float(np.mean(given)) if given else np.nan
