import math

import numpy as np
import pytest
from scipy import optimize, special, stats

from shieldbench_plugins.certificates import bounds
from shieldbench_plugins.certificates.conditions import Growth, Robustness
from shieldbench_plugins.certificates.sampling import exits_allowed, sample_bound, samples_needed
from shieldbench_plugins.evaluation.certifiers.lipschitz import network_bound
from shieldbench_plugins.numerics.network import Network
from shieldbench_plugins.numerics.risk import entropic, evar, gaussian_distance
from shieldbench_plugins.numerics.slopes import steepest


def gaussian_risk(beta, mean=1.0, std=0.5):
    return mean + beta * std**2 / 2


def test_quadrature_gives_the_gaussian_risks(plateau):
    rule = plateau.noisy((0.5, 0)).quadrature(24)
    values = rule.step(np.zeros((1, 2)), np.array([[1.0, 0]]))[..., 0]
    assert len(rule) == 24
    for beta in (-4, 0, 0.01, 8):
        assert entropic(values, beta, rule.weights) == pytest.approx(gaussian_risk(beta))
    for delta in (0.5, 1e-2, 1e-6):
        assert evar(values, delta, rule.weights) == pytest.approx(1 + 0.5 * math.sqrt(-2 * math.log(delta)))


@pytest.mark.parametrize("shape", ["normal", "exponential", "uniform", "standard_cauchy"])
@pytest.mark.parametrize("delta", [0.5, 0.05, 0.011, 0.001])
def test_evar_agrees_with_scipy_and_bounds_the_tail(rng, shape, delta):
    values = 605 + getattr(rng, shape)(size=(5, 100))
    for row, found in zip(values, evar(values, delta), strict=True):
        best = optimize.minimize_scalar(
            lambda log, row=row: (special.logsumexp(math.exp(log) * row) - math.log(100 * delta)) / math.exp(log),
            bounds=(-12, 14),
        )
        assert found == pytest.approx(min(best.fun, row.max()), abs=1e-4 * row.std())
        assert (row > found).mean() <= delta


def test_the_papers_vehicle_settings_give_a_delta_near_one_half():
    assert bounds.one_step_delta(10, 48.8, 48.8735) == pytest.approx(0.4795, abs=1e-4)
    assert bounds.one_step_delta(10, 48.8, 48.8735, tightening=0.1) == 1


def test_best_aversion_and_breakdown_of_a_gaussian():
    beta, xi = bounds.best_aversion(gaussian_risk, 3.0)
    assert (beta, xi) == pytest.approx((8, 2), rel=1e-4)
    assert bounds.one_step_delta(beta, xi, 3.0) == pytest.approx(math.exp(-8))
    assert bounds.breakdown(gaussian_risk, 3.0) == pytest.approx(16)
    assert bounds.breakdown(gaussian_risk, 0.5) == 0
    assert bounds.breakdown(lambda beta: 1.0, 3.0) == math.inf


def test_the_necessary_bound_of_a_gaussian_lies_under_the_truth():
    beta, xi = bounds.best_aversion(gaussian_risk, 0.0, sign=-1)
    assert bounds.necessary_delta(beta, xi, 0.0) == pytest.approx(1 - math.exp(-2))
    assert bounds.necessary_delta(beta, xi, 0.0, tightening=0.25) == pytest.approx(1 - math.exp(-1), rel=1e-4)
    assert bounds.necessary_delta(beta, xi, 0.0) < stats.norm.sf(0, 1, 0.5)


def test_horizon_delta():
    assert bounds.horizon_delta(0.1, 3) == pytest.approx(0.271)
    assert bounds.horizon_delta(1e-20, 100) == pytest.approx(1e-18, rel=1e-9, abs=0)


def test_covering_rounds_up_and_does_not_overflow():
    assert np.exp(bounds.log_covering([1, 1], 0.1)) == pytest.approx(64)
    assert bounds.log_covering([1, 1], 100) == 0
    assert bounds.log_covering([1] * 100, 5e-9) == pytest.approx(100 * math.log(1e9))


def test_eta_matches_the_closed_form_of_a_fine_covering():
    union = bounds.infinite_horizon_delta(beta=100, gap=1, lipschitz=1000, widths=[2, 2, 2])
    assert union.eta == pytest.approx(3 / 100, rel=0.02)
    assert union.delta == pytest.approx((math.sqrt(3) / 3e-5) ** 3 * math.exp(-97), rel=0.01, abs=0)


def test_samples_needed():
    assert samples_needed(1e-4) == 29_956
    assert sample_bound(0, 100) == pytest.approx(0.0295, abs=1e-4)
    assert exits_allowed(1e-4, 29_956) == 0
    with pytest.raises(ValueError, match="29,956 are needed"):
        exits_allowed(1e-4, 29_955)
    allowed = exits_allowed(0.05, 1000, attempts=3)
    assert sample_bound(allowed, 1000, attempts=3) <= 0.05 < sample_bound(allowed + 1, 1000, attempts=3)


@pytest.mark.parametrize("size", [1, 2, 18])
def test_gaussian_distance_is_the_mean_of_a_chi(size):
    assert gaussian_distance(0.3, size) == pytest.approx(stats.chi(size, scale=0.3).mean())


def test_growth_constants():
    growth = Growth(discount=0.9, theta1=5, theta2=1, theta3=2, theta4=1)
    assert (growth.cost_gap(1.0), growth.kappa) == pytest.approx((0.5, 2 / 9))
    assert growth.flaw(1.0) is None
    assert "theta2" in growth.flaw(0.4)
    assert "theta1" in Growth(0.9, 11, 0).flaw(1.0)
    costs = np.linspace(0, 10, 50)
    fitted = Growth.fit(costs, 4 * costs + 0.5, 0.9)
    assert (fitted.theta1, fitted.theta2) == pytest.approx((4, 0.5), rel=0.01)


def test_theorem_3_turns_at_its_boundary():
    def constants(spread):
        return Robustness(1, value_lipschitz=2, loop_lipschitz=1, spread=spread, disturbance=0.1, highest_value=3)

    edge = 0.8 / (4 * math.exp(1.5))
    assert constants(0.99 * edge).holds(0.5)
    assert not constants(1.01 * edge).holds(0.5)
    beta = constants(edge).least_beta([10, 10])
    assert bounds.infinite_horizon_delta(0.999 * beta, 1, 2, [10, 10]).delta == 1
    assert bounds.infinite_horizon_delta(1.001 * beta, 1, 2, [10, 10]).delta < 1


def test_network_bound_is_exact_for_one_layer_and_above_the_slopes_of_more(rng):
    points, scale = rng.normal(size=(300, 3)), np.array([0.5, 1, 4])
    for sizes in ((3, 2), (3, 16, 16, 2)):
        network = Network.random(rng, sizes)
        slope, bound = steepest(lambda x, net=network: net(x / scale)[0], points), network_bound(network, scale)
        assert slope == pytest.approx(bound, rel=1e-3) if len(sizes) == 2 else slope < bound
