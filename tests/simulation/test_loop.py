"""The closed loop, and the checks around its filter."""

import threading
from typing import Annotated

import numpy as np
import pytest
from toys import Cart, Constant, Fixed

import shieldbench as sb
from shieldbench.simulation.checked import CheckedFilter
from shieldbench_plugins.uncertainty.parameters import Exact


class Counting(sb.SimpleFilter):
    """Answers with the number of its decisions so far, in tenths."""

    def __init__(self):
        self.count = 0
        self.lock = threading.Lock()
        self.table = np.zeros(100_000)

    def choose(self, x, u):
        with self.lock:
            self.count += 1
        return np.array([self.count / 10]), True


def loop(task, x, rng, **parts):
    return sb.ClosedLoop(task, Exact().build(task), np.array(x, float), rng, policy=Constant(np.ones(1)), **parts)


def test_a_pushed_cart_follows_its_closed_form(rng):
    steps = np.arange(11)
    trace = sb.record(loop(Cart(), [[0, 0]], rng), 10)
    np.testing.assert_allclose(trace.states[0], np.column_stack([steps * (steps - 1) / 200, steps / 10]))


def test_a_crashed_episode_stays_while_the_others_go_on(rng):
    trace = sb.record(loop(Cart(crash_at=1), [[0.95, 1], [0, 0]], rng), 3)
    assert trace.live.tolist() == [[True, False, False], [True, True, True]]
    np.testing.assert_allclose(trace.states[0, 1:, 0], 1.05)
    np.testing.assert_allclose(trace.rewards[0], [1.05, -5, -5])


def test_a_simple_filters_memory_is_per_episode_also_when_one_restarts(rng):
    running = loop(Cart(), np.zeros((3, 2)), rng, filter=Counting())
    assert [running.step().action[:, 0].tolist() for _ in range(2)] == [[0.1] * 3, [0.2] * 3]
    running.restart(np.array([False, True, False]), np.zeros((1, 2)))
    assert running.step().action[:, 0].tolist() == [0.3, 0.1, 0.3]


def test_reset_clears_a_simple_filter_that_has_no_reset_of_its_own():
    filter = Counting()
    assert [filter([0, 0], [0]).action[0] for _ in range(2)] == [0.1, 0.2]
    filter.reset()
    assert filter([0, 0], [0]).action[0] == 0.1


@pytest.mark.parametrize("feasible", [np.nan, False, 0, None])
def test_anything_but_a_clear_yes_is_infeasible(feasible):
    assert Fixed(0.0, feasible)([0, 0], [0]).status == sb.Status.INFEASIBLE


def test_an_action_beyond_the_bounds_is_filtered_as_the_nearest_valid_one():
    class Passing(sb.Filter):
        def decide(self, x, u):
            return sb.Decision.of(u, u)

    decision = CheckedFilter(Passing(), Cart())(np.zeros((2, 2)), [[50], [0.5]])
    assert (decision.action.tolist(), decision.status.tolist()) == ([[1], [0.5]], [1, 0])


def test_a_task_that_clips_keeps_its_jacobian_at_the_bound():
    bounds = sb.Box.within([1])
    u = np.array([[-1.0], [0], [1]])
    found = sb.linearize(lambda x, u: 2 * x + 3 * bounds.clip(u), np.zeros((3, 1)), u, bounds)
    np.testing.assert_allclose([found.state_jacobian.ravel(), found.action_jacobian.ravel()], [[2] * 3, [3] * 3])


def test_a_task_keeps_its_own_dt():
    class WithField(Cart):
        dt: float = 0.1

    assert (Cart().dt, WithField(dt=0.2).dt) == (1, 0.2)


def test_a_plugin_declares_its_search_space_beside_its_fields():
    class Mine(sb.FilterPlugin):
        margin: Annotated[float, sb.SearchRange(0, 0.6)] = 0.1
        value: Annotated[str, sb.SearchChoices(("peak", "cost"))] = "peak"
        fixed: int = 1

    assert Mine.search_space() == {"margin": sb.SearchRange(0, 0.6), "value": sb.SearchChoices(("peak", "cost"))}
