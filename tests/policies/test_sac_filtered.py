"""Training with a filter in the loop."""

import numpy as np
import pandas as pd
import pytest
from toys import Cart, Constant, Fixed, Slider

import shieldbench as sb
from shieldbench_plugins.filters.graded import GradedShielding
from shieldbench_plugins.filters.shielding import Shielding
from shieldbench_plugins.policies.sac.filtered import FilteredSac, FilterSupervisor
from shieldbench_plugins.uncertainty.parameters import Exact


class Greed(Slider):
    """Earns its first action, which violates above 0.3."""

    def start(self, rng, n):
        return np.zeros((n, 3))

    def step(self, x, u, physics):
        return u.copy()

    def margins(self, x):
        return 0.3 - x[:, :1]


def graded(task, belief, rng, **parameters):
    return GradedShielding(**parameters).build(task, belief, Constant(-np.ones(task.actions.size)), rng)


def test_graded_shielding_takes_the_first_share_that_is_safe(rng):
    task, x = Slider(), np.zeros((4, 3))
    x[:, 0] = [0, 0.6, 1.5, 2.5]
    decision = graded(task, Exact().build(task), rng, grades=4, lookahead=3)(x, np.full((4, 3), 0.5))
    np.testing.assert_allclose(decision.action[:, 0], 0.5 - 1.5 * np.array([0, 4 / 16, 1, 1]))
    assert decision.status.tolist() == [sb.Status.PASSED, sb.Status.MODIFIED, sb.Status.MODIFIED, sb.Status.INFEASIBLE]


def test_graded_shielding_looks_ahead_as_shielding_does_and_corrects_less(rng):
    task, x, u = Cart(), rng.uniform([0, 0], [1, 1.5], (500, 2)), np.ones((500, 1))
    exact = Exact().build(task)
    soft = graded(task, exact, rng, lookahead=20)(x, u)
    hard = Shielding(lookahead=20).build(task, exact, Constant(-np.ones(1)), rng)(x, u)
    assert (soft.status == hard.status).all()
    assert (soft.action >= hard.action).all()
    assert (soft.action > hard.action).any()


def test_the_plant_gets_the_filters_action_and_the_cost_is_the_correction(rng):
    task = Cart()
    supervisor = FilterSupervisor(Fixed(-0.5, feasible=False), Exact().build(task), penalty=3)
    environments = sb.Environments(sb.Training(task, Exact().build(task)), rng, 2, supervisor.filter)
    step, cost = supervisor.step(environments, np.array([[1.0], [-0.5]]))
    assert (step.u.tolist(), cost.tolist(), supervisor.price) == ([[-0.5], [-0.5]], [1.5, 0], 3)
    assert supervisor.statistics["infeasible_steps"] == 2


@pytest.mark.parametrize("action", [np.nan, 1 + 1e-9])
def test_an_invalid_action_from_the_filter_never_reaches_the_plant(action, rng):
    task, plant = Cart(), Exact().build(Cart())
    with pytest.raises(ValueError, match="the filter returned"):
        sb.Environments(sb.Training(task, plant), rng, 1, Fixed(action)).step(np.zeros((1, 1)))
    assert plant.calls == 0


def test_the_penalty_teaches_the_policy_to_need_no_correction(cluster, rng):
    task, small = Greed(), {"steps": 6000, "warmup": 1000, "hidden": (32, 32), "discount": 0.5, "learning_rate": 1e-2}
    proposed = {}
    for penalty in (0, 5):
        plant, belief, log = Exact().build(task), Exact().build(task), sb.Log()
        learner = FilteredSac(**small, filter=GradedShielding(), penalty=penalty)
        policy = learner.build(task, plant, belief, graded(task, belief, rng, lookahead=2, grades=30), rng, log)
        proposed[penalty] = policy(np.zeros((1, 3)))[0, 0]
        assert (log.facts["plant_steps"], log.facts["belief_steps"]) == (plant.calls, belief.calls)
        assert (plant.calls, log.facts["training_violations"]) == (6000, 0)
    assert 0 < proposed[5] <= 0.3 < proposed[0]


def test_the_suite_reports_plant_and_belief_steps_apart(cluster, tmp_path):
    steps = {"scout": 200, "backup": 280, "nominal": 400, "lagrangian": 400, "shielded": 400}
    overrides = [f"learn.{name}.steps={count}" for name, count in steps.items()]
    overrides += ["seeds=1", "episodes=2", "horizon=10", "filters.wrong-belief=null"]
    results = sb.run("safe-training", overrides, tmp_path, quiet=True)
    table = pd.read_csv(results.folder / "training.csv").set_index("cell")
    simulated = results.products.set_index("product")["belief_steps"]
    for_backup = simulated["scout"] + simulated["backup"]
    assert (table["plant_steps"] == 400).all()
    assert table["belief_steps"].to_dict() == {
        "unfiltered": 0,
        "lagrangian": 0,
        "filtered-afterwards": for_backup,
        "trained-under-filter": for_backup + simulated["shielded"],
        "filter-removed": for_backup + simulated["shielded"],
    }
    assert simulated["shielded"] >= 400
    assert not results.errors


@pytest.mark.slow
def test_a_suites_delay_reaches_training_on_the_plant(cart_suite, cluster, tmp_path):
    """The cart starts at most 0.2 from the origin at a speed of 0.2, so it cannot fail until an action acts."""
    small = "steps: 800, warmup: 800, hidden: [4], horizon: 20"
    overrides = [
        f"learn.nominal={{type: sac_filtered, {small}, filter: {{type: backup}}}}",
        "learn.backup.force=1",
        "filters={unfiltered: unfiltered}",
        "plant=exact",
        "seeds=1",
        "sensor={type: gaussian, std: 0.05}",
        "estimator=kalman",
        "delay=[0, 20]",
    ]
    violations = sb.run(cart_suite, overrides, tmp_path / "out", quiet=True).products["training_violations"].dropna()
    assert violations.iloc[0] > 0 == violations.iloc[1]
