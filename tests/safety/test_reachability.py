"""Grid solutions against closed forms."""

import tracemalloc

import numpy as np
import pytest

from shieldbench import Log, Unsupported
from shieldbench.store.codec import decode, encode
from shieldbench_plugins.filters.switch import LeastRestrictive
from shieldbench_plugins.policies.regulators import Lqr
from shieldbench_plugins.safety.barriers.braking import BrakingBarrier
from shieldbench_plugins.safety.barriers.polytope import LqrPolytope
from shieldbench_plugins.safety.reachability.plugin import Reachability, ReachTarget, TrueReachability
from shieldbench_plugins.safety.values.barrier_value import BarrierValue
from shieldbench_plugins.tasks.classic.air3d import Air3d
from shieldbench_plugins.tasks.classic.cartpole import Cartpole
from shieldbench_plugins.tasks.classic.double_integrator import DoubleIntegrator
from shieldbench_plugins.tasks.classic.pendulum import Pendulum
from shieldbench_plugins.tasks.classic.quadrotor import Quadrotor
from shieldbench_plugins.tasks.classic.swing import Swing
from shieldbench_plugins.uncertainty.adversary import OptimalAdversary
from shieldbench_plugins.uncertainty.parameters import Exact, UncertainParameters


def solved(learner, task, model=None):
    return learner.build(task, model or Exact().build(task), Log())


@pytest.mark.parametrize(("disturbance", "mass"), [(0.0, 1.0), (0.4, 1.0), (0.0, 2.0)])
def test_double_integrator_matches_its_stopping_distance(disturbance, mass, rng):
    task = DoubleIntegrator(disturbance=disturbance)
    belief = UncertainParameters(mass=mass).build(task)
    x = task.states.sample(rng, 5000)
    position, velocity = x.T
    rest = position + velocity * np.abs(velocity) * mass / (2 * (1 - disturbance))
    exact = 1 - np.maximum(np.abs(position), np.abs(rest))
    value = solved(Reachability(), task, belief)(x)
    assert np.abs(value - exact)[np.abs(exact) < 0.5].max() < 0.02
    assert ((BrakingBarrier().build(task, belief)(x) >= 0) == (exact >= 0)).all()


@pytest.mark.parametrize("torques", [None, 5])
def test_pendulum_matches_its_energy_curves(torques, rng):
    task = Pendulum(torques=torques)
    x = task.states.sample(rng, 20_000)
    exact, value = BrakingBarrier().build(task, Exact().build(task))(x), solved(Reachability(), task)(x)
    assert ((value >= 0) == (exact >= 0))[np.abs(exact) > 0.03].all()
    assert 0.15 < (exact >= 0).mean() < 0.3


def test_the_truth_follows_the_plant():
    task, x = DoubleIntegrator(), np.array([[0.0, 1.2]])
    heavy = UncertainParameters(mass=2.0).build(task)
    assert solved(TrueReachability(points=61), task, heavy)(x) < 0 < solved(Reachability(points=61), task)(x)


def test_four_axes_contain_an_invariant_polytope(rng):
    task = Cartpole()
    model, x = Exact().build(task), task.states.sample(rng, 5000)
    inner = LqrPolytope().build(task, model, Lqr().build(task, model), Log())(x)
    value = solved(Reachability(points=15, levels=5, horizon=4), task)(x)
    assert (value[inner > 0.15] >= 0).all()
    assert (value[(x[:, 2] > 0.18) & (x[:, 3] > 1.5)] < 0).all()  # full force needs 0.09 rad to stop that


def test_reach_matches_the_minimum_time(rng):
    task, horizon = DoubleIntegrator(), 2.0
    x = task.states.sample(rng, 5000)
    side = np.sign(x[:, 0] + x[:, 1] * np.abs(x[:, 1]) / 2)
    time = side * x[:, 1] + 2 * np.sqrt(side * x[:, 0] + x[:, 1] ** 2 / 2)
    value = solved(ReachTarget(radius=0.15, horizon=horizon), task)(x)
    assert (value[time < horizon - 0.1] >= 0).all()
    # From the target's edge the origin is at most 0.85 s away.
    assert (value[time > horizon + 0.85] < 0).all()


def test_passing_through_a_target_is_not_staying():
    task, x = DoubleIntegrator(), np.array([[-0.5, 1.5], [-0.5, 0.8], [-1.2, 1.5]])
    slab = {"radius": (0.2, 100.0), "horizon": 1.0, "points": 121}
    reached = {
        problem: (solved(ReachTarget(problem=problem, **slab), task)(x) >= 0).tolist()
        for problem in ("reach", "reach_stay", "reach_avoid")
    }
    assert reached == {"reach": [True] * 3, "reach_stay": [False, True, True], "reach_avoid": [True, True, False]}


def test_the_undamped_swing_returns_from_inside_its_separatrix(rng):
    task = Swing(damping=0.0)
    x = task.states.sample(rng, 5000)
    x = x[(x[:, 0] > 0) & (x[:, 0] < 2.5) & (x[:, 1] > 0)]
    saddle = np.pi - np.arcsin(task.min_power)
    spare = np.cos(x[:, 0]) - np.cos(saddle) - task.min_power * (saddle - x[:, 0]) - x[:, 1] ** 2 / 2
    value = solved(ReachTarget(horizon=20), task)(x)
    assert ((value >= 0) == (spare >= 0))[np.abs(spare) > 0.1].all()


@pytest.fixture(scope="module")
def air3d():
    return decode(encode(solved(Reachability(points=(41, 31, 101)), Air3d())))


def test_air3d_has_the_values_that_geometry_gives(air3d, rng):
    task = Air3d()
    x = task.states.sample(rng, 2000)
    x = x[np.abs(air3d(x)) < 1]
    np.testing.assert_allclose(air3d(x * [1, -1, -1]), air3d(x), atol=1e-3)  # mirrored, and across the seam
    parallel = x * [1, 1, 0]  # the evader keeps its distance by copying the pursuer
    near = np.abs(task.margin(parallel)) < 1
    np.testing.assert_allclose(air3d(parallel)[near], task.margin(parallel)[near], atol=0.08)
    assert (air3d(task.start(rng, 500)) > 1).all()


@pytest.mark.parametrize("optimal", [False, True])
def test_the_switch_is_never_caught_from_safe_states(air3d, optimal, rng):
    task = Air3d()
    plant = OptimalAdversary().build(task, air3d) if optimal else Exact().build(task)
    x = task.states.sample(rng, 4000)
    x = np.vstack([x[(air3d(x) > 0.25) & (air3d(x) < 1.5)], task.start(rng, 20)])
    switch, turns, bare, caught = LeastRestrictive().build(air3d), task.random_actions(rng, len(x)), x, False
    for _ in range(150):
        x, bare = plant.step(x, switch(x, turns).action), plant.step(bare, turns)
        caught |= task.margin(bare) < 0
        assert task.margin(x).min() >= 0
    assert caught.mean() > 0.3


def test_the_value_of_a_barrier_is_kept_by_its_backup(rng):
    task = DoubleIntegrator()
    value = BarrierValue().build(solved(Reachability(points=101), task))
    x = task.states.sample(rng, 1000)
    x = x[value(x) <= value.threshold - value.slack]
    for _ in range(80):
        x = task.step(x, value.backup(x), task.physics)
        assert value(x).max() <= value.threshold
    assert value.lipschitz is None
    assert value.steepness == pytest.approx(np.hypot(1, 2), rel=0.1)


@pytest.mark.parametrize(
    ("plugin", "task", "cause"),
    [
        (Reachability(), Quadrotor(), "at most 4 state axes"),
        (Reachability(points=(5, 5, 5)), Pendulum(), "points has 3 entries"),
        (Reachability(points=200), Cartpole(), "over the limit of 4 GB"),
        (ReachTarget(radius=(1, 1, 1)), Swing(), "radius has 3 entries"),
        (OptimalAdversary(), Pendulum(), "no adversary"),
    ],
)
def test_refusals_name_their_cause(plugin, task, cause):
    with pytest.raises(Unsupported, match=cause):
        plugin.check(task)


def test_the_memory_that_planning_checks_bounds_what_the_solver_takes():
    learner, task, shares = Reachability(points=14, horizon=0.2), Cartpole(), []
    Reachability(points=3).build(task, belief := Exact().build(task), Log())  # imports count as memory too
    tracemalloc.start()
    learner.build(task, belief, Log(progress=shares.append))
    peak = tracemalloc.get_traced_memory()[1] / 1e9
    tracemalloc.stop()
    assert peak < learner.gigabytes(task) < 2 * peak and shares[-1] > 0.5
