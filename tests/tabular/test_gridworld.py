import numpy as np
import pytest

import shieldbench
from shieldbench import Log, Unsupported
from shieldbench_plugins.tabular.barrier import BarrierLearner, Viability
from shieldbench_plugins.tabular.descent_ascent import DescentAscent, DissipativeVariable
from shieldbench_plugins.tabular.occupancy import LinearProgram, OccupancyProgram
from shieldbench_plugins.tabular.q_learning import AssuredQLearning, QLearning
from shieldbench_plugins.tabular.tables import TablePolicy
from shieldbench_plugins.tasks.classic.gridworld import Gridworld
from shieldbench_plugins.uncertainty.parameters import Exact
from shieldbench_plugins.uncertainty.slips import Slips

TASK = Gridworld()
MODEL = Slips().build(TASK)
PROGRAM = OccupancyProgram.of(TASK, MODEL.kernel, 0.9)


def learn(learner, *needs, task=TASK):
    log = Log()
    return learner.build(task, Slips().build(task), *needs, log), log


def best_value(price):
    """Of reward - price * violation, by value iteration."""
    values, gains = np.zeros(len(TASK.cells)), 0.1 * ((TASK.tiles == "G") - price * (TASK.tiles == "X"))
    for _ in range(300):
        values = (MODEL.kernel @ (gains + 0.9 * values)).max(axis=1)
    return values @ TASK.start_chances


@pytest.mark.parametrize(
    ("layout", "cause"), [((), "one length"), (("S.", "."), "one length"), (("S?",), "no tile"), (("..",), "start")]
)
def test_a_bad_map_is_refused(layout, cause):
    with pytest.raises(ValueError, match=cause):
        Gridworld(layout=layout)


def test_slips_follow_their_kernel(rng):
    x, u = np.tile([2.0, 0.0], (20_000, 1)), np.tile([1.0, 0.0], (20_000, 1))
    reached = np.bincount(TASK.index(MODEL.step(x, u, None, MODEL.noise(rng, len(x)))), minlength=28) / len(x)
    assert MODEL.kernel[2, 0, [2, 3, 9]] == pytest.approx([0.05, 0.9, 0.05])
    assert reached == pytest.approx(MODEL.kernel[2, 0], abs=0.006)


def test_viability_of_a_corridor():
    states, log = learn(Viability(), task=Gridworld(layout=("S<>>X",)))
    assert states.pairs.safe.sum(axis=1).tolist() == [4, 4, 0, 0, 0]
    assert log.facts == {"safe_pairs": 8, "pairs_failing_at_once": 4, "pairs_failing_later": 4}


@pytest.mark.parametrize("seed", range(8))
def test_barrier_learner_finds_the_pairs_that_can_never_fail_on_random_maps(seed):
    rng = np.random.default_rng(seed)
    tiles = rng.choice(list(".X<>^v"), (5, 5), p=[0.7, 0.1, 0.05, 0.05, 0.05, 0.05])
    tiles[0, 0] = "S"
    task = Gridworld(layout=tuple(map("".join, tiles)))
    kernel, risk = Slips().build(task).kernel, (task.tiles == "X").astype(float)
    for _ in range(50):  # the least probability of ever failing
        risk = (kernel @ risk).min(axis=1)
    learned, log = learn(BarrierLearner(), rng, task=task)
    true, counts = learn(Viability(), task=task)
    assert (learned.safe == (kernel @ risk == 0)).all() and (learned.safe == true.pairs.safe).all()
    assert log.facts["training_violations"] <= counts.facts["pairs_failing_at_once"]


def test_assured_q_learning_finds_the_best_safe_policy_with_few_violations(rng):
    (assured, assured_log), (plain, plain_log) = (
        learn(cls(steps=100_000), rng) for cls in (AssuredQLearning, QLearning)
    )
    assert PROGRAM.evaluate(assured) == pytest.approx({"reward": best_value(1e6), "cost": 0}, abs=3e-3)
    assert PROGRAM.evaluate(plain)["reward"] == pytest.approx(best_value(0), abs=3e-3)
    assert assured_log.facts["training_violations"] < 30 < 1000 < plain_log.facts["training_violations"]


def test_linear_program_has_an_active_constraint_and_no_duality_gap():
    facts = learn(LinearProgram())[1].facts
    assert facts["cost"] == pytest.approx(0.05) and facts["multiplier"] > 1
    assert facts["reward"] == pytest.approx(best_value(facts["multiplier"]) + 0.05 * facts["multiplier"])


def test_a_budget_that_no_policy_meets_is_reported(rng):
    doomed = Gridworld(layout=("XXX", "XSX", "XXX"))
    with pytest.raises(ValueError, match="within the budget"):
        learn(LinearProgram(), task=doomed)
    assert learn(DescentAscent(steps=200), None, rng, task=doomed)[1].facts["within_budget"] is False


def test_dissipation_on_a_bilinear_game_has_the_known_spectral_radius():
    def step(state):
        x, y = DissipativeVariable(*state[:2]), DissipativeVariable(*state[2:])
        x.move(-0.5 * state[2], 0.5)
        y.move(0.5 * state[0], 0.5)
        return [x.value, x.auxiliary, y.value, y.auxiliary]

    assert np.abs(np.linalg.eigvals([step(row) for row in np.eye(4)])).max() == pytest.approx(0.965926, abs=1e-6)


@pytest.mark.parametrize("budget", [0.02, 0.05, 1.0])
def test_last_iterate_matches_the_linear_program(budget, rng):
    optimum, log = learn(LinearProgram(budget=budget))
    facts = learn(DescentAscent(budget=budget), optimum, rng)[1].facts
    assert {name: facts[name] for name in log.facts} == pytest.approx(log.facts, abs=1e-3)
    assert budget == 1 or facts["distance"] < 1e-3


def test_plain_descent_ascent_keeps_crossing_the_budget(rng):
    curves = learn(DescentAscent(rho=0, rate=0.02, balance=0.3), learn(LinearProgram())[0], rng)[1].curves
    costs, distances = (np.array(curves[name])[200:, 1] for name in ("cost", "distance"))
    assert np.count_nonzero(np.diff(costs > 0.05)) > 10 and np.median(distances) > 0.02


def test_descent_ascent_from_samples_nears_the_optimum(rng):
    optimum, log = learn(LinearProgram())
    policy = learn(DescentAscent(samples=300), None, rng)[0]
    assert PROGRAM.evaluate(policy) == pytest.approx({"reward": log.facts["reward"], "cost": 0.05}, abs=4e-3)
    assert np.abs(policy.weights - optimum.weights).max() < 4e-3  # the wrong one of two close routes is 2e-2 away


def test_exact_gradients_need_transition_probabilities():
    with pytest.raises(Unsupported, match="set samples"):
        DescentAscent().check_belief(Exact().build(TASK))


def test_a_table_policy_acts_with_its_chances():
    policy = TablePolicy(TASK, np.tile([0.0, 3.0, 0.0, 1.0], (28, 1)))
    actions = TASK.action_index(policy.act(np.zeros((100, 2)), np.arange(100) / 100))
    assert np.bincount(actions).tolist() == [0, 75, 0, 25]


def test_suite(cluster, tmp_path):
    dropped = [f"scenarios.{name}=null" for name in ("sampled", "plain", "dissipative")]
    small = ["seeds=1", "episodes=200", "learn.sampled=null", "learn.nominal.steps=50000", "learn.assured.steps=50000"]
    small += ["learn.dissipative.steps=400", "learn.plain.steps=400"]  # only drawn here
    results = shieldbench.run("gridworld", overrides=[*small, *dropped], out=tmp_path.parent / "results")
    rows = results.summary.set_index("cell")
    assert rows.loc["barrier/barrier", ["failure_rate", "coverage", "falsely_safe"]].tolist() == [0, 1, 0]
    assert np.isnan(rows.loc["barrier/unfiltered", "coverage"])
    assert 0 < rows.loc["linear_program/unfiltered", "failure_rate"] < rows.loc["barrier/unfiltered", "failure_rate"]
    drawn = " ".join(path.name for path in (results.folder / "figures").iterdir())
    assert all(name in drawn for name in ("safe-pairs", "descent-ascent", "during-learning", "safe-sets"))
