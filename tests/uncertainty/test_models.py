import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from toys import Cart

import shieldbench as sb
from shieldbench_plugins.tasks.mujoco.half_cheetah import HalfCheetah
from shieldbench_plugins.uncertainty.additive import Bounded, Noise
from shieldbench_plugins.uncertainty.parameters import Exact, UncertainParameters

CART = Cart()
CHEETAH = HalfCheetah()
N = 40_000
X = np.tile([0.0, 2.0], (N, 1))
U = np.zeros((N, 1))


def test_noise_grows_with_the_state(rng):
    model = Noise(std=0.1, growth=0.2).build(CART, Exact().build(CART))
    shift = model.step(X, U, noise=model.noise(rng, N)) - model.step(X, U)
    np.testing.assert_allclose(shift.std(axis=0), [0.1, 0.5], rtol=0.02)
    np.testing.assert_allclose(shift.mean(axis=0), 0, atol=0.01)
    assert model.disturbance_bound is None


def test_bounded_disturbance_fills_its_ball(rng):
    model = Bounded(bound=0.3).build(CART, Exact().build(CART))
    length = np.linalg.norm(model.step(X, U, noise=model.noise(rng, N)) - model.step(X, U), axis=1)
    assert 0.299 < length.max() <= model.disturbance_bound == 0.3
    assert (length < 0.15).mean() == pytest.approx(0.25, abs=0.01)


def test_positive_parameters_stay_positive(rng):
    assert UncertainParameters(mass={"std": 5}).build(CART).draw(rng, N).min() > 0


def test_redrawn_parameters_are_noise(rng):
    model = UncertainParameters(mass={"low": 1, "high": 3}, redraw=True).build(CART)
    assert model.draw(rng, 5).size == 0
    speeds = model.step(X, U + 1, noise=model.noise(rng, N))[:, 1] - 2
    assert speeds.mean() == pytest.approx(0.1 * np.log(3) / 2, rel=0.01)


@pytest.mark.parametrize("uncertain", [False, True])
def test_cheetah_agrees_with_gymnasium(uncertain, rng, tmp_path, monkeypatch):
    import mujoco

    monkeypatch.chdir(tmp_path)  # Gymnasium's model writes a log here
    env = gymnasium.make("HalfCheetah-v5").unwrapped
    model = UncertainParameters(body_mass={"std": 0.1}).build(CHEETAH)
    draw = model.draw(rng, 1) if uncertain else None
    if uncertain:
        env.model.body_mass[1:] = draw[0]
        mujoco.mj_setConst(env.model, env.data)
    env.reset(seed=0)
    for u in CHEETAH.random_actions(rng, 100):
        x = env.state_vector()[None]
        env.data.qacc_warmstart[:] = 0
        observation, reward, *_ = env.step(u)
        x_next = model.step(x, u[None], draw)
        np.testing.assert_allclose(CHEETAH.observe(x_next)[0], observation, atol=1e-9)
        assert CHEETAH.reward(x, u[None], x_next)[0] == pytest.approx(reward, abs=1e-9)
        assert CHEETAH.margin(x_next)[0] == pytest.approx(2 - env.data.qvel[0], abs=1e-9)


def test_cheetah_step_is_pure(rng):
    model = UncertainParameters(body_mass={"std": 0.1}).build(CHEETAH)
    x = CHEETAH.start(rng, 300)
    u = CHEETAH.random_actions(rng, 300)
    draws = model.draw(rng, 300)
    first = model.step(x, u, draws)
    order = rng.permutation(300)[:50]
    np.testing.assert_array_equal(model.step(x[order], u[order], draws[order]), first[order])


@pytest.mark.filterwarnings("ignore:.*(infinity|spec)")
def test_training_environment_is_valid_and_charges_for_a_crash():
    task = Cart(crash_at=1)
    env = sb.TaskEnv(sb.Training(task, Exact().build(task), horizon=100))
    check_env(env)
    env.reset(seed=0)
    steps = [env.step(np.ones(1))]
    while not steps[-1][2]:
        steps.append(env.step(np.ones(1)))
    assert steps[-1][1] == pytest.approx(steps[-1][0][0] - 5 * (100 - len(steps)), abs=1e-5)
