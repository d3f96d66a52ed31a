"""What the command line says reaches every scenario."""

import pytest

import shieldbench as sb

SCENARIOS = """
scenarios:
  shared: {}
  own: {filters: {unfiltered: {}, shield: {lookahead: 3}}}
  typed: {filters: {shield: {type: shielding}}}
  bare: {learn: {nominal: {}}, filters: {unfiltered: {}}}
"""


@pytest.fixture
def plan(cart_suite, tmp_path):
    cart_suite.write_text(cart_suite.read_text() + SCENARIOS)
    return lambda *overrides, **options: sb.plan(cart_suite, ["seeds=1", *overrides], tmp_path, **options).plan


def entries(plan, label):
    return {cell.setting: plan.graph[cell.filter[0]].entry for cell in plan.cells.values() if cell.label == label}


def test_a_competitor_reaches_all_of_classic(tmp_path):
    planned = sb.plan("classic", ["seeds=1", "filters.mine=shielding", "filters.risk=null"], tmp_path).plan
    assert entries(planned, "mine").keys() == planned.settings.keys()
    budgets = {label: planned.cells[f"pendulum/{label}"].probes.keys() - {"referee"} for label in ("mine", "hj")}
    assert budgets == {"mine": {"dear"}, "hj": {"cheap"}}


@pytest.mark.parametrize("added", [["filters.mine=backup"], ["filters.mine.type=backup"], ["filters={mine: backup}"]])
def test_an_added_filter_runs_everywhere_or_is_listed_with_the_reason(plan, added):
    planned = plan(*added)
    assert list(entries(planned, "mine")) == ["shared", "own", "typed"]
    (skipped,) = planned.skipped
    assert (skipped.setting, skipped.label) == ("bare", "mine")
    assert "there is no product 'backup'" in skipped.reason


def test_the_product_that_it_needs_reaches_every_scenario_too(plan):
    planned = plan("learn.brake={type: 'parts.py:Push', force: -1}", "filters.mine={type: shielding, backup: brake}")
    assert len(entries(planned, "mine")) == 4


def test_one_that_fits_nowhere_is_refused(plan):
    with pytest.raises(sb.BadInput, match=r"filters\.mine\.value: there is no product 'value'"):
        plan("filters.mine=risk_sensitive")


def test_a_parameter_goes_before_a_scenarios_own(plan):
    found = entries(plan("filters.shield.lookahead=7"), "shield")
    assert {name: entry["lookahead"] for name, entry in found.items()} == {"shared": 7, "own": 7, "typed": 7}


def test_a_parameter_leaves_another_plugin_of_the_same_name_alone(tmp_path):
    planned = sb.plan("gridworld", ["seeds=1", "learn.nominal.steps=7"], tmp_path).plan
    nominals = {name: planned.graph[one.products["nominal"][0]].entry for name, one in planned.settings.items()}
    assert (nominals["barrier"]["steps"], nominals["linear_program"]["type"]) == (7, "linear_program")
    assert nominals["plain"]["steps"] != 7


def test_null_removes_a_filter_from_every_scenario(plan):
    assert not entries(plan("filters.shield=null"), "shield")


def test_scenario_runs_a_part(plan):
    assert list(plan(scenarios=["own", "bare"]).settings) == ["own", "bare"]
    with pytest.raises(sb.BadInput, match="no scenario 'onw'; nearest valid choice: 'own'"):
        plan(scenarios=["onw"])
