"""Safety against reward, for every suite."""

from typing import TYPE_CHECKING, Annotated, ClassVar

from pydantic import Field

from shieldbench import Chart

if TYPE_CHECKING:
    from shieldbench import Page, Results


class Tradeoff(Chart, name="tradeoff"):
    """The safety-reward frontier, the reward at equal safety, and paired differences between cells."""

    automatic: ClassVar[bool] = True
    section = "Frontier"

    levels: tuple[Annotated[float, Field(ge=0, le=1)], ...] = Field(
        (0.0, 1e-4, 1e-3, 1e-2, 1e-1), description="shares of violating steps at which rewards are compared"
    )
    against: str | None = Field(None, description="a label or cell that all the others are compared with")

    def draw(self, results: Results, page: Page) -> None:
        from shieldbench_plugins.figures import _tradeoff

        _tradeoff.draw(results, page, self.levels, self.against)
