import numpy as np
import pytest
from scipy import stats

from shieldbench.statistics import (
    across_seeds_interval,
    binomial_interval,
    failure_difference,
    mean_interval,
    pareto_front,
    rate_difference,
    rate_interval,
    sign_test,
)

RUNS, STEPS = 600, 100


def coverage(intervals, truth):
    return np.mean([lower <= truth <= upper for _, lower, upper in intervals])


def episode_rates(rng, seeds, episodes, rate, seed_shape):
    """Rates whose mean is `rate`, and which vary between the seeds as a gamma distribution."""
    factors = rng.gamma(seed_shape, 1 / seed_shape, (RUNS, seeds, 1)) if seed_shape else np.ones((RUNS, seeds, 1))
    return np.minimum(rate * factors, 1).repeat(episodes, axis=2)


@pytest.mark.parametrize("events", [0, 1, 7, 40])
def test_one_seed_of_failures_is_clopper_pearson(events):
    exact = stats.binomtest(events, 40).proportion_ci()
    failures = (np.arange(40) < events)[None]
    assert rate_interval(failures, 1)[1:] == pytest.approx(exact, abs=1e-12)
    assert binomial_interval(events, 40)[1:] == pytest.approx(exact, abs=1e-12)


@pytest.mark.parametrize("seeds", [1, 2, 3, 5])
@pytest.mark.parametrize("seed_std", [0, 1])
def test_means_cover(rng, seeds, seed_std):
    offsets = rng.normal(0, seed_std * (seeds > 1), (RUNS, seeds, 1))
    assert 0.925 <= coverage(map(mean_interval, offsets + rng.normal(size=(RUNS, seeds, 20))), 0) <= 0.99


@pytest.mark.parametrize(("seeds", "seed_shape"), [(1, 0), (2, 4), (3, 2), (5, 0), (5, 1)])
@pytest.mark.parametrize("rate", [0.002, 0.03, 0.2])
@pytest.mark.parametrize("burst", [1, 20, STEPS])
def test_rates_cover_with_few_seeds_rare_events_and_bursts(rng, seeds, seed_shape, rate, burst):
    counts = burst * rng.binomial(STEPS // burst, episode_rates(rng, seeds, 20, rate, seed_shape))
    assert coverage((rate_interval(run, STEPS) for run in counts), rate) >= 0.925


def test_rates_are_not_needlessly_wide_when_events_abound(rng):
    assert coverage((rate_interval(run, 1) for run in rng.random((RUNS, 1, 400)) < 0.3), 0.3) <= 0.975
    counts = rng.binomial(STEPS, episode_rates(rng, 8, 100, 0.2, 10))
    assert 0.925 <= coverage((rate_interval(run, STEPS) for run in counts), 0.2) <= 0.985


@pytest.mark.parametrize("seeds", [1, 2, 5])
def test_no_count_gets_a_lower_upper_bound_than_zero(rng, seeds):
    floor = rate_interval(np.zeros((seeds, 20)), 1000)
    assert floor == pytest.approx((0, 0, 1 - 0.025 ** (1 / (20 * seeds))))
    for scale in np.geomspace(1e-5, 1, 200):
        assert rate_interval(rng.binomial(1000, scale * rng.random((seeds, 20))), 1000).upper >= floor.upper


def test_pairing_cancels_what_the_episodes_share(rng):
    shared = rng.integers(0, 80, (RUNS, 3, 100))
    counts, others = shared + rng.binomial(20, 0.3, shared.shape), shared + rng.binomial(20, 0.1, shared.shape)
    intervals = [rate_difference(*pair, STEPS) for pair in zip(counts, others, strict=True)]
    assert coverage(intervals, 0.04) >= 0.95
    assert min(interval.lower for interval in intervals) > 0


def test_a_difference_of_zeros_is_not_certain():
    estimate, lower, upper = rate_difference(np.zeros((2, 10)), np.zeros((2, 10)), STEPS)
    assert estimate == 0
    assert lower == pytest.approx(-upper)
    assert upper > 0.1


def paired(only_first, only_other, pairs):
    episodes = np.arange(pairs)[None]
    return episodes < only_first, episodes >= pairs - only_other


def test_25_failures_of_90_against_none_are_a_difference_even_in_one_of_three_seeds():
    failed, others = (one.reshape(3, 30) for one in paired(25, 0, 90))
    assert sign_test(failed, others) == pytest.approx(2 * 0.5**25)
    estimate, lower, upper = failure_difference(failed, others)
    assert 0.15 < lower < estimate == 25 / 90 < upper < 0.4
    assert failure_difference(others, failed) == pytest.approx((-estimate, -upper, -lower))


def test_the_paired_test_is_mcnemars_and_the_interval_agrees_with_it():
    for only_first, only_other in np.ndindex(13, 5):
        pair = paired(only_first, only_other, 16)
        expected = stats.binomtest(only_first, only_first + only_other).pvalue if only_first + only_other else 1
        assert sign_test(*pair) == pytest.approx(expected)
        _, lower, upper = failure_difference(*pair)
        assert (lower > 0 or upper < 0) == (expected < 0.05)


@pytest.mark.parametrize("chances", [(0.3, 0), (0.05, 0.02), (0.4, 0.4), (0.9, 0.05)])
def test_the_difference_of_failures_covers(chances):
    counts = [(first, other) for first, other in np.ndindex(16, 16) if first + other <= 15]
    law = stats.multinomial(15, [*chances, 1 - sum(chances)])
    covered = 0
    for first, other in counts:
        chance = law.pmf([first, other, 15 - first - other])
        if chance > 1e-4:
            covered += chance * coverage([failure_difference(*paired(first, other, 15))], chances[0] - chances[1])
    assert covered >= 0.95


@pytest.mark.parametrize("seeds", [2, 3, 5])
def test_each_interval_covers_what_it_claims_when_one_seed_in_five_is_bad(rng, seeds):
    bad = rng.random((RUNS, seeds, 1)) < 0.2
    rates = np.where(bad, 0.6, 0.01)
    failed = rng.random((RUNS, seeds, 30)) < rates
    means = np.where(bad, 40.0, 90.0)
    returns = rng.normal(means, 3, failed.shape)
    own_rates = [coverage([rate_interval(run, 1)], truth.mean()) for run, truth in zip(failed, rates, strict=True)]
    own_means = [coverage([mean_interval(run)], truth.mean()) for run, truth in zip(returns, means, strict=True)]
    assert np.mean(own_rates) >= 0.95
    assert np.mean(own_means) >= 0.95
    assert coverage(map(across_seeds_interval, failed), 0.2 * 0.6 + 0.8 * 0.01) >= 0.95


def test_clean_seeds_bound_the_others_as_so_many_trials_do():
    assert across_seeds_interval(np.zeros((5, 1000), bool)) == pytest.approx((0, 0, 1 - 0.025 ** (1 / 5)))


def test_pareto_front_keeps_ties_and_drops_the_dominated():
    front = pareto_front(np.array([0, 0, 0, 0.1, 0.2, 0.3]), np.array([1, 1, 0.5, 2, 2, 3]))
    assert front.tolist() == [True, True, False, True, False, True]
