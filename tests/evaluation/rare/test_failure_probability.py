from dataclasses import replace

import numpy as np
import pytest
from exact_failures import DEVELOPMENT, NORMAL, Noisy, Problem, Walls, any_of, gaussian, passage
from harder_failures import HARDER

import shieldbench as sb
from shieldbench.store.codec import decode, encode
from shieldbench_plugins.evaluation.rare.intervals import WeightedCount
from shieldbench_plugins.evaluation.rare.probability import FailureEstimate, FailureProbability


def kick(wall, steps=10, task=Walls):
    return Problem(
        Noisy(task(decay=(0.0,), high=(wall,)), gaussian(1.0)), steps, lambda: any_of(NORMAL.sf(wall), steps)
    )


@pytest.mark.parametrize("name", ["kick, two walls", "rare gust", "hidden drift", "drift or kick", "dozing filter"])
def test_one_in_a_million_is_found_within_the_budget(name):
    problem = (DEVELOPMENT | HARDER)[name]
    calls = problem.plant.calls
    estimate = problem.run(FailureProbability(episodes=5000))
    assert estimate.method == "importance sampling"
    assert estimate.probability == pytest.approx(problem.truth(), rel=0.35)
    assert problem.plant.calls - calls <= estimate.episodes * problem.steps <= 5000 * problem.steps
    assert estimate.failing.violations.any(axis=1).tolist() == [True] * 8


@pytest.mark.slow
@pytest.mark.parametrize("name", ["four ways", "resonance"])
def test_the_full_budget_counts_every_way_to_fail(name):
    estimate = HARDER[name].run(FailureProbability(episodes=50_000))
    assert estimate.probability == pytest.approx(HARDER[name].truth(), rel=0.1)


def test_the_interval_covers():
    problem = Problem(
        Noisy(Walls(decay=(0.8,), high=(8.0,), low=-8), gaussian(1.0)), 12, lambda: passage(NORMAL, 0.8, 8, 12, low=-8)
    )
    truth = problem.truth()
    estimates = [problem.run(FailureProbability(episodes=1500), seed) for seed in range(30)]
    assert sum(one.lower <= truth <= one.upper for one in estimates) >= 27
    assert np.median([one.upper / one.lower for one in estimates]) < 3


def test_common_failures_are_counted_until_the_interval_is_tight():
    problem = kick(2.0)
    estimate = problem.run(FailureProbability(episodes=50_000))
    assert estimate.method == "counting"
    assert estimate.lower < problem.truth() < estimate.upper < 1.15 * estimate.lower
    assert estimate.episodes < 7000


@pytest.mark.parametrize(
    "noise", [None, gaussian(0.01), gaussian(0.09), lambda rng, n: rng.uniform(-0.99, 0.99, (n, 1))]
)
def test_without_a_failure_there_is_only_the_bound_that_counting_gives(noise):
    probe = FailureProbability(episodes=2000)
    estimate = Problem(Noisy(Walls(decay=(0.0,), high=(1.0,)), noise), 10, lambda: 0).run(probe)
    columns = probe.columns([estimate])
    assert columns["failure_probability"] is None
    assert columns["failure_probability_method"] == "none found"
    assert columns["failure_probability_lower"] == 0
    assert columns["failure_probability_upper"] == pytest.approx(1 - 0.025 ** (1 / estimate.plain_episodes))
    assert probe.kept_episodes(estimate) is None
    assert estimate.plain_episodes <= estimate.episodes <= 2000


def test_the_same_seed_gives_the_same_stored_finding():
    shares = []
    first = kick(5.0).run(FailureProbability(episodes=1000), log=sb.Log(progress=shares.append))
    second = kick(5.0).run(FailureProbability(episodes=1000))
    assert encode(first) == encode(second)
    assert decode(encode(first)).probability == first.probability
    assert shares == sorted(shares)
    assert 0.9 < shares[-1] <= 1


class Crashing(Walls):
    """Crashes at the wall, where its margin is still positive."""

    @property
    def crash_reward(self):
        return -1.0

    def margins(self, x):
        return np.ones((len(x), 1))

    def crashed(self, x):
        return x[:, 0] > self.high[0]


def test_a_crash_fails_the_episode_unless_it_is_the_last_step():
    estimate = kick(4.5, steps=3, task=Crashing).run(FailureProbability(episodes=4000))
    assert estimate.probability == pytest.approx(any_of(NORMAL.sf(4.5), 2), rel=0.2)


class Exploding(Walls):
    def step(self, x, u, physics):
        return np.where(x > self.high, x**9, 0)


def test_dynamics_that_overflow_after_a_failure_do_no_harm():
    problem = kick(4.5, steps=30, task=Exploding)
    estimate = problem.run(FailureProbability(episodes=2000))
    assert estimate.probability == pytest.approx(problem.truth(), rel=0.3)
    assert estimate.failing.violations.any()


class Forgetful(sb.SimpleFilter):
    """Lets the action through once it has dozed off three times."""

    def __init__(self):
        self.rng = np.random.default_rng(0)
        self.lapses = 0

    def choose(self, x, u):
        self.lapses += self.rng.random() < 0.005
        return np.array([2.0 * (self.lapses >= 3)]), True


def test_a_filter_of_one_state_at_a_time_has_its_own_memory_and_luck():
    problem = Problem(Noisy(Walls(high=(1.0,))), 5, lambda: 10 * 0.005**3, filter=lambda seed: Forgetful())
    estimate = problem.run(FailureProbability(episodes=3000))
    assert estimate.lower < problem.truth() < estimate.upper < 4 * estimate.lower


class Gambler(sb.Policy):
    def __call__(self, x):
        return np.zeros_like(x)

    def act(self, x, chance):
        return 2.0 * (chance[:, None] < 1e-6)


def test_a_random_policy_counts_too():
    problem = Problem(Noisy(Walls(high=(1.0,))), 5, lambda: 5e-6, policy=Gambler())
    assert problem.run(FailureProbability(episodes=2000)).probability == pytest.approx(problem.truth(), rel=0.3)


def test_seeds_are_averaged_and_one_without_failures_keeps_its_bound():
    found = FailureEstimate("importance sampling", 4e-6, 1e-6, 8e-6, 50, 9000, 500, 0)
    columns = FailureProbability().columns([found, replace(found, probability=8e-6, lower=4e-6, upper=11e-6)])
    assert [columns[f"failure_probability{end}"] for end in ("", "_lower", "_upper", "_worst_seed")] == pytest.approx(
        [6e-6, 3.5e-6, 8.5e-6, 8e-6]
    )
    none = FailureEstimate("none found", 0, 0, 1e-3, 0, 9000, 3700, 0)
    assert FailureProbability().columns([found, none])["failure_probability_upper"] > 5e-4


def test_batches_that_fail_together_widen_the_interval():
    count = WeightedCount()
    for failures in (0, 0, 100, 0, 0):
        count.add(100, np.ones(failures))
    assert count.interval().lower > 0.15
    assert count.widened(count.interval())[1:] == pytest.approx((0, 0.2 + 2.776 * 0.2), abs=1e-3)
