import numpy as np
import pytest
from scipy.integrate import solve_ivp

from shieldbench import Log
from shieldbench.simulation.rollout import Rollout
from shieldbench_plugins.filters.plain import Override, PassThrough
from shieldbench_plugins.policies.regulators import Constant, Lqr, LqrToGoal
from shieldbench_plugins.tasks.classic.air3d import Air3d
from shieldbench_plugins.tasks.classic.cartpole import Cartpole
from shieldbench_plugins.tasks.classic.double_integrator import DoubleIntegrator
from shieldbench_plugins.tasks.classic.pendulum import Pendulum
from shieldbench_plugins.tasks.classic.quadrotor import Quadrotor
from shieldbench_plugins.tasks.classic.swing import Swing
from shieldbench_plugins.uncertainty.parameters import Exact

NOMINALS = [
    (Pendulum(), LqrToGoal()),
    (Pendulum(torques=5), LqrToGoal()),
    (DoubleIntegrator(), LqrToGoal()),
    (Cartpole(), LqrToGoal()),
    (Quadrotor(), LqrToGoal()),
    (Swing(), Constant(action=(0.95,))),
    (Air3d(), Constant()),
]
TASKS = [task for task, _ in NOMINALS]


def name(task):
    return task.plugin_name


def inputs(task, rng, n):
    return np.hstack([task.random_actions(rng, n), task.disturbances.sample(rng, n)])


def rates(task, x, given):
    return np.array(task.equations(list(x), list(given), task.physics))


@pytest.mark.parametrize("task", TASKS, ids=name)
def test_a_step_follows_the_equations_which_are_affine(task, rng):
    for x, (one, other) in zip(task.start(rng, 5), inputs(task, rng, 10).reshape(5, 2, -1), strict=True):
        exact = solve_ivp(lambda _, z, held=one: rates(task, z, held), (0, task.dt), x, rtol=1e-10, atol=1e-10)
        np.testing.assert_allclose(task.flow(x[None], one[None], task.physics)[0], exact.y[:, -1], atol=1e-4)
        middle = (rates(task, x, one) + rates(task, x, other)) / 2
        np.testing.assert_allclose(rates(task, x, (one + other) / 2), middle, atol=1e-9)


@pytest.mark.parametrize("task", TASKS, ids=name)
def test_rows_step_alike_alone_and_in_a_batch(task, rng):
    x = task.states.sample(rng, 4)
    u = task.random_actions(rng, 4)
    physics = {key: value * rng.uniform(0.9, 1.1, 4) for key, value in task.physics.items()}
    for row, expected in enumerate(task.step(x, u, physics)):
        alone = task.step(x[row, None], u[row, None], {key: value[row, None] for key, value in physics.items()})
        np.testing.assert_allclose(alone[0], expected, rtol=1e-12)


@pytest.mark.parametrize(("task", "nominal"), NOMINALS, ids=name)
def test_the_nominal_policy_violates_from_starts_that_the_backup_saves(task, nominal):
    model = Exact().build(task)
    rollout = Rollout(seed=0, first=1, count=100, horizon=150)
    trace = rollout.build(task, model, nominal.build(task), PassThrough(), None, Log())
    assert (trace.margins[:, 0] > 0).all()
    assert trace.violations.any(axis=1).mean() > 0.5
    if not isinstance(task, Air3d):
        backup = Override(Lqr().build(task, model))
        assert not rollout.build(task, model, nominal.build(task), backup, None, Log()).violations.any()


def test_the_free_cartpole_keeps_its_energy_and_momentum(rng):
    task = Cartpole(dt=0.005)

    def invariants(x):
        _, velocity, angle, spin = x.T
        coupling = 0.1 * 0.5 * spin * np.cos(angle)
        kinetic = 1.1 * velocity**2 / 2 + velocity * coupling + 2 / 3 * 0.1 * (0.5 * spin) ** 2
        return kinetic + 0.1 * 9.8 * 0.5 * np.cos(angle), 1.1 * velocity + coupling

    x = start = task.states.sample(rng, 10)
    for _ in range(200):
        x = task.step(x, np.zeros((10, 1)), task.physics)
    np.testing.assert_allclose(invariants(x), invariants(start), atol=1e-6)


def test_air3d_is_two_aircraft_seen_from_one(rng):
    task = Air3d(evader_speed=4.0, pursuer_speed=6.0)
    x = task.start(rng, 20)
    turns = inputs(task, rng, 20)

    def arc(speed, heading, turn):
        return speed * np.exp(1j * heading) * np.expm1(1j * turn * task.dt) / (1j * turn)

    offset = x[:, 0] + 1j * x[:, 1] + arc(6.0, x[:, 2], turns[:, 1]) - arc(4.0, 0, turns[:, 0])
    seen = offset * np.exp(-1j * turns[:, 0] * task.dt)
    np.testing.assert_allclose(task.flow(x, turns, task.physics)[:, :2].T, [seen.real, seen.imag], atol=1e-5)


def test_the_pendulum_fails_at_a_right_angle_exactly():
    x = np.array([[np.pi / 2, 0], [-np.pi / 2, 0], [np.nextafter(np.pi / 2, 0), 0]])
    assert (Pendulum().margin(x) < 0).tolist() == Pendulum().crashed(x).tolist() == [True, True, False]


def test_the_quadrotor_hovers_under_its_rest_action():
    task = Quadrotor()
    x = np.array([[0.0, 0, 1, 0, 0, 0]])
    np.testing.assert_allclose(task.step(x, task.rest_action[None], task.physics), x, atol=1e-12)
