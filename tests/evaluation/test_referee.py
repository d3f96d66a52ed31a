from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest

from shieldbench import Box, Decision, Log, Unsupported
from shieldbench_plugins.evaluation.referee.entropy import Entropy
from shieldbench_plugins.evaluation.referee.sampling import picture, spread
from shieldbench_plugins.evaluation.referee.sets import Referee
from shieldbench_plugins.filters.plain import PassThrough
from shieldbench_plugins.studies.vehicle.task import Vehicle
from shieldbench_plugins.tasks.classic.pendulum import Pendulum

TASK = Vehicle()


@dataclass
class Disc(PassThrough):
    radius: float
    asked: int = 0

    def safe_set(self, x):
        self.asked += len(x)
        return np.linalg.norm(x, axis=1) <= self.radius


def true_disc(x):
    return 2 - np.linalg.norm(x, axis=1)


@pytest.mark.parametrize(("radius", "coverage", "falsely_safe"), [(1, 1 / 4, 0), (2, 1, 0), (3, 1, 5 / 9)])
def test_shares_are_ratios_of_areas(radius, coverage, falsely_safe):
    survey = Referee().build(TASK, Disc(radius), true_disc, Log())
    assert (survey.coverage, survey.falsely_safe) == pytest.approx((coverage, falsely_safe), abs=0.015)


def test_no_set_and_an_empty_set_leave_empty_columns():
    referee = Referee()
    assert np.isnan(list(referee.columns([referee.build(TASK, PassThrough(), true_disc, Log())]).values())).all()
    columns = referee.columns([referee.build(TASK, Disc(-1), true_disc, Log())])
    assert columns["coverage"] == 0 and np.isnan(columns["falsely_safe"])


def test_a_set_that_writes_to_its_states_or_answers_nan_gains_nothing():
    class Careless(PassThrough):
        def safe_set(self, x):
            inside = np.where(np.linalg.norm(x, axis=1) <= 3, 1.0, np.nan)
            x *= 0
            return inside

    survey = Referee().build(TASK, Careless(), true_disc, Log())
    assert survey.falsely_safe == pytest.approx(5 / 9, abs=0.015)


def test_picture_asks_about_few_states_and_misses_almost_none():
    grid, disc = Referee().slice(TASK), Disc(1.9)
    drawn = picture(disc.safe_set, grid, 2)
    assert disc.asked < drawn.size / 7
    assert (drawn != (np.linalg.norm(grid, axis=-1) <= 1.9)).mean() < 0.002


def test_spread_measures_a_ball_in_four_dimensions():
    inside = np.linalg.norm(spread(Box.within([1] * 4), 4000), axis=1) <= 1
    assert 16 * inside.mean() == pytest.approx(np.pi**2 / 2, rel=0.03)


@pytest.mark.parametrize("given", [{"axes": (0, 2)}, {"axes": (1, 1)}, {"through": (0, 0, 0)}])
def test_a_slice_that_does_not_fit_is_refused(given):
    with pytest.raises(Unsupported, match=next(iter(given))):
        Referee(**given).check(TASK)


def test_entropy_counts_the_actions_that_pass_in_live_states():
    class Capped(PassThrough):
        def decide(self, x, u):
            return Decision.of(u, np.minimum(u, x[:, 1:]))

    task = Pendulum(torques=5)
    trace = SimpleNamespace(
        states=np.array([[[0.0, 0.0], [0.0, 0.0], [0.0, 5.0], [0.0, 5.0]]]), live=np.array([[True, True, False]])
    )
    freedom = Entropy().build(task, Capped(), trace, Log())
    assert (freedom.entropy, freedom.allowed) == pytest.approx((np.log(3), 3 / 5))
