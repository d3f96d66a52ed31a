import numpy as np
import pytest
from sklearn.gaussian_process import GaussianProcessRegressor, kernels

from shieldbench import Log, Policy
from shieldbench.store.codec import decode, encode
from shieldbench_plugins.studies.plateau.controllers import PlateauNominal
from shieldbench_plugins.studies.plateau.task import Plateau
from shieldbench_plugins.tasks.mujoco.half_cheetah import HalfCheetah
from shieldbench_plugins.uncertainty.additive import Noise
from shieldbench_plugins.uncertainty.learned.ensemble import DeepEnsemble
from shieldbench_plugins.uncertainty.learned.linear import BayesianLinear
from shieldbench_plugins.uncertainty.learned.process import GaussianProcess, Kernel, PosteriorPaths
from shieldbench_plugins.uncertainty.parameters import Exact

TASK = Plateau()
PLANT = Noise(std=0.03).build(TASK, Exact().build(TASK))


@pytest.fixture(
    scope="module",
    params=[BayesianLinear(degree=3), GaussianProcess(tuning=150), DeepEnsemble()],
    ids=lambda plugin: plugin.plugin_name,
)
def fitted(request):
    log = Log()
    return decode(encode(request.param.build(TASK, PLANT, None, np.random.default_rng(0), log))), log.facts


def test_the_error_nears_the_noise_and_the_intervals_are_calibrated(fitted):
    _, facts = fitted
    assert 0.028 < facts["held_out_error"] < 0.04
    assert facts["coverage_90"] == pytest.approx(0.9, abs=0.04)
    assert facts["calibration_error"] < 0.04


def test_a_draw_is_one_function_however_it_is_evaluated(fitted, rng):
    model, _ = fitted
    x = TASK.states.sample(rng, 60)
    u = TASK.random_actions(rng, 60)
    sample = model.sample(rng, 60, noisy=False)
    together = sample.step(x, u)
    assert model.step(x, u, sample.draws) == pytest.approx(together[np.arange(60), np.arange(60)], abs=1e-5)
    assert sample.step(x + 1e-4, u) == pytest.approx(together, abs=3e-4)
    assert together.mean(axis=1) == pytest.approx(model.step(x, u), abs=0.02)


def test_the_draws_disagree_away_from_the_data(fitted, rng):
    model, _ = fitted
    near, far = model.sample(rng, 100, noisy=False).step(np.array([[0.0, 0], [6, 6]]), np.zeros((2, 2))).std(axis=1)
    assert (far > 3 * near).all()


def test_the_paths_have_the_exact_posteriors_moments(rng):
    inputs = rng.uniform(-2, 2, (15, 2))
    queries = rng.uniform(-3, 3, (6, 2))
    output = np.sin(inputs).sum(axis=1)
    lengths = np.array([0.8, 1.5])
    paths = PosteriorPaths.condition(Kernel(2.0, lengths, 0.05), inputs, output, waves=1000, members=4000, rng=rng)
    exact = GaussianProcessRegressor(2.0 * kernels.RBF(lengths), alpha=0.05, optimizer=None).fit(inputs, output)
    mean, covariance = exact.predict(queries, return_cov=True)
    assert paths.mean(queries) == pytest.approx(mean)
    assert np.cov(paths(queries, np.arange(4000))) == pytest.approx(covariance, abs=0.15)


def test_linear_dynamics_are_recovered_from_episodes(rng):
    task = Plateau(slope=0)
    log = Log()
    BayesianLinear().build(task, Exact().build(task), PlateauNominal().build(task), rng, log)
    assert log.facts["held_out_error"] < 1e-5


class Still(Policy):
    def __call__(self, x):
        return np.zeros((len(x), 6))


def test_the_cheetah_is_learned_from_its_observation(rng):
    task = HalfCheetah()
    log = Log()
    model = BayesianLinear(held_out=200).build(task, Exact().build(task), Still(), rng, log)
    x = task.start(rng, 3)
    u = task.random_actions(rng, 3)
    ahead = 50 * np.eye(18)[0]
    assert model.step(x + ahead, u) == pytest.approx(model.step(x, u) + ahead)
    assert log.facts["coverage_90"] == pytest.approx(0.9, abs=0.05)
