"""The settings that fit a peak value to obstacles which change by episode."""

import numpy as np
import pytest
from rail import Rail

import shieldbench as sb
from shieldbench_plugins.policies.regulators import Constant
from shieldbench_plugins.safety.values.peak import Peak, later_peaks
from shieldbench_plugins.safety.values.sampler import StateSampler
from shieldbench_plugins.uncertainty.parameters import Exact


class Bumper(Rail):
    """Its wall gives way by a millimetre."""

    def step(self, x, u, physics):
        x_next = super().step(x, u, physics)
        x_next[:, 0] = np.minimum(x_next[:, 0], x[:, 2] + 1e-3)
        return x_next


def sampler_of(task, rng, force=0.0, **settings):
    policy = Constant(action=(force,)).build(task)
    return StateSampler(task, Exact().build(task), policy, policy, rng, sb.Log(), **settings)


def test_overrun_tells_a_hard_hit_from_a_soft_one(rng):
    sampler = sampler_of(Bumper(), rng)
    x = np.array([[0, 2, 0.33], [0, 0.5, 0.33], [0, 0.1, 0.33]])
    np.testing.assert_allclose(later_peaks(sampler, x, 20), [1e-3, 1e-3, -0.23])
    np.testing.assert_allclose(later_peaks(sampler, x, 20, overrun=4), [0.4, 0.1, -0.23])


def test_thinning_prefers_falling_margins_and_mixes_the_context(rng):
    places = np.linspace(0, 1, 2000)
    visited = np.column_stack([places, np.arange(2000) % 10 == 0, places + 2])
    kept = sampler_of(Rail(), rng).thinned(visited, 20)
    assert len(kept) == 100
    assert kept[:, 1].mean() > 0.5
    assert np.isclose(kept[:, 2], kept[:, 0] + 2).mean() == pytest.approx(0.5, abs=0.15)


def test_without_exploration_the_neighbours_follow_the_policies(rng):
    states = sampler_of(Rail(), rng, force=1.0, exploration=0).with_neighbours(np.array([[0.0, 0, 1]]))
    np.testing.assert_allclose(states[1:, 1], Rail().dt)


def test_a_relative_peak_is_the_stopping_distance_to_each_episodes_wall(rng):
    task = Rail()
    brake = Constant(action=(-1,)).build(task)
    push = Constant(action=(1,)).build(task)
    learner = Peak(states=4000, hidden=(32, 32), refits=0, anywhere=0, relative=True, thinning=5, horizon=40)
    value = learner.build(task, Exact().build(task), brake, push, rng, sb.Log())
    x = sb.Box.between([0, 0.2, 0.5], [0.5, 0.8, 1]).sample(rng, 200)
    errors = value(x) - (x[:, 0] + x[:, 1] ** 2 / 2 - x[:, 2])
    assert np.abs(errors).mean() < 0.03
