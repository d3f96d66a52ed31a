"""Results that ea67cf0 stored open whole, and give the values that they gave then."""

import subprocess
import sys

import pandas as pd
import pytest
from released.expected import FOLDER, assert_same, recorded
from released.readings import TABLES, answers, decisions

import shieldbench as sb

INPUTS, PRODUCTS, FILTERS, GUARANTEES = map(recorded, ("inputs", "products", "filters", "guarantees"))


@pytest.fixture(scope="module")
def results(home):
    return sb.load("everything", home / "results")


def assert_has_table(file, name):
    """Every recorded row and column; further columns are welcome."""
    found, expected = pd.read_csv(file), pd.read_csv(FOLDER / f"{name}.csv")
    assert [column for column in expected if column not in found] == []
    pd.testing.assert_frame_equal(found[expected.columns], expected, check_dtype=False, rtol=1e-7, atol=1e-12)


@pytest.mark.parametrize("name", PRODUCTS)
def test_a_product_gives_the_same_outputs(results, name):
    scenario, label = name.split("/")
    product = results.product(label, scenario=scenario)
    assert_same(answers(product, PRODUCTS[name], **INPUTS[scenario]), PRODUCTS[name])


@pytest.mark.parametrize("cell", FILTERS)
def test_a_filter_makes_the_same_decisions(results, cell):
    scenario = cell.split("/")[0]
    assert_same(decisions(results.filter(cell), **INPUTS[scenario]), FILTERS[cell])


@pytest.mark.parametrize("name", GUARANTEES)
def test_a_certificate_says_the_same(results, name):
    certificate = results.guarantee(**GUARANTEES[name]["asked"])
    for field, expected in GUARANTEES[name]["fields"].items():
        assert getattr(certificate, field) == pytest.approx(expected, nan_ok=True), field


def test_traces_hold_the_same_episodes(results):
    for cell, episodes in pd.read_csv(FOLDER / "episodes.csv").groupby("cell"):
        (trace,) = results.traces(cell)
        assert trace.rewards.sum(axis=1) == pytest.approx(episodes["return"].to_numpy())


@pytest.mark.parametrize("name", TABLES)
def test_a_table_keeps_its_columns_and_values(results, name, tmp_path):
    getattr(results, name).to_csv(tmp_path / "table.csv", index=False)
    assert_has_table(tmp_path / "table.csv", name)


@pytest.mark.parametrize("name", ["damper", "room"])
def test_a_users_class_opens_in_a_process_that_has_not_seen_its_file(home, name):
    script = f"import shieldbench; shieldbench.load('everything').product('{name}', scenario='pendulum')"
    subprocess.run([sys.executable, "-c", script], cwd=home, check=True)


def test_the_report_is_written_again(home):
    assert sb.report("everything", home / "results").failures == []
    folder = home / "results/everything"
    for name in ("summary", "episodes"):
        assert_has_table(folder / f"{name}.csv", name)
    assert (folder / "report.html").stat().st_size > 0
    assert_has_table(folder / "guarantees.csv", "guarantees")
    reopened = sb.load("everything", home / "results")
    assert_same(decisions(reopened.filter("pendulum/process"), **INPUTS["pendulum"]), FILTERS["pendulum/process"])
