from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from shieldbench import Log
from shieldbench.store.codec import decode, encode
from shieldbench_plugins.evaluation.certifiers.constants import Lipschitz
from shieldbench_plugins.evaluation.certifiers.finite_sample import FiniteSample
from shieldbench_plugins.evaluation.certifiers.infinite_horizon import InfiniteHorizon
from shieldbench_plugins.evaluation.certifiers.one_step import OneStep
from shieldbench_plugins.evaluation.certifiers.proof import prove_next_value
from shieldbench_plugins.evaluation.certifiers.theorems import BackupConditions, RobustConditions
from shieldbench_plugins.evaluation.certifiers.witness import WitnessSearch
from shieldbench_plugins.filters.adaptive import Adaptive
from shieldbench_plugins.filters.adaptive_robust import AdaptiveRobust
from shieldbench_plugins.filters.value import RiskSensitive, Robust
from shieldbench_plugins.numerics.network import Network, Scaler
from shieldbench_plugins.safety.values.cost_to_go import FittedCost
from shieldbench_plugins.safety.values.evaluation import Regressor
from shieldbench_plugins.studies.vehicle.controllers import VehicleNominal, VehicleValue
from shieldbench_plugins.studies.vehicle.task import Vehicle
from shieldbench_plugins.uncertainty.additive import Bounded
from shieldbench_plugins.uncertainty.hostile import HeavyTails
from shieldbench_plugins.uncertainty.offset import Offset
from shieldbench_plugins.uncertainty.parameters import Exact

RIM = np.column_stack([np.cos(np.linspace(0, 7, 5000)), np.sin(np.linspace(0, 7, 5000))])


def one_step(p, belief, rng, policy=None, **settings):
    return OneStep(**settings).build(p.task, belief, p.value, p.nominal, policy, rng, Log())


def forever(p, plugin, belief, rng):
    filter = plugin.build(p.task, belief, p.value, rng)
    return InfiniteHorizon(states=50).build(p.task, belief, p.nominal, filter, rng, Log())


def test_the_grid_bounds_the_worst_next_value_closely(plateau):
    p = plateau
    worst = p.value(p.exact.step(RIM, p.value.backup(RIM))).max()
    assert worst < prove_next_value(p.task, p.exact, p.value, p.value.backup).highest < worst + 0.02


def test_a_proved_delta_lies_above_the_true_chance(plateau, rng):
    p = plateau
    certificate = one_step(p, p.noisy(0.1), rng)
    centre = np.linalg.norm(p.exact.step(RIM, p.value.backup(RIM)), axis=1).max()
    assert certificate.basis == "proved"
    assert stats.rice(centre / 0.1, scale=0.1).sf(1) < certificate.delta < 0.1
    assert certificate.terms["delta_100_steps"] == pytest.approx(1 - (1 - certificate.delta) ** 100)
    assert one_step(p, p.noisy(0.1), rng, beta=1.0).delta > certificate.delta


def test_a_sampled_delta_is_an_estimate_that_its_sample_supports(plateau, rng):
    p = plateau
    certificate = one_step(p, HeavyTails(std=1e-3).build(p.task, p.exact), rng, states=50, models=100)
    assert certificate.basis == "estimate"
    assert certificate.delta == pytest.approx(0.0295, abs=1e-4)


def test_an_unsafe_policy_is_vacuous_although_a_filter_would_not_break_down(plateau, rng):
    certificate = one_step(plateau, plateau.noisy(), rng, plateau.nominal, states=50, models=50)
    assert (certificate.delta, certificate.terms["breakdown_beta"]) == (1, np.inf)
    assert "is not below xi-bar" in certificate.vacuous


def test_no_k_step_bound_when_the_draw_lasts_an_episode(plateau, rng):
    certificate = one_step(plateau, Offset(std=0.03).build(plateau.task, plateau.exact), rng)
    assert "delta_100_steps" not in certificate.terms
    assert "eq. 5 does not apply" in certificate.statement


@pytest.mark.parametrize("robust", [False, True])
def test_a_witness_survives_storage_and_replays(plateau, rng, robust):
    p = plateau
    belief = p.bounded(0.05, 0.1) if robust else p.noisy(0.2)
    search = WitnessSearch(states=100, robust=robust)
    witness = decode(encode(search.build(p.task, belief, p.value, p.nominal, p.nominal, rng, Log())))
    centre, std = np.linalg.norm(p.exact.step(witness.state[None], witness.action[None])), 0.1 if robust else 0.2
    edge = witness.terms["tightening"]
    assert edge == (0.05 if robust else 0)
    assert p.value(witness.state[None]) <= 0
    assert 0.8 < witness.delta < (witness.replay(belief, p.value) > edge).mean() < witness.delta + 0.01
    assert witness.terms["eq_22_on_sample"] < witness.delta
    assert witness.delta == pytest.approx(stats.rice(centre / std, scale=std).sf(1 + edge), abs=0.02)


def test_a_safe_policy_has_no_witness(plateau, rng):
    p = plateau
    witness = WitnessSearch(states=50).build(p.task, p.noisy(), p.value, p.nominal, p.value.backup, rng, Log())
    assert witness.delta == 0
    assert "no witness" in witness.vacuous


def test_proposition_3_is_proved_for_the_robust_filters(plateau, rng):
    fixed = forever(plateau, Robust(integration="bound", beta=900, margin=0.05), plateau.bounded(), rng)
    assert (fixed.basis, fixed.vacuous) == ("proved", None)
    assert fixed.terms["delta_xi"] == pytest.approx(0.05)
    assert fixed.terms["delta_one_step"] < fixed.delta < 0.05
    adaptive = forever(plateau, AdaptiveRobust(integration="bound", delta=0.01, forever=True), plateau.bounded(), rng)
    assert adaptive.basis == "proved"
    assert adaptive.delta == pytest.approx(0.01, rel=0.01)


@pytest.mark.parametrize(
    ("plugin", "bound", "reason"),
    [
        (Robust(integration="bound", beta=900, margin=0.05, tightening=0), 0.15, "uses up"),
        (Robust(integration="bound", beta=100, margin=0.05), 0.15, "covering number"),
        (Robust(integration="bound", beta=900, margin=0.05), 0.5, "infeasible"),
        (Robust(beta=900, margin=0.05), 0.15, "100 samples cannot show"),
        (RiskSensitive(margin=0.05), 0.15, "not a robust one"),
    ],
)
def test_a_vacuous_proposition_3_names_its_cause(plateau, rng, plugin, bound, reason):
    certificate = forever(plateau, plugin, plateau.bounded(bound), rng)
    assert certificate.delta == 1
    assert reason in certificate.vacuous


def test_finite_samples_bound_a_filter_or_say_how_many_are_needed(plateau, rng):
    p, belief = plateau, plateau.noisy()
    filter = Adaptive(integration="bound", delta=0.01).build(p.task, belief, p.value, rng)
    certificate = FiniteSample(states=20, delta=0.02).build(p.task, belief, p.nominal, filter, rng, Log())
    assert certificate.vacuous is None
    assert 1 - (0.05 / 20) ** 0.001 - 1e-12 <= certificate.delta < 0.02
    with pytest.raises(ValueError, match="59,912 are needed"):
        FiniteSample(states=20, delta=1e-4)


def test_sampled_slopes_approach_the_proved_constants(plateau, rng):
    p = plateau
    terms = Lipschitz().build(p.task, p.exact, p.value, p.nominal, rng, Log()).terms
    for name in ("value", "dynamics"):
        assert 0.99 < terms[f"{name}_estimate"] / terms[f"{name}_bound"] < 1 + 1e-6


def test_the_theorems_on_the_vehicle(rng):
    task = Vehicle()
    exact, value, nominal = Exact().build(task), VehicleValue().build(task), VehicleNominal().build(task)

    def check(certifier, belief=exact):
        return certifier.build(task, belief, value, nominal, rng, Log())

    estimated, given = check(BackupConditions()), check(BackupConditions(theta1=100, theta2=0))
    assert (estimated.basis, estimated.vacuous, given.basis, given.vacuous) == ("estimate", None, "estimate", None)
    assert estimated.terms["theta1"] == pytest.approx(value(np.zeros((1, 2)))[0] / 2, rel=0.1)
    assert "breaks eq. 29" in check(BackupConditions(theta1=10, theta2=0)).vacuous
    assert check(RobustConditions(states=200), Bounded(bound=1e-6).build(task, exact)).vacuous is None
    assert "disturbance" in check(RobustConditions(states=200), Bounded(bound=0.01).build(task, exact)).vacuous
    assert "spread" in check(RobustConditions(states=200), Offset(std=1e-3).build(task, exact)).vacuous


@pytest.mark.parametrize("certifier", [BackupConditions, RobustConditions])
@pytest.mark.parametrize(("share", "broken"), [(0.977, True), (0.999, True), (1.001, False)])
def test_given_thetas_are_searched_for_a_counterexample_and_never_proved(certifier, share, broken, rng):
    """On the vehicle V / c is largest at the obstacle's centre, where c = 2."""
    task = Vehicle()
    belief = Bounded(bound=1e-9).build(task, Exact().build(task))
    value = VehicleValue().build(task)
    needed = value(np.zeros((1, 2)))[0] / 2
    settings = certifier(theta1=share * needed, theta2=0, states=500)
    certificate = settings.build(task, belief, value, VehicleNominal().build(task), rng, Log())
    assert needed == pytest.approx(94.15, abs=0.01)
    assert certificate.basis == "estimate"
    assert ("breaks eq. 29" in (certificate.vacuous or "")) == broken


@pytest.mark.parametrize("too_low", ["value_lipschitz", "loop_lipschitz"])
def test_a_given_slope_that_samples_contradict_is_vacuous(too_low, rng):
    task = Vehicle()
    belief = Bounded(bound=1e-9).build(task, Exact().build(task))
    given = {"theta1": 95, "theta2": 0, "spread": 0, "value_lipschitz": 1e4, "loop_lipschitz": 1e3, too_low: 0.5}
    certifier = RobustConditions(states=200, **given)
    certificate = certifier.build(task, belief, VehicleValue().build(task), VehicleNominal().build(task), rng, Log())
    assert certificate.basis == "estimate"
    assert too_low in certificate.vacuous


def test_a_wrongly_declared_slope_proves_nothing(plateau, rng):
    p = plateau
    p.value = replace(p.value, lipschitz=0.5)
    constants = Lipschitz().build(p.task, p.exact, p.value, p.nominal, rng, Log())
    assert "value_bound" in constants.vacuous
    certificates = [
        constants,
        one_step(p, p.noisy(), rng, states=20, models=20),
        forever(p, Robust(integration="bound", beta=900, margin=0.2), p.bounded(), rng),
        WitnessSearch(states=20, robust=True).build(p.task, p.bounded(), p.value, p.nominal, p.nominal, rng, Log()),
    ]
    assert {certificate.basis for certificate in certificates} == {"estimate"}


def test_a_fitted_value_gets_its_networks_bound(plateau, rng):
    p, x = plateau, plateau.task.states.sample(rng, 500)
    regressor = Regressor(p.task, Scaler.fit(x), Network.random(rng, (2, 8, 1)), Scaler.fit(50 * x[:, 0]))
    value = FittedCost(regressor, discount=0.9, backup=p.value.backup, threshold=float(np.median(regressor(x))))
    certificate = Lipschitz().build(p.task, p.exact, value, p.nominal, rng, Log())
    assert certificate.basis == "proved"
    assert 1 <= certificate.terms["value_bound"] / certificate.terms["value_estimate"] < 10
