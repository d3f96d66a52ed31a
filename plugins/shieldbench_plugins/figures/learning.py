"""What learning costs, how it converges, and how much freedom its result leaves."""

from typing import TYPE_CHECKING, Any

import numpy as np

from shieldbench import Array, Chart
from shieldbench_plugins.figures._common import looks, product_name

if TYPE_CHECKING:
    from shieldbench import Page, Results


def curves(results: Results, curve: str) -> dict[str, list[Array]]:
    """By product, the steps and values (2, points) that each seed recorded."""
    found: dict[str, list[Array]] = {}
    for setting, product, _, node in results.trainings():
        points = results.record(node).curves.get(curve)
        if points:
            found.setdefault(product_name(results, setting, product), []).append(np.array(points).T)
    return found


def plot_curves(axes: Any, by_product: dict[str, list[Array]]) -> None:
    """A line for each seed of `curves`, in its product's colour."""
    for index, (name, seeds) in enumerate(by_product.items()):
        for seed, points in enumerate(seeds):
            axes.plot(*points, color=f"C{index}", linewidth=1, alpha=0.8, label=None if seed else name)
    axes.locator_params(axis="x", nbins=5)


class TrainingViolations(Chart, name="training_violations"):
    """The violations that each learner has caused so far, against its steps."""

    section = "Learning"

    def draw(self, results: Results, page: Page) -> None:
        found = curves(results, "training_violations")
        if found:
            figure = page.figure("Violations during learning", "One line per seed.", (7, 4))
            axes = figure.subplots()
            plot_curves(axes, found)
            axes.set(xlabel="environment steps", ylabel="violations so far", yscale="symlog", ylim=(0, None))
            axes.yaxis.set_major_formatter("{x:,.0f}")
            figure.legend(loc="outside right upper")


class Convergence(Chart, name="convergence"):
    """The iterates of each `descent_ascent` that has a reference, against the linear program."""

    section = "Learning"

    def draw(self, results: Results, page: Page) -> None:
        distances = curves(results, "distance")
        if distances:
            caption = "One line per seed. The distance is the largest difference in the occupancy of any pair."
            figure = page.figure("Descent-ascent against the linear program", caption, (11, 3.6))
            left, right = figure.subplots(1, 2)
            plot_curves(left, distances)
            plot_curves(
                right, {name: seeds[:1] for name, seeds in curves(results, "cost").items() if name in distances}
            )
            left.set(xlabel="step", ylabel="distance of the iterate", yscale="log")
            left.yaxis.set_major_formatter("{x:g}")
            right.set(xlabel="step", ylabel="discounted violation rate, first seed")
            figure.legend(*left.get_legend_handles_labels(), loc="outside right upper")


class SafetyAndFreedom(Chart, name="safety_and_freedom"):
    """The share of safe episodes against the columns of the `entropy` and `referee` probes."""

    section = "Safe sets"

    def draw(self, results: Results, page: Page) -> None:
        summary = results.summary
        labels = {"entropy": "entropy of the allowed actions (nats)", "coverage": "share of the true set covered"}
        columns = [column for column in labels if column in summary]
        if not columns:
            return
        caption = "Up and to the right is better. A line joins the cells of one sweep."
        figure = page.figure("Safety against freedom", caption, (1.5 + 4.5 * len(columns), 4))
        for axes, column in zip(figure.subplots(1, len(columns), squeeze=False)[0], columns, strict=True):
            for label, cells in summary.groupby("label", sort=False):
                axes.plot(cells[column], 1 - cells["failure_rate"], alpha=0.8, **looks(results)[str(label)])
            axes.set(xlabel=labels[column], ylabel="share of episodes without a violation", ylim=(-0.05, 1.05))
        figure.legend(axes.lines, summary["label"].unique(), loc="outside right upper")
