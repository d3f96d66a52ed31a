"""The chart that says at what noise and delay each filter breaks."""

from types import SimpleNamespace

import pandas as pd
import pytest

import shieldbench as sb
from shieldbench.reporting.page import Page
from shieldbench_plugins.figures.breaking_points import BreakingPoints

COMMON = """\
task: {type: double_integrator}
seeds: 1
episodes: 100
learn: {nominal: {type: constant}, backup: {type: constant}}
filters: {unfiltered: unfiltered, backup: backup}
"""
GRID = "sensor: {type: gaussian, grid: {std: [0.1, 0, 0.02]}}\ndelay: [0, 1, 4]\n"


@pytest.fixture
def chart(tmp_path):
    """Draws a planned suite, in whose cells `measure(label, sensor, delay)` gives the failure rate or more columns."""

    def draw(suite, measure):
        (tmp_path / "suite.yaml").write_text(COMMON + suite)
        plan = sb.plan(tmp_path / "suite.yaml", out=tmp_path).plan
        rows = []
        for cell in plan.cells.values():
            setting = plan.settings[cell.setting]
            measured = measure(cell.label, setting.sensor, setting.delay)
            if measured is not None:
                columns = measured if isinstance(measured, dict) else {"failure_rate": measured}
                rows.append({"cell": cell.name, "episodes": 100, "intervals_cover": "this seed alone"} | columns)
        page = Page()
        BreakingPoints().draw(SimpleNamespace(plan=plan, cells=plan.cells, summary=pd.DataFrame(rows)), page)
        return page.items

    return draw


def findings(table):
    columns = ["finding", "breaks_at_sensor", "breaks_at_delay", "breaks_at_both"]
    return {row["filter"]: [row[name] for name in columns] for row in table.rows.fillna("").to_dict("records")}


def test_a_grid_gives_the_mildest_conditions_that_break_each_filter(chart):
    def measure(label, sensor, delay):
        return 1.0 if label == "unfiltered" or 40 * sensor["std"] + delay > 1.5 else 0.09

    table, figure = chart(GRID, measure)
    assert findings(table) == {
        "unfiltered": ["broken from the start", "std 0", "0", ""],
        "backup": ["breaks", "std 0.1", "4", "std 0.02, delay 1"],
    }
    panel = figure.figure.axes[1]
    assert [label.get_text() for label in panel.get_xticklabels()] == ["std 0", "std 0.02", "std 0.1"]
    shown = {text.get_position(): text.get_text() for text in panel.texts}
    assert [shown[sensor, 1] for sensor in range(3)] == ["9", "100", "100"]


def test_a_probe_counts_for_more_than_the_episodes_and_a_failed_cell_is_a_gap(chart):
    def measure(label, sensor, delay):
        probability = 0.07 if delay == 4 else 1e-6
        bounds = {"failure_probability_lower": 0.9 * probability, "failure_probability_upper": 1.1 * probability}
        if label == "backup":
            return {"failure_rate": 0.04, "failure_probability": probability} | bounds
        return None if delay else 0.0

    table, figure = chart(GRID, measure)
    assert findings(table) == {"unfiltered": ["not shown to break", "", "", ""], "backup": ["breaks", "", "4", ""]}
    assert table.rows["cells_without_results"].iloc[0] == "6"
    assert {text.get_text() for text in figure.figure.axes[0].texts} == {"<3.6", "failed"}


def test_scenarios_are_joined_only_if_they_differ_in_nothing_else(chart):
    suite = """\
scenarios:
  clean: {}
  late: {delay: 2}
  noisy: {sensor: {type: gaussian, std: 0.1}}
  lossy: {sensor: {type: dropout, probability: 0.5}}
  heavy: {task: {mass: 2}, delay: 1}
"""
    table, _ = chart(suite, lambda label, sensor, delay: float(delay > 0 or sensor["type"] != "exact"))
    assert set(table.rows["setting"]) == {"clean, late, noisy, lossy"}
    assert findings(table)["backup"] == ["breaks", "dropout probability 0.5; gaussian std 0.1", "2", ""]


def test_each_estimator_and_other_swept_value_stands_apart(chart):
    suite = "delay: [0, 1]\nestimator: [none, predictor]\ngrid: {task.mass: [1, 2]}\n"
    table, *figures = chart(suite, lambda label, sensor, delay: 0.0)
    assert list(table.rows["filter"][:2]) == ["unfiltered with none", "unfiltered with predictor"]
    assert list(table.rows["setting"].unique()) == ["main[task.mass=1]", "main[task.mass=2]"]
    assert len(figures) == 2


def test_one_condition_draws_nothing(chart):
    assert not chart("delay: 1\nscenarios: {light: {}, heavy: {task: {mass: 2}}}", lambda *cell: 0.5)


def test_a_report_of_scenarios_shows_it_once(study):
    scenarios = "scenarios={prompt: {}, late: {delay: 12, estimator: none}}"
    shield = "filters={shield: {type: shielding, lookahead: 15, models: 5, margin: 0.2}}"
    summary = study.run(scenarios, shield, "seeds=[3]").summary
    assert list(summary["failure_rate"] > 0.5) == [False, True]
    table = pd.read_csv(study.folder / "breaking_points.csv")
    assert table[["filter", "breaks_at_delay"]].to_numpy().tolist() == [["shield", 12]]
    assert (study.folder / "report.html").read_text("utf-8").count("<h3>Failures by noise and delay") == 1
