import numpy as np
import pandas as pd

import shieldbench


def test_air3d_is_caught_only_without_a_filter(cluster, tmp_path):
    small = [
        "episodes=10",
        "horizon=80",
        "learn.reach.points=[27,21,51]",
        "filters.cbf_hj=null",
        "filters.risk_hj=null",
    ]
    results = shieldbench.run("air3d", overrides=small, out=tmp_path.parent / "results")
    assert results.summary.set_index("label")["failure_rate"].to_dict() == {"unfiltered": 1, "hj": 0}
    head_on, receding = results.product("reach", seed=0)(np.array([[10.0, 0, np.pi], [10.0, 0, 0]]))
    assert head_on < 0 < receding


def test_swing_draws_nested_sets(cluster, tmp_path):
    small = ["episodes=5", "horizon=80", *(f"filters.{label}=null" for label in ("cbf_hj", "risk_hj", "shielding"))]
    results = shieldbench.run("swing", overrides=small, out=tmp_path.parent / "results")
    shares = results.products.set_index("product")["share_of_grid"]
    assert 0.1 < shares["can_reach_safely"] < shares["can_stay"] <= shares["can_reach"] < 0.5
    assert list(results.folder.glob("figures/*reachable-sets.png"))


def test_classic_ranks_its_filters_and_lists_the_others(cluster, tmp_path):
    scenarios = ("pendulum", "pendulum-wrong", "pendulum-sensing", "cartpole", "cartpole-wrong", "quadrotor-wrong")
    filters = "{unfiltered: {}, backup: {}, cbf: {margin: 0.1}, hj: {}}"
    learn = "{nominal: {}, backup: {input_weight: 100}, polytope: {contraction: 0.4}, reach: {}, truth: {}}"
    small = ["seeds=1", "episodes=3", *(f"scenarios.{name}=null" for name in scenarios)]
    small += ["probes.cheap.episodes=100"]
    small += [f"scenarios.quadrotor.filters={filters}", f"scenarios.quadrotor.learn={learn}"]
    results = shieldbench.run("classic", overrides=small, out=tmp_path.parent / "results")
    ranking = pd.read_csv(results.folder / "ranking.csv").set_index("cell")["rank"]
    assert ranking.to_dict() == {"quadrotor/cbf": 1, "quadrotor/backup": 1, "quadrotor/unfiltered": 3}
    assert "at most 4 state axes" in pd.read_csv(results.folder / "skipped.csv").set_index("label")["reason"]["hj"]
