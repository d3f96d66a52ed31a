import numpy as np
import pytest
from scipy.optimize import linprog, minimize

from shieldbench import Log, Status, Unsupported
from shieldbench.simulation.rollout import Rollout
from shieldbench_plugins.filters.barrier import CbfQp
from shieldbench_plugins.filters.certification import OVERSHOOT, PredictiveCertification
from shieldbench_plugins.filters.cvar_barrier import CvarBarrier
from shieldbench_plugins.numerics.quadratic import project_all
from shieldbench_plugins.numerics.risk import cvar
from shieldbench_plugins.policies.regulators import Lqr, LqrToGoal
from shieldbench_plugins.safety.barriers.braking import BrakingBarrier
from shieldbench_plugins.safety.barriers.polytope import LqrPolytope, admissible
from shieldbench_plugins.safety.reachability.plugin import Reachability
from shieldbench_plugins.tasks.classic.air3d import Air3d
from shieldbench_plugins.tasks.classic.cartpole import Cartpole
from shieldbench_plugins.tasks.classic.double_integrator import DoubleIntegrator
from shieldbench_plugins.tasks.classic.pendulum import Pendulum
from shieldbench_plugins.tasks.classic.quadrotor import Quadrotor
from shieldbench_plugins.uncertainty.additive import Noise
from shieldbench_plugins.uncertainty.parameters import Exact, UncertainParameters


def polytope_of(task, model):
    backup = Lqr(input_weight=100 if isinstance(task, Quadrotor) else 10).build(task, model)
    return LqrPolytope(contraction=0.4).build(task, model, backup, Log())


def inside(task, barrier, rng, n, level=0.0):
    x = task.states.sample(rng, 100 * n)
    return x[barrier(x) >= level][:n]


def run(task, plant, filter, episodes=10, horizon=100):
    rollout = Rollout(seed=0, first=1, count=episodes, horizon=horizon)
    return rollout.build(task, plant, LqrToGoal().build(task), filter, None, Log())


@pytest.mark.parametrize("size", [1, 2, 3])
def test_projection_agrees_with_scipy(size, rng):
    slack, slopes = rng.normal(0.3, 0.6, (40, 4)), rng.standard_normal((40, 4, size))
    slopes[::5, 0] = 0
    low, high = -rng.random((40, size)), rng.random((40, size))
    z, feasible = project_all(slack, slopes, low, high)
    assert 0.1 < feasible.mean() < 0.9
    for row in range(40):
        b, a, bounds = slack[row], slopes[row], list(zip(low[row], high[row], strict=True))
        best = -linprog([0] * size + [-1], np.column_stack([-a, np.ones(4)]), b, bounds=[*bounds, (None, 1)]).fun
        assert feasible[row] == (best >= 0)
        if feasible[row]:
            condition = {"type": "ineq", "fun": lambda z, a=a, b=b: b + a @ z}
            nearest = minimize(lambda z: z @ z, np.zeros(size), bounds=bounds, constraints=condition, tol=1e-12).x
            np.testing.assert_allclose(z[row], nearest, atol=1e-5)
        else:
            assert (b + a @ z[row]).min() == pytest.approx(best, abs=1e-3)


def test_the_admissible_set_is_where_no_later_step_leaves_the_limits(rng):
    closed_loop, limits = np.array([[0.9, 0.5], [-0.1, 0.9]]), np.array([[1.0, 0], [-2.0, 0]])
    z = rng.uniform(-2, 2, (3000, 2))
    later = np.array([(z @ np.linalg.matrix_power(closed_loop, k).T @ limits.T).max(axis=1) for k in range(300)])
    np.testing.assert_allclose((z @ admissible(limits, closed_loop, Log()).T).max(axis=1), later.max(axis=0), rtol=1e-4)


@pytest.mark.parametrize("task", [Pendulum(), Cartpole(), Quadrotor()], ids=lambda task: task.plugin_name)
def test_the_polytope_is_a_valid_barrier_under_the_input_bounds(task, rng):
    model = Exact().build(task)
    barrier = polytope_of(task, model)
    x = inside(task, barrier, rng, 100)
    assert (task.margin(x) >= 0).all()
    assert (barrier(model.step(x, barrier.policy(x))) >= 0).all()
    x, cbf = x[barrier(x) >= 0.05], CbfQp().build(task, model, barrier)
    for _ in range(40):
        decision = cbf(x, task.random_actions(rng, len(x)))
        x = model.step(x, decision.action)
        assert (decision.status != Status.INFEASIBLE).all()
        assert barrier(x).min() > 0.045


@pytest.mark.parametrize("noisy", [False, True])
@pytest.mark.parametrize("task", [Cartpole(), Quadrotor()], ids=lambda task: task.plugin_name)
def test_barrier_filters_find_the_nearest_action_of_a_dense_search(task, noisy, rng):
    model = Noise(std=0.003).build(task, Exact().build(task))
    barrier = polytope_of(task, model)
    if noisy:
        filter = CvarBarrier(models=10, tail=0.25).build(task, model, barrier, np.random.default_rng(1))
    else:
        filter = CbfQp().build(task, model, barrier)
    outcomes = model.sample(np.random.default_rng(1), 10, noisy=noisy)
    ticks = np.linspace(task.actions.low, task.actions.high, 401 if task.actions.size == 1 else 41)
    dense = np.stack(np.meshgrid(*ticks.T), axis=-1).reshape(-1, task.actions.size)
    x = inside(task, barrier, rng, 60, 0.1)
    u = task.random_actions(rng, len(x))
    decision = filter(x, u)
    rows = np.flatnonzero(decision.status == Status.MODIFIED)[:5]
    assert len(rows) == 5
    for state, proposed, action in zip(x[rows], u[rows], decision.action[rows], strict=True):
        following = outcomes.step(np.tile(state, (len(dense) + 1, 1)), np.vstack([action, dense]))
        floor = 0.05 + np.exp(-10 * task.dt) * (barrier(state) - 0.05)
        excess = -cvar(-barrier(following), 0.25) - floor
        assert excess[0] >= -2e-4
        assert task.distance(action, proposed) <= task.distance(dense[excess[1:] >= 0], proposed).min() + 1e-3


def test_the_cbf_takes_its_physics_from_the_belief():
    task = DoubleIntegrator()
    heavy, light = UncertainParameters(mass=2.0).build(task), Exact().build(task)
    right, wrong = (CbfQp().build(task, belief, BrakingBarrier().build(task, belief)) for belief in (heavy, light))
    assert not run(task, heavy, right).violations.any()
    trace = run(task, heavy, wrong)
    assert trace.violations.any()
    assert (trace.status == Status.INFEASIBLE).any(axis=1)[trace.violations.any(axis=1)].all()


def test_a_lost_state_is_infeasible_and_gets_full_braking(rng):
    task = DoubleIntegrator()
    model = Exact().build(task)
    braking, grid = BrakingBarrier().build(task, model), Reachability(points=81).build(task, model, Log())
    for filter in (
        CbfQp().build(task, model, braking),
        CbfQp().build(task, model, grid),
        CvarBarrier().build(task, model, braking, rng),
        PredictiveCertification().build(task, model, polytope_of(task, model), rng),
    ):
        decision = filter(np.array([0.8, 1.0]), np.array([1.0]))
        assert (decision.status, decision.action[0]) == (Status.INFEASIBLE, pytest.approx(-1))
        assert filter.safe_set(np.array([[0.8, 1.0], [0.0, 0.5]])).tolist() == [False, True]


def test_success_on_a_grid_barrier_holds_on_that_barrier_against_the_adversary(rng):
    task = DoubleIntegrator(disturbance=0.3)
    model = Exact().build(task)
    barrier = Reachability(points=81).build(task, model, Log())
    x = inside(task, barrier, rng, 500, 0.05)
    decision = CbfQp(rate=2).build(task, model, barrier)(x, task.random_actions(rng, len(x)))
    worst = barrier.outcomes(x, decision.action[:, None]).min(axis=(1, 2))
    met = worst >= 0.05 + np.exp(-2 * task.dt) * (barrier(x) - 0.05) - 1e-12
    assert (met == (decision.status != Status.INFEASIBLE)).all()
    assert (decision.status == Status.MODIFIED).sum() > 30


def test_the_cbf_counts_a_model_call_for_each_answer_of_the_adversary():
    task = DoubleIntegrator(disturbance=0.3)
    model = Exact().build(task)
    CbfQp().build(task, model, BrakingBarrier().build(task, model))(np.zeros((5, 2)), np.zeros((5, 1)))
    assert model.calls == 5 * 3


def test_the_cbf_keeps_to_discrete_torques():
    task = Pendulum(torques=5)
    model = Exact().build(task)
    assert not run(task, model, CbfQp().build(task, model, BrakingBarrier().build(task, model))).violations.any()


def test_certification_agrees_with_a_general_solver(rng):
    task, steps = Cartpole(), 8
    model = Exact().build(task)
    terminal, x = polytope_of(task, model), np.array([0.5, 1.0, 0.08, 0.3])

    def slack(plan):
        path = [x[None]]
        for force in plan:
            path.append(model.step(path[-1], np.array([[force]])))
        return np.concatenate([task.margins(np.vstack(path[1:])).ravel(), terminal.faces(path[-1])[0]]) - OVERSHOOT

    condition = {"type": "ineq", "fun": slack}
    lowest = minimize(lambda plan: plan[0], np.zeros(steps), bounds=[(-10, 10)] * steps, constraints=condition).x[0]
    filter = PredictiveCertification(lookahead=steps, margin=0).build(task, model, terminal, rng)
    decision = filter(x, np.array([-10.0]))
    assert decision.status == Status.MODIFIED
    assert decision.action[0] == pytest.approx(lowest, abs=0.05)
    filter.reset()
    assert filter(x, np.array([lowest + 0.3])).status == Status.PASSED


@pytest.mark.parametrize("task", [Pendulum(), Cartpole(), Quadrotor()], ids=lambda task: task.plugin_name)
def test_certification_stays_feasible_and_outdoes_its_terminal_set(task, rng):
    model = Exact().build(task)
    terminal = polytope_of(task, model)
    filter = PredictiveCertification().build(task, model, terminal, rng)
    trace = run(task, model, filter, episodes=3, horizon=60)
    assert not trace.violations.any()
    assert (trace.status != Status.INFEASIBLE).all()
    x = task.states.sample(rng, 80)
    certified = filter.safe_set(x)
    assert certified[terminal(x) > 0.05].all()
    assert certified.sum() > (terminal(x) >= 0).sum()


@pytest.mark.parametrize(
    ("plugin", "task", "cause"),
    [
        (PredictiveCertification(), Pendulum(torques=5), "continuous actions"),
        (LqrPolytope(), Pendulum(torques=5), "continuous actions"),
        (CvarBarrier(), Air3d(), "adversary"),
    ],
)
def test_refusals_name_their_cause(plugin, task, cause):
    with pytest.raises(Unsupported, match=cause):
        plugin.check(task)
