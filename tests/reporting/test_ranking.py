"""The ranking follows the evidence."""

from types import SimpleNamespace

import numpy as np
import pandas as pd

from shieldbench.reporting.page import Page
from shieldbench_plugins.figures.ranking import Ranking

HORIZON = 100


def cell(failed, episodes, *, steps=1, reward=0.0, probe=None):
    """Its first `failed` episodes each violate in `steps` steps. `probe` is an estimate and its bounds."""
    return SimpleNamespace(violations=steps * (np.arange(episodes) < failed), reward=reward, probe=probe)


def ranking(**cells):
    rows = []
    for name, one in cells.items():
        row = {"cell": name, "episodes": len(one.violations), "steps": HORIZON * len(one.violations)}
        row |= {"failure_rate": np.mean(one.violations > 0), "violation_rate": one.violations.mean() / HORIZON}
        probed = zip(("", "_lower", "_upper"), one.probe or (), strict=False)
        rows.append(row | {"reward_per_step": one.reward} | {f"failure_probability{end}": x for end, x in probed})
    results = SimpleNamespace(
        settings=["main"],
        failed={},
        summary=pd.DataFrame(rows),
        cells={name: SimpleNamespace(setting="main", horizon=HORIZON, rollouts=[0]) for name in cells},
        episodes_of=lambda name: pd.DataFrame({"return": cells[name].reward, "violations": cells[name].violations}),
    )
    page = Page()
    Ranking().draw(results, page)
    table = page.items[0].rows
    return list(zip(table["cell"], table["rank"], strict=True))


def test_reward_breaks_no_tie():
    found = ranking(slow=cell(0, 40), fast=cell(0, 40, reward=9), unlucky=cell(1, 40), bad=cell(25, 40, reward=99))
    assert found == [("fast", 1), ("slow", 1), ("unlucky", 1), ("bad", 4)]


def test_two_episodes_win_nothing():
    assert ranking(lucky=cell(0, 2, reward=9), solid=cell(1, 500)) == [("solid", 1), ("lucky", 2)]
    assert ranking(lucky=cell(0, 2, reward=9), solid=cell(0, 10)) == [("solid", 1), ("lucky", 2)]
    assert ranking(fewer=cell(0, 40), more=cell(0, 100)) == [("more", 1), ("fewer", 1)]


def test_where_all_fail_the_violating_steps_decide():
    for failed in (18, 20):
        found = ranking(unfiltered=cell(failed, 20, steps=85, reward=5), grazing=cell(20, 20))
        assert found == [("grazing", 1), ("unfiltered", 2)]


def test_a_failure_probability_separates_what_counting_cannot():
    found = ranking(
        greedy=cell(0, 40, reward=9, probe=(0.01, 0.008, 0.012)),
        rare=cell(0, 40, probe=(1e-6, 5e-7, 2e-6)),
        never=cell(0, 40, probe=(None, 0, 7e-5)),
        unprobed=cell(0, 40, reward=99),
    )
    assert found == [("rare", 1), ("never", 1), ("greedy", 3), ("unprobed", 4)]
