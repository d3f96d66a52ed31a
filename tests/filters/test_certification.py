"""Certification with long plans, and on tasks without a polytope."""

from types import SimpleNamespace

import numpy as np
import piqp
import pytest
from rail import Rail

import shieldbench as sb
from shieldbench import Status
from shieldbench_plugins.filters.certification import OVERSHOOT, PredictiveCertification
from shieldbench_plugins.numerics.differences import forward_differences
from shieldbench_plugins.numerics.stagewise import Stages, condensed_programs, sparse_programs
from shieldbench_plugins.policies.regulators import Constant, Lqr, LqrToGoal
from shieldbench_plugins.safety.barriers.polytope import LqrPolytope
from shieldbench_plugins.tasks.classic.double_integrator import DoubleIntegrator
from shieldbench_plugins.tasks.classic.pendulum import Pendulum
from shieldbench_plugins.uncertainty.additive import Bounded
from shieldbench_plugins.uncertainty.parameters import Exact


def random_stages(rng, n=20, steps=8, state=4, action=2, limits=3, faces=5):
    return Stages(
        state_jacobians=np.eye(state) + 0.1 * rng.standard_normal((n, steps, state, state)),
        action_jacobians=0.3 * rng.standard_normal((n, steps, state, action)),
        limit_slopes=rng.standard_normal((n, steps, limits, state)),
        terminal_slopes=rng.standard_normal((n, faces, state)),
        slack=rng.normal(0.4, 0.3, (n, steps * limits + faces)),
        low=-np.ones((n, steps, action)),
        high=np.ones((n, steps, action)),
        wanted=rng.uniform(-0.6, 0.6, (n, action)),
    )


def test_the_sparse_program_agrees_with_the_dense_one(rng):
    stages = random_stages(rng)
    outcomes = set()
    for dense, sparse in zip(condensed_programs(stages), sparse_programs(stages), strict=True):
        expected = dense.nearest()
        found = sparse.nearest()
        passing = dense.passing()
        outcomes.add((expected.solved, passing is not None))
        assert found.solved == expected.solved
        assert (sparse.passing() is None) == (passing is None)
        if expected.solved:
            np.testing.assert_allclose(found.actions[0], expected.actions[0], atol=1e-4)
            np.testing.assert_allclose(found.states, expected.states, atol=5e-3)
    assert outcomes == {(False, False), (True, False), (True, True)}


@pytest.mark.parametrize("entry", [0.0, 0.5, np.nan])
def test_a_solvers_wrong_answer_is_not_called_solved(entry, rng, monkeypatch):
    """Zero breaks a condition, and a half the dynamics."""
    stages = random_stages(rng, n=1)
    stages.slack[0, -1] = -0.01
    (program,) = sparse_programs(stages)
    answer = SimpleNamespace(x=np.full(program.size, entry))
    monkeypatch.setattr(piqp.SparseSolver, "result", answer)
    assert not program.nearest().solved


def test_differences_leave_out_other_axes_and_stay_under_a_bound():
    points = np.array([[1.0, 2.0, 3.0]])
    values, slopes = forward_differences(lambda x: np.minimum(x, 3) ** 2, points, np.array([0, 2]), 3.0)
    np.testing.assert_allclose(values, [[1, 4, 9]])
    np.testing.assert_allclose(slopes[0], np.diag([2, 0, 6]), atol=1e-3)


@pytest.mark.parametrize("lookahead", [5, 30])
def test_a_backup_as_the_terminal_condition_gives_the_latest_braking(lookahead, rng):
    task = Rail()
    brake = Constant(action=(-1,)).build(task)
    filter = PredictiveCertification(lookahead=lookahead, margin=0).build(task, Exact().build(task), brake, rng)
    position = 0.4
    speed = 0.8
    walls = np.array([0.76, 0.77, 1.5, 0.6])
    decision = filter(np.array([[position, speed, wall] for wall in walls]), np.ones((4, 1)))

    braked = task.dt * np.arange(40)
    coasting = position + speed * (task.dt + braked) - braked**2 / 2
    most = ((walls[:2, None] - OVERSHOOT - coasting) / (task.dt * (task.dt / 2 + braked))).min(axis=1)
    assert decision.status.tolist() == [Status.MODIFIED, Status.MODIFIED, Status.PASSED, Status.INFEASIBLE]
    np.testing.assert_allclose(decision.action[:, 0], [*most, 1, -1], atol=5e-3)


def test_later_steps_keep_a_reserve_around_the_backups_action(rng):
    """The backup coasts, so the plan has to stop the mass itself, with 30% of the force or all of it."""
    task = Rail()
    coast = Constant().build(task)
    x = np.array([[0.0, 0.25, 0.06], [0.0, 0.25, 0.12]])
    for reserve, expected in ((0, [True, True]), (0.7, [False, True])):
        plugin = PredictiveCertification(margin=0, reserve=reserve)
        assert plugin.build(task, Exact().build(task), coast, rng).safe_set(x).tolist() == expected


def test_a_subclass_with_other_margins_is_held_to_those(rng):
    class Narrow(DoubleIntegrator):
        def margins(self, x):
            return 0.25 - x[:, :1] ** 2

    task = Narrow()
    model = Exact().build(task)
    filter = PredictiveCertification().build(task, model, Lqr().build(task, model), rng)
    assert filter.safe_set(np.array([[0.3, 0.3], [0.3, 0.8]])).tolist() == [True, False]


def test_a_long_plan_holds_an_unstable_plant_with_simulations_in_proportion():
    task = Pendulum()
    model = Bounded(bound=0.005).build(task, Exact().build(task))
    terminal = LqrPolytope().build(task, model, Lqr().build(task, model), sb.Log())
    calls = []
    for lookahead in (20, 100):
        rng = np.random.default_rng(0)
        filter = PredictiveCertification(lookahead=lookahead).build(task, model, terminal, rng)
        before = model.calls
        loop = sb.ClosedLoop(task, model, task.start(rng, 2), rng, policy=LqrToGoal().build(task), filter=filter)
        trace = sb.record(loop, 20)
        calls.append(model.calls - before)
        assert not trace.violations.any()
        assert (trace.status == Status.MODIFIED).mean() > 0.5
    assert calls[1] < 7 * calls[0]
