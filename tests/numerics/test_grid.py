import numpy as np
import pytest
from scipy.interpolate import RegularGridInterpolator

from shieldbench import Box
from shieldbench_plugins.numerics.grid import Grid


@pytest.mark.parametrize("shape", [(5,), (4, 7), (3, 5, 4), (4, 3, 5, 6)])
def test_interpolation_agrees_with_scipy_up_to_the_edges(shape, rng):
    box = Box.between(-rng.uniform(1, 2, len(shape)), rng.uniform(1, 3, len(shape)))
    grid, table = Grid(box, shape), rng.standard_normal(shape)
    x = np.vstack([box.sample(rng, 200), box.low, box.high])
    expected = RegularGridInterpolator([axis.ravel() for axis in grid.mesh], table)(x)
    np.testing.assert_allclose(grid.interpolate(table.ravel(), x), expected, atol=1e-12)


def test_a_periodic_axis_wraps_and_the_others_clip():
    grid = Grid(Box.between([0, 0], [1, 2 * np.pi]), (3, 9), periodic=(1,))
    inside, outside = grid.nearest(np.array([[0.5, -0.5], [0.5, 4 * np.pi + 1], [2, 1], [np.nan, 1]]))
    np.testing.assert_allclose(inside[:3], [[0.5, 2 * np.pi - 0.5], [0.5, 1], [1, 1]])
    assert outside.tolist() == [False, False, True, True]


def test_signed_distance_to_a_circle():
    grid = Grid(Box.within([1, 1]), (61, 61))
    radius = np.linalg.norm(grid.nodes, axis=1)
    np.testing.assert_allclose(grid.signed_distance(9 * (0.36 - radius**2)), 0.6 - radius, atol=0.02)


def test_signed_distance_crosses_a_seam():
    grid = Grid(Box.within([1]), (41,), periodic=(0,))
    distance = grid.signed_distance(np.abs(grid.nodes[:, 0] - 0.7) - 0.125)
    assert distance[0] == pytest.approx(0.175)
