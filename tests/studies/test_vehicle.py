"""The vehicle against the values that follow from section V-A."""

from functools import partial

import numpy as np
import pytest
from scipy.optimize import brentq

from shieldbench import Sample, Status
from shieldbench_plugins.filters.value import RiskSensitive, Robust
from shieldbench_plugins.numerics.risk import entropic
from shieldbench_plugins.solvers.base import RiskProblem
from shieldbench_plugins.studies.vehicle.controllers import VehicleBackup, VehicleNominal, VehicleValue
from shieldbench_plugins.studies.vehicle.task import Vehicle
from shieldbench_plugins.uncertainty.additive import Bounded
from shieldbench_plugins.uncertainty.parameters import Exact, UncertainParameters

TASK = Vehicle()
VALUE = VehicleValue().build(TASK)
NOMINAL = VehicleNominal().build(TASK)
EXACT = Exact().build(TASK)
DRIFTING = UncertainParameters(drift={"low": -0.5, "high": 0.5}).build(TASK)


def at(radius, degrees=0):
    return radius * np.array([[np.cos(np.radians(degrees)), np.sin(np.radians(degrees))]])


def test_threshold():
    assert VALUE.threshold == pytest.approx(48.8735, abs=1e-4)


@pytest.mark.parametrize(("level", "radius"), [(48.8, 1.0008), (15, 1.4524)])
def test_level_sets(level, radius):
    assert brentq(lambda r: VALUE(at(r))[0] - level, 0.5, 2) == pytest.approx(radius, abs=1e-4)


@pytest.mark.parametrize(("degrees", "radius"), [(0, 0.998), (30, 1.148), (45, 1.285), (60, 1.399), (90, 1.499)])
def test_risk_boundary(degrees, radius):
    shifts = 1.01 * ((np.arange(20_000) + 0.5) / 20_000 - 0.5)
    sample = Sample(DRIFTING, shifts[:, None], None)
    problem = RiskProblem(TASK, DRIFTING, VALUE, sample, partial(entropic, beta=10), 48.8)
    found = brentq(lambda r: problem.excess(at(r, degrees), np.zeros((1, 1, 2)))[0, 0], 0.9, 2)
    assert found == pytest.approx(radius, abs=1e-3)


def test_eq_13_is_weak_at_the_papers_settings():
    assert np.exp(10 * (48.8 - VALUE.threshold)) == pytest.approx(0.48, abs=0.005)


def test_value_is_the_backups_discounted_cost(rng):
    start = x = TASK.states.sample(rng, 200)
    backup = VehicleBackup().build(TASK)
    total = 0
    for step in range(210):
        total += 0.999**step * TASK.cost(x)
        x = EXACT.step(x, backup(x))
    np.testing.assert_allclose(VALUE(start), total, atol=1e-9)


def test_drift_is_vertical_and_grows_with_speed():
    moved = DRIFTING.step(np.zeros((1, 2)), np.array([[0.01, np.pi / 2]]), np.array([[0.5]]))
    np.testing.assert_allclose(moved, [[0.01, 0.505]])


@pytest.mark.parametrize(
    ("plugin", "belief", "closest"),
    [
        (RiskSensitive(threshold=48.8), EXACT, 1.0008),
        (Robust(threshold=48.8, tightening=33.8), EXACT, 1.4524),
        (RiskSensitive(threshold=48.8, beta=10), DRIFTING, None),
    ],
)
def test_filters_arrive(plugin, belief, closest, rng):
    shield = plugin.build(TASK, belief, VALUE, rng)
    path = [np.array([[2.5, 1.3], [2.5, 1.8]])]
    for _ in range(1000):
        path.append(EXACT.step(path[-1], shield(path[-1], NOMINAL(path[-1])).action))
    path = np.array(path)
    np.testing.assert_allclose(path[-1], [TASK.goal] * 2, atol=1e-6)
    if closest:
        assert np.linalg.norm(path, axis=-1).min() == pytest.approx(closest, abs=2e-4)
    else:
        assert path[np.abs(path[..., 0]) < 0.02][:, 1].min() > 1.45


def test_robust_tightens_by_lipschitz_constant_times_bound(rng):
    belief = Bounded(bound=0.02).build(TASK, EXACT)
    shield = Robust(margin=0).build(TASK, belief, VALUE, rng)
    assert shield.problem.limit == pytest.approx(VALUE.threshold - 0.02 * (1 - 0.999**201) / 0.001)
    assert shield(at(3)[0], [0.01, 0]).status == Status.PASSED
