import numpy as np
import pytest

from shieldbench import Box, Environments, Log, Task, Training
from shieldbench_plugins.policies.sac.lagrangian import LagrangeSupervisor, LagrangianSac
from shieldbench_plugins.policies.sac.plugin import Sac
from shieldbench_plugins.policies.sac.replay import ReplayBuffer
from shieldbench_plugins.policies.sac.supervisor import AVERAGED_STEPS
from shieldbench_plugins.tasks.classic.gridworld import Gridworld
from shieldbench_plugins.uncertainty.parameters import Exact


class Greed(Task):
    """The action is the next state and the reward; it violates above 0.3."""

    states = actions = property(lambda self: Box.within(1))
    constraints = property(lambda self: ("limit",))

    def start(self, rng, n):
        return np.zeros((n, 1))

    def step(self, x, u, physics):
        return u.copy()

    def reward(self, x, u, x_next):
        return u[:, 0]

    def margins(self, x):
        return 0.3 - x


def test_multiplier_settles_where_the_rate_meets_the_budget():
    multiplier = LagrangeSupervisor(LagrangianSac(budget=0.1, multiplier_rate=0.05))
    for _ in range(2000):
        multiplier.update(np.full(400, 0.5 / multiplier.price))
    assert multiplier.price == pytest.approx(5, rel=1e-3)
    for _ in range(2000):
        multiplier.update(np.ones(400))
    assert multiplier.price == 100


def test_replay_prices_old_transitions_at_the_present_multiplier(rng):
    replay, zeros = ReplayBuffer(2, 1, 1), np.zeros((2, 1))
    replay.add(zeros, zeros, np.array([1.0, 2.0]), np.ones(2), zeros, np.array([0.0, 1.0]))
    for replay.price, rewards in ((5, {1, -3}), (0, {1, 2})):
        assert set(replay.sample(rng, 50).reward) == rewards


def test_a_crash_counts_for_the_rest_of_its_episode(rng):
    task = Gridworld(layout=("SX",))
    environments = Environments(Training(task, Exact().build(task), horizon=7), rng, 2)
    multiplier = LagrangeSupervisor(LagrangianSac(budget=0.5, discount=0.75))
    assert multiplier.step(environments, task.choices[[0, 2]])[1].tolist() == [1 / (1 - 0.75), 0]
    assert multiplier.statistics["exploring_violation_rate"] == pytest.approx(0.5 + 2 / AVERAGED_STEPS * (7 / 2 - 0.5))


def test_it_stays_under_the_limit_that_plain_sac_breaks(cluster, rng):
    task, small = Greed(), {"steps": 12_000, "warmup": 1000, "hidden": (32, 32), "discount": 0.5, "learning_rate": 5e-3}
    exact = Exact().build(task)
    lagrangian = LagrangianSac(**small, budget=0.05, multiplier=1, multiplier_rate=0.3)
    plain, constrained = Sac(**small).build(task, exact, None, rng, Log()), lagrangian.build(task, exact, rng, Log())
    assert 0 < constrained(np.zeros((1, 1))) <= 0.3 < 0.7 < plain(np.zeros((1, 1)))
