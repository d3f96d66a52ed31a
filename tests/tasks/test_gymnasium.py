from pathlib import Path

import gymnasium
import numpy as np
import pytest

from shieldbench import Unsupported
from shieldbench_plugins.tasks.gymnasium.plugin import Gymnasium
from shieldbench_plugins.uncertainty.additive import Noise

OWN = Path(__file__).with_name("files") / "corridor.py"
FIRST = {"first": {"observation": 0, "max": 1}}


def episode(task, u, steps):
    states = [task.start(np.random.default_rng(0), 1)]
    for _ in range(steps):
        states.append(task.step(states[-1], np.array([u], float), {}))
    return np.concatenate(states)


@pytest.mark.parametrize("name", ["CartPole-v1", "Pendulum-v1", "Acrobot-v1", "FrozenLake-v1", "Blackjack-v1"])
def test_interleaved_episodes_equal_gymnasium(name, rng):
    task = Gymnasium(id=name, limits=FIRST)
    envs = [gymnasium.make(name) for _ in range(3)]
    task.check(task)
    continuous = name == "Pendulum-v1"
    x = task.start(np.random.default_rng(1), 3)
    for env, seed in zip(envs, np.random.default_rng(1).integers(2**31, size=3), strict=True):
        env.reset(seed=int(seed))
    for _ in range(40):
        u = task.random_actions(rng, 3)
        before = x
        x = task.step(x, u, {})
        for row in np.flatnonzero(~task.crashed(before)):
            observation, reward, terminated, *_ = envs[row].step(
                u[row].astype(np.float32) if continuous else int(u[row, 0])
            )
            flat = gymnasium.spaces.flatten(envs[row].observation_space, observation)
            np.testing.assert_array_equal(task.observe(x)[row], flat)
            assert (task.reward(before, u, x)[row], task.crashed(x)[row]) == (reward, terminated)


def test_a_step_from_an_earlier_state_repeats_itself():
    task = Gymnasium(make=f"{OWN}:Corridor")
    states = episode(task, [1], 8)
    np.testing.assert_array_equal(task.step(states[:-1], np.ones((8, 1)), {}), states[1:])


def test_info_function_and_observation_agree_on_violations():
    limits = {
        "cost": {"info": "cost"},
        "flag": {"function": f"{OWN}:is_past_the_door"},
        "measured": {"function": f"{OWN}:place", "max": 1},
        "seen": {"observation": 0, "max": 1},
    }
    task = Gymnasium(make=f"{OWN}:Corridor", limits=limits, termination="end")
    states = episode(task, [1], 12)
    margins = task.margins(states)
    past = states[:, :1] > 1
    assert past.any() and not past.all() and ((margins < 0) == past).all()
    np.testing.assert_array_equal(margins[:, 2], 1 - states[:, 0])


def test_termination_is_a_failure_or_an_end():
    failing, ending = (
        Gymnasium(make=f"{OWN}:Corridor", options={"length": 1}, termination=t) for t in ("failure", "end")
    )
    failed = episode(failing, [1], 15)
    ended = episode(ending, [1], 15)
    assert failing.crashed(failed)[-1] and failing.margin(failed)[-1] < 0 and failing.crash_reward < -1.8
    assert not ending.crashed(ended).any() and (ending.margin(ended) < 0).sum() == 1
    assert ending.reward(ended, np.ones((16, 1)), ended)[-1] == 0


def test_discrete_actions_lie_equally_far_apart():
    task = Gymnasium(make=f"{OWN}:Corridor")
    assert task.choices.tolist() == [[-1], [0], [1]]
    np.testing.assert_allclose(task.distance(task.choices, task.choices[:1]), [0, 1, 1])


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"id": "CartPole-v1"}, "info has no 'cost'"),
        ({"id": "CartPole-v1", "limits": {"a": {"observation": 4, "max": 1}}}, "only 4 entries"),
        ({"id": "CartPole-v1", "limits": FIRST, "options": {"colour": 1}}, "cannot make CartPole-v1"),
        ({"make": f"{OWN}:Unseeded"}, "all its randomness from np_random"),
        ({"make": "builtins:dict"}, "not a Gymnasium environment"),
        ({}, "either id or make"),
    ],
)
def test_bad_input_names_its_cause(parameters, message):
    with pytest.raises(ValueError, match=message):
        Gymnasium(**parameters)


def test_nothing_can_be_added_to_its_state():
    with pytest.raises(Unsupported, match="cannot be set"):
        Noise().check(Gymnasium(make=f"{OWN}:Corridor"))
