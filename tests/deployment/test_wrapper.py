import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env
from toys import Cart, Fixed

import shieldbench as sb


def pole():
    return gymnasium.make("InvertedPendulum-v5")


@pytest.mark.filterwarnings("ignore:.*(unwrapped|infinity|symmetric and normalized)")
def test_gymnasiums_checker_passes(export):
    check_env(sb.FilterWrapper(pole(), export("pole")), skip_render_check=True)


def test_stable_baselines3_trains_without_a_fall(export):
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_util import make_vec_env

    def train(**wrapping):
        steps = []
        agent = PPO("MlpPolicy", make_vec_env(pole, 2, seed=0, **wrapping), n_steps=64, n_epochs=1, seed=0)
        before = agent.policy.parameters_to_vector()
        agent.learn(128, lambda seen, _: not steps.extend(seen["infos"]))
        assert (agent.policy.parameters_to_vector() != before).any()
        return len(agent.ep_info_buffer), steps

    falls, steps = train(wrapper_class=sb.FilterWrapper, wrapper_kwargs={"filter": export("pole")})
    assert falls == 0 < train()[0]
    assert {step["filter_status"] for step in steps} == {sb.Status.PASSED, sb.Status.MODIFIED}


class Echo(gymnasium.Env):
    """Keeps the action that it was given."""

    observation_space = spaces.Box(-1, 1, (2,))

    def __init__(self, action_space):
        self.action_space = action_space

    def reset(self, *, seed=None, options=None):
        return np.zeros(2, np.float32), {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.taken = action
        return np.zeros(2, np.float32), 1.0, False, False, {"own": 1}


def step(space, proposed, shield, **options):
    env = sb.FilterWrapper(Echo(space), shield, task=Cart(), **options)
    env.reset()
    _, reward, _, _, info = env.step(proposed)
    assert info["own"] == 1
    return np.ravel(env.unwrapped.taken).item(), reward, info["filter_status"], info["filter_correction"]


@pytest.mark.parametrize(
    ("space", "proposed", "shield", "options", "expected"),
    [
        (spaces.Box(-1, 1), [0.5], Fixed(0.5), {}, (0.5, 1, 0, 0)),
        (spaces.Box(-1, 1), [1], Fixed(-0.5), {"penalty": 2}, (-0.5, -2, 1, 1.5)),
        (spaces.Box(-1, 1), [1], Fixed(-1, False), {}, (-1, 1, 2, 2)),
        (spaces.Box(-1, 1), [50], Fixed(1), {}, (1, 1, 1, 0)),
        (spaces.Box(-1, 1), [1 + 1e-7], Fixed(1), {}, (1, 1, 0, 0)),
        (spaces.Box(0, 10), [-1], Fixed(0), {"rescale": False}, (0, 1, 0, 0)),
        (spaces.Box(0, 10), [10], Fixed(0), {"rescale": True}, (5, 1, 1, 1)),
        (spaces.Box(0, 10), [1], Fixed(-1), {"rescale": False}, (0, 1, 2, 1)),
        (spaces.Discrete(3, start=5), 7, Fixed(-1), {"choices": [-1, 0, 1]}, (5, 1, 1, 2)),
        (spaces.Discrete(3), 2, Fixed(-0.8), {"choices": [-1, 0, 1]}, (0, 1, 2, 2)),
        (spaces.MultiDiscrete([3], start=[-1]), [1], Fixed(-1), {}, (-1, 1, 1, 2)),
    ],
)
def test_the_environment_takes_the_filters_action_and_the_status_says_if_it_cannot(
    space, proposed, shield, options, expected
):
    assert step(space, proposed, shield, **options) == expected


@pytest.mark.parametrize(
    ("space", "proposed", "shield", "options", "words"),
    [
        (spaces.Box(0, 10), [1], Fixed(0), {}, "rescale=True"),
        (spaces.Box(-1, 1, (2,)), [1], Fixed(0), {}, "have 2 numbers"),
        (spaces.Discrete(2), 0, Fixed(0), {}, "choices="),
        (spaces.Text(3), "a", Fixed(0), {}, "must be a Box"),
        (spaces.Box(-1, 1), [1], Fixed(0), {"state": lambda env, observation: [1]}, "state of 2 numbers"),
        (spaces.Box(-1, 1), [1], Fixed(np.nan), {}, "NaN or out of bounds"),
        (spaces.Box(-1, 1), [np.nan], Fixed(0), {}, "cannot filter"),
        (spaces.Box(-1, 1), [np.inf], Fixed(0), {}, "cannot filter"),
    ],
)
def test_misfits_are_refused(space, proposed, shield, options, words):
    with pytest.raises((ValueError, FloatingPointError), match=words):
        step(space, proposed, shield, **options)
