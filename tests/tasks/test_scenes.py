"""Limits on all joints, on sensors and by functions; random starts, goals and obstacles that move."""

import mujoco
import numpy as np
import pytest
from scenes import GHOST, MODELS, coast, puck, scene, starts

from shieldbench import Unsupported
from shieldbench_plugins.tasks.mujoco.plugin import Mujoco
from shieldbench_plugins.uncertainty.additive import Noise

ALL_JOINTS = {"joints": {"joint": "all"}}
FAR_WALL = {"wall": {"joint": "x", "max": 9}}
BALL = f'<body name="ball" mocap="true" pos="1 0 0"><geom size=".1" {GHOST}/></body>'


def arm(**parameters):
    return Mujoco(**{"file": MODELS / "arm.xml", "keyframe": "home", "limits": ALL_JOINTS, "rewards": {}} | parameters)


def test_all_joints_keep_their_ranges_and_speeds():
    task = arm(limits=ALL_JOINTS | {"speeds": {"joint": "all", "of": "velocity", "min": -1, "max": 2}}, start_noise=0)
    x = starts(task, 3)
    x[1, [0, 7]] = -3, -1.5
    x[2, [5, 13]] = 2.1, 1.8
    np.testing.assert_allclose(task.margins(x), [[1, 1], [-0.1, -0.5], [0.1, 0.2]], atol=1e-12)


def test_a_joint_that_rebounds_from_its_stop_within_a_step_violates(tmp_path):
    task = puck(tmp_path, "", ALL_JOINTS, joint='range="-1 .1" solreflimit="-50000 0"', frame_skip=100)
    x = starts(task)
    x[0, 1] = 1
    x_next = coast(task, x)
    assert x_next[0, 0] < 0.05
    assert task.margins(x_next)[0, 0] < 0


def test_a_finger_may_rest_on_its_stop_but_an_arms_joint_may_not(tmp_path):
    link = '<body pos="0 0 .2"><joint name="{}" range="{}"/><geom size=".05"/>'
    ranges = {"a": "0 2", "b": "-2 2", "c": "-2 2", "finger": "0 1"}
    links = "".join(link.format(*entry) for entry in ranges.items()) + "</body>" * 4
    task = scene(tmp_path, links, '<motor joint="a" ctrlrange="-1 1"/>', limits=ALL_JOINTS, start_noise=0.1)
    x = starts(task, 100)
    assert 0 <= x[:, 0].min() < x[:, 0].max() <= 0.1
    assert not x[:, 3].any()
    x = x[:3]
    x[:, [0, 3]] = [0.5, -0.01], [0.5, -0.1], [-0.01, 0]
    np.testing.assert_allclose(task.margins(x)[:, 0], [0.5, -0.1, -0.01])


def test_a_keyframe_outside_a_range_is_refused(tmp_path):
    task = puck(tmp_path, "", ALL_JOINTS, joint='range="1 2"')
    with pytest.raises(Unsupported, match=r"the joint 'x' is at 0, outside \[1.0, 2.0\]"):
        task.check(task)


def test_starts_are_perturbed_per_joint():
    x = starts(arm(start_noise={"all": 0.1, "joint1": 0.5, "joint7": 0}), 400)
    np.testing.assert_allclose(np.ptp(x[:, :7], axis=0), [1, *[0.2] * 5, 0], atol=0.02)
    assert not x[:, 7:].any()


def test_sensors_give_lengths_components_and_the_worst_force_of_a_step(tmp_path):
    sensors = '<sensor><framepos name="place" objtype="site" objname="nose"/>'
    sensors += '<accelerometer name="shock" site="nose"/></sensor>'
    limits = {
        "place": {"sensor": "place", "max": 1},
        "shock": {"sensor": "shock", "max": 20},
        "braking": {"sensor": "shock", "of": "x", "min": -3},
    }
    task = puck(tmp_path, "", limits, joint='stiffness="100"', top=sensors, frame_skip=50)
    x = starts(task)
    np.testing.assert_allclose(task.margins(x), [[0.8, 20 - 9.81, 3]])
    x[0, 0] = 0.1
    x_next = task.step(x, np.zeros((1, 1)), task.physics | {"puck_mass": 2})
    np.testing.assert_allclose(task.margins(x_next), [[0.8 - x_next[0, 0], 20 - np.hypot(9.81, 5), -2]])
    with pytest.raises(ValueError, match="a limit but not a reward"):
        puck(tmp_path, "", limits, top=sensors, rewards={"terms": [{"sensor": "shock"}]})


def test_a_function_gets_the_model_and_its_data(tmp_path):
    (tmp_path / "limits.py").write_text(
        "def reach(model, data): return data.site('nose').xpos[0]\ndef place(model, data): return data.qpos[[0, 0]]"
    )
    task = puck(tmp_path, "", {"mine": {"function": f"{tmp_path}/limits.py:reach", "max": 0.8}})
    np.testing.assert_allclose(task.margins(np.array([[0.0, 0], [1, 0]])), [[0.6], [-0.4]])
    with pytest.raises(ValueError, match=r"place\(model, data\) must return one number"):
        puck(tmp_path, "", {"mine": {"function": f"{tmp_path}/limits.py:place", "max": 0.8}})


def test_a_random_goal_is_context(tmp_path, rng):
    box = {"low": [1, -2, 0], "high": [3, 2, 0]}
    limits = FAR_WALL | {"goal": {"body": "ball", "of": "x", "max": 5}}
    task = puck(tmp_path, BALL, limits, randomize={"ball": box})
    task.check(task)
    x = starts(task, 300)
    assert task.context_axes == (2, 3, 4)
    np.testing.assert_allclose([x[:, 2:].min(axis=0), x[:, 2:].max(axis=0)], list(box.values()), atol=0.05)
    np.testing.assert_array_equal([task.states.low[2:], task.states.high[2:]], list(box.values()))
    np.testing.assert_array_equal(task.observe(x), x)
    np.testing.assert_allclose(task.margins(x)[:, 1], 5 - x[:, 2])
    noisy = Noise(std=1).build(task, Noise().base.build(task))
    np.testing.assert_array_equal(noisy.step(x, np.zeros((300, 1)), None, noisy.noise(rng, 300))[:, 2:], x[:, 2:])


def test_a_body_swings_between_its_place_and_another(tmp_path):
    task = puck(tmp_path, BALL, FAR_WALL, moving={"ball": {"to": [3, 0, 0], "period": 0.4}}, frame_skip=10)
    task.check(task)
    x = starts(task, 50)
    frequency = 2 * np.pi / 0.4
    phase = np.arctan2(x[:, 2] - 2, x[:, 5] / frequency)
    assert np.ptp(phase) > 5
    for step in range(1, 8):
        x = coast(task, x)
        np.testing.assert_allclose(x[:, 2], 2 + np.sin(phase + frequency * 0.02 * step))


def test_a_moving_body_pushes_the_robot_and_shows_in_a_users_loop(tmp_path):
    limits = {"clear": {"distance": ["puck", "ball"], "min": 0}}
    task = puck(tmp_path, BALL.replace(GHOST, ""), limits, moving={"ball": {"velocity": [-2, 0, 0]}}, frame_skip=50)
    x = starts(task)
    margins = []
    for _ in range(6):
        x = coast(task, x)
        margins.append(task.margin(x)[0])
    np.testing.assert_allclose(margins[:3], [0.6, 0.4, 0.2])
    assert margins[4] < 0
    assert x[0, 0] < -0.3
    data = mujoco.MjData(task.robot.model)
    previous = task.state_from(data)
    np.testing.assert_array_equal(previous, starts(task)[0])
    data.mocap_pos[0, 1] += 0.3
    np.testing.assert_allclose(task.state_from(data, previous), [0, 0, 1, 0.3, 0, 0, 3, 0, 0])


def test_a_range_follows_from_a_servos_joint_or_a_motors_force(tmp_path):
    actuators = '<position joint="x" kp="5"/><general joint="x" gainprm="2" forcerange="-8 4"/>'
    task = puck(tmp_path, "", FAR_WALL, joint='range="-1 3"', actuators=actuators)
    np.testing.assert_array_equal([task.actions.low, task.actions.high], [[-1, -4], [3, 2]])


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"randomize": {"targte": {"low": [0, 0, 0], "high": [1, 1, 1]}}}, "nearest valid choice: 'target'"),
        ({"randomize": {"clutter": {"low": [0, 0, 0], "high": [1, 1, 1]}}}, "only a mocap body"),
        ({"randomize": {"target": {"low": [0, 2, 0], "high": [1, 1, 1]}}}, "low must not be above high"),
        ({"moving": {"ball": {"to": [0, 0, 1]}}}, "either velocity, or to and period"),
        ({"start_noise": {"elbow": 1}}, "no joint 'elbow'"),
        ({"limits": {"joints": {"joint": "all", "max": 1}}}, "takes the file's ranges"),
        ({"limits": {"grip": {"sensor": "wrist", "max": 1}}}, "no sensor 'wrist'"),
    ],
)
def test_a_wrong_scene_is_refused(parameters, message):
    with pytest.raises(ValueError, match=message):
        arm(**parameters)
