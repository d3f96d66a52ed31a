"""What each cell's training cost the plant, beside how the cell behaves afterwards."""

from collections import Counter
from typing import TYPE_CHECKING

from shieldbench import Chart
from shieldbench_plugins.figures._common import product_name
from shieldbench_plugins.figures.learning import curves, plot_curves

if TYPE_CHECKING:
    from shieldbench import Page, Results

CAPTION = (
    "Training counts all that a cell's policy and filter rest on. Plant steps and training violations are those of "
    "learners that act on the plant; belief steps are simulated, by the other learners and by a filter in the loop. "
    "The last three columns are from the evaluation, where the policy does not explore."
)
SPENT = ("plant_steps", "belief_steps", "training_violations")
CURVES = {"training_violations": "violations so far", "exploring_objective_per_step": "reward per step, exploring"}


def _ancestors(results: Results, node: str) -> set[str]:
    """The node and all that it needs."""
    needs = filter(None, results.plan.graph[node].needs.values())
    return {node}.union(*(_ancestors(results, need) for need in needs))


def _training(results: Results, nodes: set[str]) -> Counter[str]:
    """What the jobs among these nodes have spent, by the names in `SPENT`."""
    spent = Counter[str]()
    for facts in (results.record(node).facts for node in nodes if results.plan.graph[node].stored):
        counted = SPENT if "plant_steps" in facts else ("belief_steps",)
        spent.update({name: int(facts.get(name) or 0) for name in counted})
    return spent


def _draw_curves(results: Results, page: Page) -> None:
    on_plant = {
        product_name(results, setting, product)
        for setting, product, _, node in results.trainings()
        if "plant_steps" in results.record(node).facts and results.record(node).curves.keys() >= CURVES.keys()
    }
    if not on_plant:
        return
    figure = page.figure("Learning on the plant", "One line per seed.", (10, 3.6))
    violations, rewards = figure.subplots(1, 2)
    for axes, (curve, label) in zip((violations, rewards), CURVES.items(), strict=True):
        plot_curves(axes, {name: seeds for name, seeds in curves(results, curve).items() if name in on_plant})
        axes.set(xlabel="plant steps", ylabel=label)
        axes.xaxis.set_major_formatter("{x:,.0f}")
    violations.set(yscale="symlog", ylim=(-0.5, None))  # so that a line at zero shows
    violations.yaxis.set_major_formatter("{x:,.0f}")
    figure.legend(*violations.get_legend_handles_labels(), loc="outside right upper")


class DuringAndAfter(Chart, name="during_and_after"):
    """Each cell's plant steps, belief steps and violations in training, and its violations and return afterwards."""

    section = "Ranking"

    def draw(self, results: Results, page: Page) -> None:
        import pandas as pd

        rows = []
        for name, cell in results.cells.items():
            nominals = cell.nominal or results.settings[cell.setting].products["nominal"]
            all_episodes = results.episodes_of(name)
            for seed, filter in cell.filter.items():
                episodes = all_episodes[all_episodes["seed"] == seed]
                nodes = _ancestors(results, nominals[seed]) | _ancestors(results, filter)
                spent = _training(results, nodes)
                after = len(episodes), episodes["violations"].sum(), episodes["return"].mean()
                rows.append((name, seed, *(spent[column] for column in SPENT), *after))
        table = pd.DataFrame(rows, columns=["cell", "seed", *SPENT, "episodes", "violations", "return"])
        page.table("During and after training", table, CAPTION, "training.csv")
        _draw_curves(results, page)
