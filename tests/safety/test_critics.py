from functools import cached_property

import numpy as np
import pytest

import shieldbench
from shieldbench import Box, Log, Task, Unsupported
from shieldbench_plugins.policies.regulators import Constant
from shieldbench_plugins.safety.critics.binary import BinaryCritic
from shieldbench_plugins.safety.critics.buffer import CriticBatch, CriticBuffer
from shieldbench_plugins.safety.critics.discounted import DiscountedCritic, MarginCritic
from shieldbench_plugins.safety.critics.recovery import RecoveryPolicy, RiskCritic
from shieldbench_plugins.safety.critics.scores import Safest, Scores
from shieldbench_plugins.tasks.classic.pendulum import Pendulum
from shieldbench_plugins.tuning.critic_threshold import CalibrateCritic
from shieldbench_plugins.uncertainty.parameters import Exact

QUICK = {"rounds": 10, "episodes": 100, "horizon": 10, "updates": 200, "hidden": (32, 32), "learning_rate": 1e-2}


class Ridge(Task):
    """x+ = 1.5 x + u with |u| <= 1/4 and |x| <= 1. Exactly the states with |x| <= 1/2 can be held."""

    discrete: bool = True

    states = property(lambda self: Box.within(1))
    actions = property(lambda self: Box.within(0.25))
    constraints = property(lambda self: ("edge",))

    @cached_property
    def choices(self):
        return np.array([[-0.25], [0], [0.25]]) if self.discrete else None

    def start(self, rng, n):
        return rng.uniform(-0.1, 0.1, (n, 1))

    def step(self, x, u, physics):
        return 1.5 * x + u

    def reward(self, x, u, x_next):
        return np.zeros(len(x))

    def margins(self, x):
        return 1 - np.abs(x)


def pairs(rng, task):
    x, u = task.states.sample(rng, 2000), task.random_actions(rng, 2000)
    return x, u, np.abs(1.5 * x + u)[:, 0]


@pytest.mark.parametrize("discrete", [True, False])
def test_discounted_critic_learns_the_worst_margin_to_come(discrete, rng):
    task = Ridge(discrete=discrete)
    critic = DiscountedCritic(**QUICK).build(task, Exact().build(task), rng, Log())
    x, u, following = pairs(rng, task)
    held, lost = following < 0.35, following > 0.65
    worst = 1 - np.maximum(np.abs(x[:, 0]), following)
    assert np.abs(critic(x, u) - worst)[held].mean() < 0.06
    assert (critic(x, u)[lost] < critic.threshold).all()
    # Every small action loses no margin here, but the safest one wins some back.
    assert (Safest(critic.scores)(np.array([[0.25], [-0.25]]))[:, 0] * [-1, 1] > 0.2).all()


class Hopeful(MarginCritic):
    """The next margin on the ridge, which is under 1/2 exactly where it is lost."""

    def __call__(self, x, u):
        return 1 - np.abs(1.5 * x + u)[:, 0]


def test_calibration_finds_the_lowest_threshold_that_holds_or_says_that_none_does(rng):
    task, log = Ridge(), Log()
    scores = Scores.random(task, (4,), rng)
    scores.network.weights[:], scores.network.layers[-1][1][..., 1] = 0, 1  # its safest action is zero
    needs = Hopeful(scores, 0.0), Constant(action=(0.25,)).build(task)
    calibrated = CalibrateCritic(horizon=50).build(task, Exact().build(task), *needs, None, rng, log)
    assert 0.5 <= calibrated.threshold < 0.58 and log.facts["failure_rate_on_belief"] == 0
    CalibrateCritic(horizon=50).build(task, Exact().build(task), *needs, needs[1], rng, log)
    assert log.facts["failure_rate_on_belief"] == 1


def test_a_full_replay_keeps_the_known_and_the_newest_and_still_counts_all(rng):
    scores = Scores.random(Ridge(), (4,), rng)
    known, *rounds = (CriticBatch.of(scores, *np.full((3, 10, 1), x)) for x in (0.0, 2.0, 3.0, 4.0))
    replay = CriticBuffer(25, rng, known)
    *_, kept = map(replay.add, rounds)
    assert kept.x_next[:10].max() == 0 and kept.x_next[15:, 0].tolist() == [4] * 10
    assert (replay.steps, replay.violations) == (40, 30)


def test_risk_critic_learns_the_discounted_chance_of_failing_and_a_recovery(rng):
    task, log = Ridge(discrete=False), Log()
    nominal = Constant(action=(0.25,)).build(task)
    critic = RiskCritic(**QUICK, discount=0.7, tolerance=0.1).build(task, Exact().build(task), nominal, rng, log)
    # From 0.9 the step fails at once; from 0.75 it leads to 0.875, whose next step fails.
    risks = 0.1 - critic(np.array([[0.9], [0.75], [0.0]]), np.full((3, 1), -0.25))
    assert risks == pytest.approx([1, 0.7, 0], abs=0.08)
    assert RecoveryPolicy().build(critic)(np.array([[0.5], [-0.5]]))[:, 0] == pytest.approx([-0.25, 0.25], abs=0.04)
    assert 0 < log.facts["training_violations"] <= 1000


def test_binary_critic_finds_a_large_invariant_set(rng):
    task, log = Ridge(), Log()
    critic = BinaryCritic(rounds=20, horizon=50).build(
        task, Exact().build(task), lambda x: task.project(-1.5 * x), rng, log
    )
    x, u, following = pairs(rng, task)
    allowed = critic(x, u) >= 0
    assert following[allowed].max() <= 0.5 and allowed[following <= 0.5].mean() > 0.7
    assert log.facts["inconsistent"] == 0


def test_binary_critic_refuses_continuous_actions_and_unsafe_axioms(rng):
    with pytest.raises(Unsupported, match="discrete"):
        BinaryCritic().check(Pendulum())
    with pytest.raises(ValueError, match="failed in 20 of 20"):
        BinaryCritic().build(Ridge(), Exact().build(Ridge()), Constant(action=(0.25,)).build(Ridge()), rng, Log())


def test_pendulum_suite(cluster, tmp_path):
    small = [f"learn.{name}.rounds=1" for name in ("fisac", "fisac_anywhere", "risk")]
    small += [f"filters.{name}.grid.threshold=[0.5]" for name in ("fisac", "fisac_anywhere")]
    results = shieldbench.run(
        "pendulum",
        overrides=["seeds=[100]", "episodes=20", "scenarios=null", "learn.binary.rounds=20", *small],
        out=tmp_path.parent / "results",
    )
    rows = results.summary.set_index("label")
    assert rows.loc["unfiltered", "failure_rate"] == 1 and rows.loc["binary", "failure_rate"] == 0
    assert rows.loc["binary", "coverage"] > 0.5 and rows.loc["binary", "falsely_safe"] < 0.02
    assert rows.loc["unfiltered", "entropy"] == pytest.approx(np.log(5))
    assert 0 < rows.loc["binary", "entropy"] < np.log(5)
    assert any("safety-against-freedom" in path.name for path in (results.folder / "figures").iterdir())
