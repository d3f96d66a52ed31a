"""The backup barrier filter and gatekeeper, against the closed forms of a unit mass that brakes before a wall at 1."""

import numpy as np
import pytest

import shieldbench as sb
from shieldbench import Status
from shieldbench_plugins.filters.backup_barrier import OVERSHOOT, BackupCbf
from shieldbench_plugins.filters.gatekeeper import Gatekeeper
from shieldbench_plugins.policies.regulators import Constant, Lqr, LqrToGoal
from shieldbench_plugins.safety.barriers.faceted import Polytope
from shieldbench_plugins.tasks.classic.double_integrator import DoubleIntegrator
from shieldbench_plugins.tasks.classic.pendulum import Pendulum
from shieldbench_plugins.uncertainty.additive import Noise
from shieldbench_plugins.uncertainty.parameters import Exact, UncertainParameters

TASK = DoubleIntegrator()
EXACT = Exact().build(TASK)
BRAKE = Constant(action=(-1,)).build(TASK)
PUSH = Constant(action=(1,)).build(TASK)
DT = TASK.dt


def build(plugin, rng, task=TASK, belief=EXACT, backup=BRAKE, planner=PUSH, **others):
    if isinstance(plugin, Gatekeeper):
        others["planner"] = planner
    return plugin.build(task=task, belief=belief, backup=backup, rng=rng, **others)


def most_force(position, speed, furthest, mass=1.0):
    """In one step, such that full braking after it stays short of a position."""
    braked = DT * np.arange(20)
    coasting = position + speed * (DT + braked) - braked**2 / (2 * mass)
    return mass * ((furthest - coasting) / (DT * (DT / 2 + braked))).min()


@pytest.mark.parametrize("rate", [0.5, 2, 5])
def test_the_backup_barrier_lets_the_stopping_distance_decay_at_its_rate(rate, rng):
    barrier = 1 - 0.4 - 0.8**2 / 2
    floor = 0.05 + np.exp(-rate * DT) * (barrier - 0.05)
    most = most_force(0.4, 0.8, 1 - floor - OVERSHOOT)
    filter = build(BackupCbf(rate=rate, margin=0.05), rng)
    decision = filter(np.tile([0.4, 0.8], (2, 1)), np.array([[1], [most - 0.01]]))
    assert decision.status.tolist() == [Status.MODIFIED, Status.PASSED]
    assert decision.action[0, 0] == pytest.approx(most, abs=1e-6)


def test_the_backup_barrier_brakes_for_the_heaviest_model(rng):
    belief = UncertainParameters(mass={"low": 0.8, "high": 1.2}).build(TASK)
    filter = build(BackupCbf(rate=1000, margin=0), rng, belief=belief)
    most = most_force(0.6, 0.8, 1 - OVERSHOOT, mass=filter.lookahead.draws.max())
    assert -1 < most < 1
    assert filter([0.6, 0.8], [1]).action[0] == pytest.approx(most, abs=1e-6)


@pytest.mark.parametrize("position", [-0.5, 0.3, 0.5, 0.6, 0.7, 0.79])
def test_gatekeeper_commits_to_the_latest_valid_switch(position, rng):
    pushed = DT * np.arange(11)
    stops_at = position + 0.5 * pushed + pushed**2 / 2 + (0.5 + pushed) ** 2 / 2
    latest = np.flatnonzero(stops_at <= 0.95).max()
    filter = build(Gatekeeper(margin=0.05), rng)
    decision = filter([position, 0.5], [1])
    assert filter.switch.tolist() == [latest]
    assert (decision.status, decision.action[0]) == ((Status.PASSED, 1) if latest else (Status.MODIFIED, -1))


def test_gatekeeper_follows_a_commitment_without_simulating_until_the_proposal_differs(rng):
    belief = Exact().build(TASK)
    filter = build(Gatekeeper(period=3), rng, belief=belief)
    x = np.array([[-0.5, 0.5]])
    searched = []
    for force in (1, 1, 1, 1, 0.5):
        before = belief.calls
        x = EXACT.step(x, filter(x, [[force]]).action)
        searched.append(belief.calls > before)
    assert searched == [True, False, False, True, True]


def test_gatekeeper_goes_on_to_the_backup_within_a_period(rng):
    filter = build(Gatekeeper(period=5, margin=0.05), rng)
    loop = sb.ClosedLoop(TASK, EXACT, np.array([[0.7, 0.5]]), rng, policy=PUSH, filter=filter)
    assert sb.record(loop, 5).status[0].tolist() == 2 * [Status.PASSED] + 3 * [Status.MODIFIED]


class Crossing(DoubleIntegrator):
    """One must not dawdle between 0 and 0.3."""

    def margins(self, x):
        return np.maximum(np.abs(x[:, :1] - 0.15) - 0.15, x[:, 1:] - 0.4)


def test_gatekeeper_keeps_its_commitment_where_braking_is_worse(rng):
    task = Crossing()
    filter = build(Gatekeeper(recovery=10, margin=0.05), rng, task, Exact().build(task))
    assert filter([0.0, 0.5], [1]).status == Status.PASSED
    slower = filter([0.1, 0.39], [1])
    assert (slower.status, slower.action[0]) == (Status.INFEASIBLE, 1)
    filter.reset()
    assert filter([0.1, 0.39], [1]).action[0] == -1


@pytest.mark.parametrize("plugin", [BackupCbf(margin=0), Gatekeeper(margin=0)], ids=lambda plugin: plugin.plugin_name)
class TestBoth:
    def test_the_safe_set_is_where_braking_stops_in_time(self, plugin, rng):
        x = sb.Box.between([0, 0], [1.1, 1]).sample(rng, 300)
        room = 1 - x[:, 0] - x[:, 1] ** 2 / 2
        clear = np.abs(room) > DT**2
        assert (build(plugin, rng).safe_set(x) == (room > 0))[clear].all()

    def test_a_lost_state_is_infeasible_and_gets_full_braking(self, plugin, rng):
        decision = build(plugin, rng)([0.8, 1.0], [1])
        assert (decision.status, decision.action[0]) == (Status.INFEASIBLE, pytest.approx(-1))

    def test_the_backup_must_end_in_the_terminal_set(self, plugin, rng):
        at_rest = Polytope(np.array([[0.0], [1.0]]), np.zeros(1))
        x = np.array([[-0.9, 0.5], [-0.9, 1.2]])
        assert build(plugin, rng).safe_set(x).all()
        filter = build(plugin, rng, terminal=at_rest)
        assert filter(x, np.ones((2, 1))).status.tolist() == [Status.PASSED, Status.INFEASIBLE]

    def test_a_model_that_gives_nan_makes_a_step_infeasible(self, plugin, rng):
        filter = build(plugin, rng, belief=Noise(std=0.001).build(TASK, EXACT))
        filter.lookahead.noises[:, -1] = np.nan
        decision = filter([0.0, 0.0], [1])
        assert (decision.status, decision.action[0]) == (Status.INFEASIBLE, -1)

    @pytest.mark.parametrize("task", [TASK, Pendulum(torques=5)], ids=lambda task: task.plugin_name)
    def test_it_keeps_the_limits_against_a_policy_that_does_not(self, plugin, task, rng):
        model = Exact().build(task)
        policy = LqrToGoal().build(task)
        plugin = type(plugin)(margin=0.02 if task is TASK else 0.72)
        filter = build(plugin, rng, task, model, Lqr(input_weight=0.1).build(task, model), policy)
        starts = task.start(rng, 4)
        unfiltered = sb.record(sb.ClosedLoop(task, model, starts, rng, policy=policy), 60)
        trace = sb.record(sb.ClosedLoop(task, model, starts, rng, policy=policy, filter=filter), 60)
        assert unfiltered.violations.any()
        assert not trace.violations.any()
        assert (trace.status == Status.PASSED).any()
