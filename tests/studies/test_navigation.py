import numpy as np
import pytest

from shieldbench_plugins.studies.navigation.controllers import NavigationBackup, NavigationBarrier, NavigationNominal
from shieldbench_plugins.studies.navigation.task import Navigation
from shieldbench_plugins.uncertainty.parameters import Exact


def drive(task, act, x, steps):
    states = [x]
    for _ in range(steps):
        states.append(task.step(states[-1], act(states[-1]), task.physics))
    return np.array(states)


def test_the_barrier_is_the_margin_left_after_full_braking():
    task = Navigation(hazards=[(0, 0, 0.5)], mass=1.5, drag=0.7, dt=0.001)
    x = np.array([[-2.0, 0, 1.8, 0], [0, 1.0, 0, -1.5], [1.0, 0, 1, 0]])
    away = 2 * np.sign(x[:, :2])
    closest = np.min([task.margin(state) for state in drive(task, lambda _: away, x, 1200)], axis=0)
    np.testing.assert_allclose(NavigationBarrier().build(task, Exact().build(task))(x), closest, atol=1e-5)


def test_the_nominal_policy_arrives_through_hazards_and_the_backup_stops(rng):
    task = Navigation()
    states = drive(task, NavigationNominal().build(task), task.start(rng, 50), 150)
    np.testing.assert_allclose(states[-1], np.tile(task.goal, (50, 1)), atol=0.01)
    assert (np.min([task.margin(state) for state in states], axis=0) < 0).mean() > 0.8
    halted = drive(task, NavigationBackup().build(task), states[40], 150)[-1]
    assert np.abs(halted[:, 2:]).max() < 0.05 and task.margin(halted).min() > 0.15


@pytest.mark.parametrize(("hazard", "message"), [((-2.4, 1.9, 0.2), "starts"), ((2.4, 0, 0.2), "target")])
def test_a_hazard_may_not_cover_start_or_target(hazard, message):
    with pytest.raises(ValueError, match=message):
        Navigation(hazards=[hazard])
