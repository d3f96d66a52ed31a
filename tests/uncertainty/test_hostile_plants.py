import numpy as np
import pytest
from scipy import stats

from shieldbench import Unsupported
from shieldbench_plugins.studies.plateau.controllers import PlateauValue
from shieldbench_plugins.studies.plateau.task import Plateau
from shieldbench_plugins.uncertainty.hostile import Adversary, HeavyTails
from shieldbench_plugins.uncertainty.offset import Offset
from shieldbench_plugins.uncertainty.parameters import Exact

TASK = Plateau()
EXACT = Exact().build(TASK)


def pushes(model, rng, n=200):
    """The undisturbed next states, and what the model adds to them."""
    x = TASK.states.sample(rng, n)
    u = TASK.random_actions(rng, n)
    return EXACT.step(x, u), model.step(x, u, model.draw(rng, n), model.noise(rng, n)) - EXACT.step(x, u)


def test_heavy_tails_are_students_with_the_given_deviation(rng):
    _, noise = pushes(HeavyTails(std=0.2, freedom=4).build(TASK, EXACT), rng, 20_000)
    assert stats.kstest(noise.ravel(), stats.t(4, scale=0.2 / stats.t(4).std()).cdf).pvalue > 0.01


@pytest.mark.parametrize("value", [PlateauValue().build(TASK), None])
def test_the_adversary_pushes_straight_outwards_with_its_whole_bound(rng, value):
    centres, push = pushes(Adversary(bound=0.1).build(TASK, EXACT, value), rng)
    assert (np.linalg.norm(push, axis=1) <= 0.1 + 1e-12).all()
    assert np.linalg.norm(centres + push, axis=1) == pytest.approx(np.linalg.norm(centres, axis=1) + 0.1, abs=1e-4)


def test_the_adversary_keeps_to_its_axes(rng):
    centres, push = pushes(Adversary(bound=0.1, axes=(1,)).build(TASK, EXACT), rng)
    assert push == pytest.approx(np.sign(centres) * [0, 0.1])


def test_an_offset_has_its_mean_and_spread_and_no_noise(rng):
    model = Offset(mean=(0.1, 0), std=(0, 0.2)).build(TASK, EXACT)
    _, offsets = pushes(model, rng, 20_000)
    assert [*offsets.mean(axis=0), *offsets.std(axis=0)] == pytest.approx([0.1, 0, 0, 0.2], abs=0.005)
    assert (model.noise(rng, 1).size, model.gaussian_scale(), model.mean_physics) == (0, 0.2, None)
    with pytest.raises(Unsupported, match="3 entries"):
        Offset(mean=(1, 2, 3)).check(TASK)
