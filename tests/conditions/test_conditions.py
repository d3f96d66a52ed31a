"""Sensors, delay and estimators against closed forms."""

import numpy as np
import pytest
import scipy.linalg
from toys import Cart, Constant, Slider

import shieldbench as sb
from shieldbench.simulation.controller import EstimatingFilter
from shieldbench.simulation.setup import UnderConditions
from shieldbench_plugins.conditions.kalman import Kalman
from shieldbench_plugins.conditions.predictor import NoEstimator, Predictor
from shieldbench_plugins.conditions.sensors import BiasSensor, DropoutSensor, GaussianSensor, TrueState
from shieldbench_plugins.uncertainty.additive import Noise
from shieldbench_plugins.uncertainty.parameters import Exact

N = 20_000
TRANSITION = np.array([[1, 0.1], [0, 1]])


class WithGoal(Slider):
    context_axes = property(lambda self: (1,))
    readings = property(lambda self: 1)

    def start(self, rng, n):
        return rng.uniform(-1, 1, (n, 3))


class Random(sb.Policy):
    def __call__(self, x):
        raise NotImplementedError

    def act(self, x, chance):
        return 2 * chance[:, None] - 1


class Damp(sb.SimpleFilter):
    def choose(self, x, u):
        return np.clip(u - x[1], -1, 1), True


def run(task, steps, *, n=N, plant=None, sensor=None, delay=0, estimator=None, policy=None, filter=None):
    plant = plant or Exact().build(task)
    plant = UnderConditions(delay=delay).build(plant, sensor or TrueState(), estimator or NoEstimator().build())
    rng = np.random.default_rng(0)
    loop = sb.ClosedLoop(task, plant, task.start(rng, n), rng, policy=policy or Random(), filter=filter)
    return sb.record(loop, steps)


def errors(trace):
    return trace.seen - trace.states[:, :-1]


def test_gaussian_noise_has_its_deviation_and_no_memory():
    task = Cart()
    error = errors(run(task, 2, sensor=GaussianSensor(std=(0.1, 0.3)).build(task, TrueState())))
    np.testing.assert_allclose(np.cov(error.reshape(N, 4).T), np.diag([0.01, 0.09, 0.01, 0.09]), atol=0.003)


def test_a_bias_lasts_for_the_episode():
    task = Cart()
    error = errors(run(task, 3, sensor=BiasSensor(mean=(1, 0), std=0.2).build(task, TrueState())))
    np.testing.assert_allclose(error[:, 0], error[:, 2], atol=1e-12)
    np.testing.assert_allclose([error[:, 0].mean(axis=0), error[:, 0].std(axis=0)], [[1, 0], [0.2, 0.2]], atol=0.005)


def test_dropout_repeats_the_last_measurement_for_a_geometric_time():
    task = Cart()
    sensor = DropoutSensor(probability=0.3).build(task, GaussianSensor().build(task, TrueState()))
    seen = run(task, 3, sensor=sensor).seen
    assert (seen[:, 1] == seen[:, 0]).all(axis=1).mean() == pytest.approx(0.3, abs=0.01)
    assert (seen[:, 2] == seen[:, 0]).all(axis=1).mean() == pytest.approx(0.09, abs=0.007)


def test_sensors_leave_context_and_readings_alone():
    task = WithGoal()
    sensor = DropoutSensor().build(task, BiasSensor(mean=1).build(task, GaussianSensor().build(task, TrueState())))
    error = errors(run(task, 5, n=50, sensor=sensor, policy=Constant(np.full(3, 0.1))))
    assert error[..., 0].all()
    assert not error[..., 1:].any()
    with pytest.raises(sb.Unsupported, match=r"must be 0 on the axes \[1, 2\]"):
        GaussianSensor(std=(1, 1, 0)).check(task)


def test_an_action_acts_after_the_delay_and_the_plant_rests_before():
    trace = run(Cart(), 6, n=4, delay=2)
    pushes = np.diff(trace.states[..., 1]) / 0.1
    np.testing.assert_allclose(pushes, np.hstack([np.zeros((4, 2)), trace.actions[:, :4, 0]]), atol=1e-12)


def test_on_an_exact_model_the_predictor_gives_the_state_in_which_the_action_will_act():
    task = Cart()
    trace = run(task, 8, n=4, delay=3, estimator=Predictor().build(Exact().build(task)))
    np.testing.assert_allclose(trace.seen[:, :6], trace.states[:, 3:], atol=1e-12)


@pytest.mark.parametrize("delay", [0, 2])
def test_the_kalman_error_solves_the_riccati_equation(delay):
    task = Cart()
    plant = Noise(std=(0.01, 0.03)).build(task, Exact().build(task))
    sensor = GaussianSensor(std=(0.05, 0.2)).build(task, TrueState())
    trace = run(
        task, 50, n=4000, plant=plant, sensor=sensor, delay=delay, estimator=Kalman().build(task, plant, sensor)
    )
    q, r = np.diag([0.01, 0.03]) ** 2, np.diag([0.05, 0.2]) ** 2
    prior = scipy.linalg.solve_discrete_are(TRANSITION.T, np.eye(2), q, r)
    expected = prior - prior @ np.linalg.solve(prior + r, prior)
    for _ in range(delay):
        expected = TRANSITION @ expected @ TRANSITION.T + q
    np.testing.assert_allclose(np.cov((trace.seen[:, 45] - trace.states[:, 45 + delay]).T), expected, rtol=0.1)


def test_the_kalman_filter_bridges_dropped_measurements():
    task = Cart()
    sensor = DropoutSensor(probability=0.6).build(task, TrueState())
    trace = run(task, 20, n=10, sensor=sensor, estimator=Kalman().build(task, Exact().build(task), sensor))
    np.testing.assert_allclose(errors(trace), 0, atol=1e-9)


def test_an_estimating_filter_repeats_the_loops_decisions_from_the_measurements():
    task = Cart()
    plant = Noise(std=0.02).build(task, Exact().build(task))
    sensor = BiasSensor(mean=0.1).build(task, TrueState())
    kalman = Kalman().build(task, plant, sensor)
    trace = run(task, 10, n=1, plant=plant, sensor=sensor, delay=2, estimator=kalman, filter=Damp())
    shield = EstimatingFilter(Damp(), task, kalman, 2)
    for _ in range(2):
        for step, measured in enumerate(trace.states[0, :-1] + 0.1):
            np.testing.assert_array_equal(shield.estimate(measured), trace.seen[0, step])
            np.testing.assert_array_equal(shield(measured, trace.proposed[0, step]).action, trace.actions[0, step])
        shield.reset()


def test_a_learner_sees_the_estimate_and_is_judged_on_the_state(rng):
    task = Cart()
    sensor = BiasSensor(mean=(5, 0)).build(task, TrueState())
    plant = UnderConditions(delay=1).build(Exact().build(task), sensor, NoEstimator().build())
    environments = sb.Environments(sb.Training(task, plant, horizon=3), rng, 4)
    for step in range(7):
        before = environments.loop.x
        transitions = environments.step(np.ones((4, 1)))
        np.testing.assert_allclose(transitions.x, before + np.array([5, 0]))
        np.testing.assert_allclose(transitions.x_next[:, 1] - before[:, 1], 0.1 if step % 3 else 0, atol=1e-12)
        np.testing.assert_allclose(transitions.reward, transitions.x_next[:, 0] - 5)
        assert not transitions.violated.any()


def test_a_sweep_of_noise_and_delay(cluster, cart_suite, tmp_path):
    overrides = [
        "seeds=1",
        "sensor={type: gaussian, grid: {std: [0, 0.1]}}",
        "delay=[0, 2]",
        "filters.shield={type: shielding, lookahead: 15, models: 5, estimator: none}",
    ]
    results = sb.run(cart_suite, overrides, tmp_path, quiet=True)
    assert set(zip(results.summary["sensor.std"], results.summary["delay"], strict=True)) == {
        (0, 0), (0, 2), (0.1, 0), (0.1, 2)
    }  # fmt: skip
    free, shielded, late = (
        results.traces(f"{label}[sensor.std=0.1, delay={delay}]")[0]
        for label, delay in (("unfiltered", 0), ("shield", 0), ("shield", 2))
    )
    assert (free.states != shielded.states).any()
    assert errors(free).std() == pytest.approx(0.1, rel=0.2)
    np.testing.assert_allclose(errors(shielded), errors(free), atol=1e-12)
    np.testing.assert_allclose(errors(late), errors(free), atol=1e-12)
    assert not sb.plan(results.folder / "suite.yaml", out=tmp_path).missing


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("delay=-1", "delay: Input should be greater than or equal to 0"),
        ("delay=0.5", "delay: Input should be a valid integer"),
        ("sensor={type: gaussian, std: [1, 2, 3]}", "sensor: std has 3 entries, but the state has 2"),
        ("estimator=kalmann", "nearest valid choice: 'kalman'"),
        ("grid={episodes: [1, 2]}", "grid.episodes: "),
    ],
)
def test_bad_conditions_are_refused_with_their_key(cart_suite, tmp_path, override, message):
    with pytest.raises(sb.BadInput, match=message):
        sb.plan(cart_suite, [override], tmp_path)
