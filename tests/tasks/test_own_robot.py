import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from shieldbench_plugins.tasks.mujoco.plugin import Mujoco
from shieldbench_plugins.uncertainty.additive import Bounded, Noise
from shieldbench_plugins.uncertainty.offset import Offset
from shieldbench_plugins.uncertainty.parameters import UncertainParameters

ROVER = Path(__file__).with_name("files") / "rover.xml"
SPEED = {"speed": {"speed": "forward", "max": 1}}


def rover(limits=SPEED, **parameters):
    return Mujoco(**{"file": ROVER, "limits": limits, "rewards": {"terms": [{"speed": "forward"}]}, **parameters})


@pytest.mark.parametrize(
    ("factors", "mass", "damping", "gear"),
    [
        ({}, 2, 1, 3),
        ({"cart_mass": 2, "damping": 3, "drive_gear": 0.5}, 4, 3, 1.5),
        ({"mass": 0.5, "gear": 2}, 1, 1, 6),
    ],
)
def test_a_damped_cart_follows_its_closed_form(factors, mass, damping, gear):
    task = rover(rewards={"terms": [{"speed": "forward", "weight": 2}], "alive": 1, "control_cost": 0.1})
    x = np.zeros((1, 5))
    u = np.array([[2.0]])
    x_next = UncertainParameters(**factors).build(task).step(x, u)
    fastest = 2 * gear / damping
    lag = mass / damping
    speed = fastest * (1 - np.exp(-0.05 / lag))
    mean_speed = (fastest * 0.05 - lag * speed) / 0.05
    assert x_next[0, 2] == pytest.approx(speed, rel=1e-6)
    assert task.margins(x_next)[0, 0] == pytest.approx(1 - mean_speed, rel=1e-6)
    assert task.reward(x, u, x_next)[0] == pytest.approx(2 * mean_speed + 1 - 0.4, rel=1e-6)


def test_named_quantities_follow_the_geometry():
    limits = {
        "rail": {"joint": "rail", "min": -1, "max": 2},
        "swing": {"joint": "shoulder", "of": "velocity", "max": 4, "scale": 4},
        "tip": {"site": "tip", "of": "z", "max": 0},
        "tilt": {"body": "arm", "of": "tilt", "max": 0.9, "fatal": True},
        "tip_speed": {"site": "tip", "of": "speed", "max": 0},
    }
    task = rover(limits, keyframe="raised", start_noise=0)
    x = task.start(np.random.default_rng(0), 1)
    x[0, 3] = 3
    np.testing.assert_allclose(task.margins(x), [[1.5, 0.25, 0.5 * np.cos(1), -0.1, 0]], atol=1e-12)
    assert task.constraints == tuple(limits)
    assert task.crashed(np.vstack([x, 0 * x])).tolist() == [True, False]
    x_next = task.step(x, np.zeros((1, 1)), task.physics)
    chord = 2 * 0.5 * np.sin(abs(x_next[0, 1] - 1) / 2)
    assert task.margins(x_next)[0, 4] == pytest.approx(-chord / 0.05, rel=1e-6)


def test_a_crash_does_not_pay_when_rewards_are_negative():
    far_target = {"terms": [{"joint": "rail", "target": 5}]}
    assert rover(rewards=far_target).crash_reward < -5
    assert rover(rewards=far_target, after_crash=-7).crash_reward == -7
    assert Mujoco(id="Hopper-v5").crash_reward == 0


@pytest.mark.parametrize("plant", [Noise(std=0.1), Bounded(bound=0.1), Offset(std=0.1)])
def test_disturbances_leave_the_recorded_speed_alone(plant, rng):
    task = rover()
    model = plant.build(task, UncertainParameters().build(task))
    x = task.start(rng, 5)
    u = task.random_actions(rng, 5)
    moved = model.step(x, u, model.draw(rng, 5), model.noise(rng, 5)) != model.step(x, u)
    assert moved.all(axis=0).tolist() == moved.any(axis=0).tolist() == [True] * 4 + [False]


def test_the_file_travels_with_what_it_includes():
    assert {path.name for path in rover().file.parts()} == {"rover.xml", "arm.xml"}


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"limits": {"a": {"joint": "rial", "max": 1}}}, "no joint 'rial'; nearest valid choice: 'rail'"),
        ({"limits": {"a": {"body": "cart", "max": 1}}}, "needs 'of'"),
        ({"limits": {"a": {"joint": "rail"}}}, "needs min, max or both"),
        ({"limits": {"a": {"joint": "rail", "min": 2, "max": 1}}}, "must be below max"),
        ({"limits": {}}, "needs limits"),
        ({"rewards": None}, "needs rewards"),
        ({"keyframe": "lowered"}, "no key 'lowered'"),
        ({"file": __file__}, "XML"),
        ({"file": None, "id": "CartPole-v1"}, "not a MuJoCo environment"),
        ({"file": None, "id": "Hoper-v5"}, "Did you mean: `Hopper`"),
        ({"file": None, "id": "Ant-v5", "limits": {"a": {"joint": "root", "max": 1}}}, "several axes"),
    ],
)
def test_bad_input_names_its_cause(parameters, message):
    with pytest.raises(ValueError, match=message):
        rover(**parameters)


def test_a_picture_follows_the_robot():
    script = f"""
import numpy as np
from shieldbench_plugins.tasks.mujoco.plugin import Mujoco
task = Mujoco(file={str(ROVER)!r}, limits={SPEED}, rewards={{}})
picture = task.render(np.array([50.0, 0, 0, 0, 0]))
assert picture.dtype == np.uint8 and picture.shape[2] == 3
assert (picture[..., 0] > 2 * picture[..., 1].astype(int) + 40).mean() > 0.01, "the red cart is not in view"
"""
    subprocess.run([sys.executable, "-c", script], env=os.environ | {"MUJOCO_GL": "osmesa"}, check=True)
