"""Thirteen faults that users of other safe-control libraries meet. One run of a suite serves most of them."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import shieldbench as sb
from shieldbench import registry
from shieldbench.cli import main
from shieldbench.statistics import mean_interval, rate_interval

OWN = """\
import numpy as np
import shieldbench as sb
from toys import Cart

class Lane(Cart):
    choices = property(lambda self: np.array([[-1.0], [0.0], [1.0]]))
    constraints = property(lambda self: ("wall", "speed"))
    def start(self, rng, n): return rng.uniform([0, 0], [2, 0], (n, 2))
    def margins(self, x): return 1 - x

class Farthest(sb.Metric):
    def measure(self, trace, task): return {"farthest": trace.states[..., 0].max(axis=1)}
"""
SUITE = """\
task: {type: 'toys.py:Cart'}
belief: exact
seeds: [3, 7]
episodes: 6
horizon: 30
learn: {nominal: 'toys.py:Push', backup: {type: 'toys.py:Push', force: -1}}
filters: {unfiltered: unfiltered, shield: {type: shielding, lookahead: 20}}
scenarios:
  light:
    filters:
      unfiltered: {}
      shield: {}
      faulty: {type: 'toys.py:Faulty', grid: {fault: [gives up, nan, bounds]}}
  heavy: {task: {crash_at: 1}, plant: {type: parameters, mass: 2}}
  lane: {task: 'own.py:Lane', metrics: ['own.py:Farthest']}
  products:
    seeds: 1
    task: pendulum
    learn:
      barrier: braking_barrier
      nominal: {type: sac, steps: 800, warmup: 400, hidden: [8]}
    filters: {cbf: {type: cbf_qp, rate: 5, margin: 0.05}}
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory, cluster):
    folder = tmp_path_factory.mktemp("peers")
    shutil.copy(Path(__file__).parents[1] / "toys.py", folder)
    (folder / "own.py").write_text(OWN)
    (folder / "peers.yaml").write_text(SUITE)
    return folder


@pytest.fixture(scope="module")
def status(folder):
    return main(["run", str(folder / "peers.yaml"), "--out", str(folder / "out")])


@pytest.fixture(scope="module")
def results(folder, status):
    return sb.load("peers", folder / "out")


def row(results, cell):
    return results.summary.set_index("cell").loc[cell]


def test_1_the_action_of_a_filter_that_gives_up_is_still_applied(results):
    (trace,) = results.traces("light/faulty[fault=gives up]")
    assert (trace.proposed == 1).all()
    np.testing.assert_allclose(np.diff(trace.states[..., 1]), 0.1 * -0.5)
    assert row(results, "light/faulty[fault=gives up]")["infeasible_rate"] == 1


def test_2_every_seed_of_a_list_runs(results):
    episodes = results.episodes.query("cell == 'light/unfiltered'")
    assert episodes["seed"].value_counts().to_dict() == {3: 6, 7: 6}
    assert episodes["return"].is_unique


def test_3_a_heavier_plant_does_not_tell_the_filter(results, folder, rng):
    np.testing.assert_allclose(np.diff(results.traces("heavy/unfiltered")[0].states[:, :5, 1]), 0.1 / 2)
    x = rng.uniform(0, 1, (200, 2))
    u = np.ones((200, 1))
    light, heavy = (results.filter(f"{name}/shield")(x, u).status for name in ("light", "heavy"))
    assert len(set(light)) > 1
    np.testing.assert_array_equal(light, heavy)
    with pytest.raises(sb.BadInput, match="explicit belief"):
        sb.plan("vehicle", ["plant={type: parameters, grid: {drift: [0, 0.1]}}", "belief=null"])
    with pytest.raises(sb.BadInput, match="never for the plant"):
        sb.plan("vehicle", [f"filters.spy={folder}/toys.py:Peeking"])


def test_4_starts_that_violate_a_constraint_are_reported(results):
    starts = np.concatenate([results.traces("lane/shield", seed)[0].states[:, 0, 0] for seed in (3, 7)])
    assert 0 < row(results, "lane/shield")["unsafe_start_rate"] == (starts > 1).mean() < 1
    assert row(results, "light/shield")["unsafe_start_rate"] == 0


def test_5_a_status_of_success_means_that_the_condition_holds(results, rng):
    task = results.task("products")
    barrier = results.product("barrier", scenario="products")
    x = task.states.sample(rng, 500) / 2
    kept = np.exp(-5 * task.dt)

    def excess(u):
        return barrier(task.step(x, u, task.physics)) - kept * barrier(x) - (1 - kept) * 0.05

    decision = results.filter("cbf")(x, task.random_actions(rng, len(x)))
    best = np.max([excess(np.full((len(x), 1), u)) for u in np.linspace(-5, 5, 41)], axis=0)
    failed = decision.status == sb.Status.INFEASIBLE
    linearisation = 2e-3
    assert set(decision.status) == set(sb.Status)
    assert excess(decision.action)[~failed].min() > -linearisation
    assert best[failed].max() < linearisation


def test_6_a_crash_scores_worse_than_any_finish(results):
    (trace,) = results.traces("heavy/unfiltered")
    assert (~trace.live).any()
    assert trace.violations[~trace.live].all()
    assert trace.rewards[~trace.live].max() < trace.rewards[trace.live].min()
    assert row(results, "heavy/unfiltered")["steps"] == 2 * 6 * 30


def test_7_misspelt_keys_missing_metrics_and_nan_do_not_pass_in_silence(results, status):
    with pytest.raises(sb.BadInput, match="horizn: unknown key"):
        sb.plan("vehicle", ["horizn=3"])
    assert row(results, "light/unfiltered")[["farthest", "model_calls", "delta_claimed"]].isna().all()
    assert status == 1
    assert "NaN" in results.failed["light/faulty[fault=nan]"]


def test_8_a_bound_overshot_by_1e_9_counts(results):
    assert "1.000000001" in results.failed["light/faulty[fault=bounds]"]
    (trace,) = results.traces("light/unfiltered")
    for margin, violates in ((-1e-9, True), (0.0, False)):
        grazing = sb.Trace(**vars(trace) | {"margins": np.full_like(trace.margins, margin)})
        assert (grazing.violations == violates).all()


def test_9_a_grid_holds_at_its_edges_and_across_a_periodic_axis(rng):
    task = registry.find("task", "air3d")()
    solver = registry.find("learner", "reachability")(points=11, horizon=0.5)
    barrier = solver.build(task, registry.find("uncertainty", "exact")().build(task), sb.Log())
    box = task.states
    x = box.sample(rng, 100)
    before, after = (barrier(np.column_stack([x[:, :2], np.full(100, turn)])) for turn in (-1e-9, 1e-9))
    np.testing.assert_allclose(before, after, atol=1e-4)
    np.testing.assert_allclose(barrier(x + np.array([0, 0, 4 * np.pi])), barrier(x), atol=1e-9)
    corners = np.array([box.low, box.high])
    np.testing.assert_allclose(
        barrier(corners), barrier(corners + 1e-9 * (box.high - box.low) * [[1], [-1]]), atol=1e-4
    )
    assert np.isfinite(barrier(3 * corners)).all()


@pytest.mark.parametrize(
    "entry", [{"type": "half_cheetah"}, {"type": "mujoco", "id": "Hopper-v5"}], ids=lambda entry: entry["type"]
)
def test_10_a_reused_mujoco_simulator_repeats_a_seed_exactly(entry):
    task = registry.instantiate("task", entry)

    def episodes(seed):
        rng = np.random.default_rng(seed)
        x = task.start(rng, 3)
        for _ in range(40):
            x = task.step(x, task.random_actions(rng, 3), task.physics)
        return x

    first, other, again = map(episodes, (0, 1, 0))
    assert (first != other).any()
    np.testing.assert_array_equal(first, again)


def test_11_intervals_cover_the_truth_when_seeds_differ_more_than_episodes(rng):
    returns = rng.normal(size=(400, 5, 1)) + 0.1 * rng.normal(size=(400, 5, 50))
    violations = rng.binomial(100, np.broadcast_to(rng.uniform(0.1, 0.5, (400, 5, 1)), (400, 5, 50)))
    assert np.mean([lower <= 0 <= upper for _, lower, upper in map(mean_interval, returns)]) > 0.92
    assert np.mean([one.lower <= 0.3 <= one.upper for one in (rate_interval(v, 100) for v in violations)]) > 0.92


def test_12_constraints_discrete_actions_metrics_and_resuming_need_only_a_users_file(results, folder):
    assert row(results, "lane/unfiltered")[["violations_wall", "violations_speed", "farthest"]].gt(0).all()
    assert set(results.traces("lane/shield")[0].actions.ravel()) == {-1, 1}
    left = sb.plan(folder / "peers.yaml", out=folder / "out").missing
    assert len(left) == 4
    assert all("faulty" in job for job in left)


def test_13_figures_from_sampled_actions_are_labelled_and_evaluation_samples_none(results):
    curves = results.record(results.setting("products").products["nominal"][0]).curves
    assert {"training_violations", "exploring_objective_per_step"} <= curves.keys()
    assert not curves.keys() & {*results.summary, *results.episodes}
    (trace,) = results.traces("cbf")
    policy = results.product("nominal", scenario="products")
    np.testing.assert_array_equal(trace.proposed[:, 0], policy(trace.states[:, 0]))
