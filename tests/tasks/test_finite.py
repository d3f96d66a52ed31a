import numpy as np
import pytest
from scipy.stats import norm

from shieldbench_plugins.tasks.classic.gridworld import Gridworld
from shieldbench_plugins.uncertainty.additive import Noise
from shieldbench_plugins.uncertainty.parameters import Exact


def test_the_nearest_state_is_a_cell_of_the_map():
    x = np.array([[0.4, 0.6], [-3.0, 9.0], [5.7, 1.2]])
    assert Gridworld().nearest_state(x).tolist() == [[0, 1], [0, 3], [6, 1]]


def test_noise_moves_to_a_neighbour_as_often_as_it_exceeds_half_a_cell(rng):
    task = Gridworld()
    model = Noise(std=(0.5, 0)).build(task, Exact().build(task))
    n = 10_000
    x_next = model.step(np.tile([2.0, 3], (n, 1)), np.tile([1.0, 0], (n, 1)), None, model.noise(rng, n))
    assert set(x_next[:, 0]) <= set(range(7))
    assert (x_next[:, 0] != 3).mean() == pytest.approx(2 * norm.sf(1), abs=0.015)
