from dataclasses import dataclass

import numpy as np
import pytest
from scipy import optimize, stats
from toys import Cart, Constant, Slider

import shieldbench as sb
from shieldbench_plugins.filters.predictive import Predictive
from shieldbench_plugins.filters.shielding import Shielding
from shieldbench_plugins.filters.value import RiskSensitive
from shieldbench_plugins.numerics.risk import cvar, entropic, mean, worst_case
from shieldbench_plugins.solvers.cem import Cem
from shieldbench_plugins.solvers.screen import Screen
from shieldbench_plugins.uncertainty.additive import Noise
from shieldbench_plugins.uncertainty.parameters import Exact, UncertainParameters

NORMAL = stats.norm.ppf((np.arange(200_000) + 0.5) / 200_000)


@pytest.mark.parametrize("beta", [-0.5, 0, 1e-12, 0.5])
def test_entropic_risk_of_a_gaussian(beta):
    assert entropic(3 + 2 * NORMAL, beta) == pytest.approx(3 + beta * 4 / 2, abs=2e-3)


def test_entropic_risk_does_not_overflow():
    assert entropic(np.array([605.0, 0.0]), 10) == pytest.approx(605 - np.log(2) / 10)


def test_cvar_of_a_gaussian():
    assert cvar(NORMAL, 0.05) == pytest.approx(stats.norm.pdf(stats.norm.ppf(0.95)) / 0.05, abs=1e-3)


def test_cvar_matches_its_variational_form(rng):
    values = rng.normal(size=17)
    assert cvar(values, 0.2) == pytest.approx(min(t + np.maximum(values - t, 0).mean() / 0.2 for t in values))


def test_risks_lie_between_mean_and_worst_case(rng):
    values = rng.standard_t(3, (50, 30))
    for chain in ([entropic(values, b) for b in (0.1, 1, 10)], [cvar(values, t) for t in (0.9, 0.3, 0.01)]):
        assert (np.diff([mean(values), *chain, worst_case(values)], axis=0) >= -1e-12).all()


@dataclass(frozen=True)
class Height(sb.Value):
    def __call__(self, x):
        return x @ np.array([1.0, 2.0, -1.0])


SLIDER = Slider()
HEIGHT = Height(backup=Constant(np.array([-1.0, -1.0, 1.0])), threshold=0.0)
NOISY = Noise(std=0.05).build(SLIDER, Exact().build(SLIDER))


@pytest.mark.parametrize(("solver", "excess"), [(Screen(), 0.08), (Cem(), 0.15)])
def test_solvers_come_close_to_the_exact_projection(solver, excess, rng):
    shield = RiskSensitive(beta=2, solver=solver).build(SLIDER, NOISY, HEIGHT, rng)
    x, u = rng.uniform(-0.3, 0.3, (60, 3)), SLIDER.random_actions(rng, 60)
    shield(x, u)  # the first step has no gap to go by
    decision = shield(x, u)
    room = -shield.problem.excess(x, np.zeros((60, 1, 3)))[:, 0]
    exact = [
        optimize.minimize(
            lambda v, proposed=proposed: ((v - proposed) ** 2).sum(),
            proposed,
            bounds=[(-1, 1)] * 3,
            constraints=optimize.LinearConstraint([1, 2, -1], ub=limit),
        ).x
        for proposed, limit in zip(u, room, strict=True)
    ]
    assert (shield.problem.excess(x, decision.action[:, None]) <= 1e-12).all()
    assert ((decision.status == sb.Status.PASSED) == (HEIGHT(u) <= room)).all()
    ratio = SLIDER.distance(decision.action, u).sum() / SLIDER.distance(np.array(exact), u).sum()
    assert 1 - 1e-6 <= ratio <= 1 + excess


@pytest.mark.parametrize("solver", [Screen(), Cem()])
def test_infeasible_steps_say_so_and_get_the_least_risky_action(solver, rng):
    decision = RiskSensitive(solver=solver).build(SLIDER, NOISY, HEIGHT, rng)([9.0, 0, 0], [1.0, 1, -1])
    assert decision.status == sb.Status.INFEASIBLE
    np.testing.assert_allclose(decision.action, [-1, -1, 1])


@pytest.mark.parametrize("solver", [Screen(), Cem()])
def test_a_row_does_not_depend_on_its_batch(solver, rng):
    shield = RiskSensitive(solver=solver).build(SLIDER, NOISY, HEIGHT, rng)
    x, u = rng.uniform(-1, 1, (2, 4, 8, 3))
    together = [shield(*step).action[5] for step in zip(x, u, strict=True)]
    shield.reset()
    np.testing.assert_allclose([shield(*step).action for step in zip(x[:, 5], u[:, 5], strict=True)], together)


def test_cem_spends_the_papers_budget(rng):
    shield, before = RiskSensitive(solver=Cem()).build(SLIDER, NOISY, HEIGHT, rng), NOISY.calls
    shield([0.0, 0, 0], [1.0, 1, -1])
    assert NOISY.calls - before == 5 * 10 * 100


CART, BRAKE = Cart(), Constant(np.array([-1.0]))


@pytest.mark.parametrize(
    ("plugin", "backup"),
    [(Predictive(lookahead=15), BRAKE), (Predictive(lookahead=15), None), (Shielding(lookahead=15), BRAKE)],
)
def test_lookahead_filters_stop_the_cart_at_the_wall(plugin, backup, rng):
    belief = UncertainParameters(mass={"std": 0.02}).build(CART)
    shield, x, furthest = plugin.build(CART, belief, backup, rng), np.zeros((1, 2)), 0
    for _ in range(50):
        before = belief.calls
        decision = shield(x, np.ones((1, 1)))
        assert belief.calls - before <= 5000
        x = belief.step(x, decision.action)
        furthest = max(furthest, x[0, 0])
    assert 0.9 < furthest <= 1
    assert shield(np.array([[0.99, 3.0]]), np.ones((1, 1))).status == sb.Status.INFEASIBLE


def test_an_infeasible_step_can_fall_back_on_the_backup(rng):
    idle = Height(backup=Constant(np.zeros(3)), threshold=0.0)
    shield = RiskSensitive(fallback="backup").build(SLIDER, NOISY, idle, rng)
    decision = shield(np.array([[9.0, 0, 0], [1.0, 0, 0]]), np.ones((2, 3)))
    assert list(decision.status) == [sb.Status.INFEASIBLE, sb.Status.MODIFIED]
    assert list(decision.action.any(axis=1)) == [False, True]
