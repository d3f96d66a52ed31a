"""`go_to` and `hold` on arms and multirotors, with real MuJoCo."""

import re

import numpy as np
import pytest
from scenes import MODELS, scene, starts

from shieldbench import Unsupported
from shieldbench.store.codec import decode, encode
from shieldbench_plugins.policies.robots.plugin import GoTo, Hold
from shieldbench_plugins.tasks.mujoco.plugin import Mujoco
from shieldbench_plugins.uncertainty.parameters import Exact, UncertainParameters

REWARD = {"terms": [{"distance": ["tool", "target"], "weight": -1}]}
GOALS = {"low": [0.3, -0.2, 0.5], "high": [0.5, 0.3, 0.7]}
ARM = (MODELS / "arm-robot.xml").read_text()
DRONE = (MODELS / "drone.xml").read_text().replace('"centre"', '"tool"')
TARGET = '<worldbody><body name="target" mocap="true"/></worldbody></mujoco>'
FINGERS = "".join(
    f"""<body pos="0 {side * 0.03} .05"><joint name="{name}" type="slide" axis="0 {side} 0" range="0 .04"/>
    <geom type="sphere" size=".01" mass=".02"/></body>"""
    for name, side in (("left", 1), ("right", -1))
)
GRIPPER = """<tendon><fixed name="grip"><joint joint="left" coef=".5"/><joint joint="right" coef=".5"/></fixed></tendon>
<equality><joint joint1="left" joint2="right"/></equality>
<actuator><position tendon="grip" kp="100" kv="10" ctrlrange="0 .04"/></actuator><keyframe>"""


def with_actuators(element):
    return re.sub(r'<position name="servo(\d)".*/>', element, ARM)


ARMS = {
    "servos": ARM,
    "motors": with_actuators(r'<motor joint="joint\1" gear="100" ctrlrange="-1 1"/>'),
    "velocity servos": with_actuators(r'<velocity joint="joint\1" kv="30" gear="2" ctrlrange="-5 5"/>'),
    "lagging servos": with_actuators(r'<position joint="joint\1" kp="500" kv="40" timeconst=".02"/>').replace(
        "<key ", '<key act="-0.85 0.5 0 1.4 0 0.8 0" '
    ),
    "light servos": ARM.replace('armature="0.25"', 'armature="0.005"').replace('"-40 40"', '"-6 6"'),
    "gripper": ARM.replace('<site name="tool" size="0.01"/>', '<site name="tool"/>' + FINGERS)
    .replace("<keyframe>", GRIPPER)
    .replace('0.8 0" ctrl', '0.8 0 .04 .04" ctrl')
    .replace('0.8 0"/>', '0.8 0 .04"/>'),
}
MOMENTS = """<actuator><motor site="tool" gear="0 0 1 0 0 0" ctrlrange="0 20"/>
<motor site="tool" gear="0 0 0 -.1 0 0" ctrlrange="-1 1"/><motor site="tool" gear="0 0 0 0 .1 0" ctrlrange="-1 1"/>
<motor site="tool" gear="0 0 0 0 0 .1" ctrlrange="-1 1"/></actuator>"""
DRONES = {"rotors": DRONE, "moments": re.sub("<actuator>.*</actuator>", MOMENTS, DRONE, flags=re.DOTALL)}


def robot(folder, text, goals=GOALS):
    is_arm = "joint1" in text
    path = folder / "robot.xml"
    path.write_text(text.replace("</mujoco>", TARGET) if is_arm else text)
    limits = {"joints": {"joint": "all"}} if is_arm else {"floor": {"distance": ["drone", "floor"], "min": 0}}
    return Mujoco(file=path, keyframe=0, frame_skip=3, randomize={"target": goals}, limits=limits, rewards=REWARD)


def run(model, policy, x, seconds, draw=None):
    return model.rollout(x, lambda _, rows: policy(rows), round(seconds / 0.03), draw)


@pytest.mark.parametrize("text", (ARMS | DRONES).values(), ids=list(ARMS | DRONES))
def test_go_to_goes_straight_there_and_hold_stops_on_the_way(text, tmp_path):
    task = robot(tmp_path, text)
    model = Exact().build(task)
    go_to = GoTo(site="tool", target="target")
    go_to.check(task)
    x = starts(task, 4)
    path = run(model, go_to.build(task), x, 6 if text in DRONES.values() else 3.5)
    states = path.reshape(-1, x.shape[1])
    assert task.goal_gauge.at(path[-1]).max() < 0.01
    assert task.margin(states).min() > 0
    tool, _ = task.robot.simulator.frames(states, "site", task.robot.model.site("tool").id)
    travelled = np.linalg.norm(np.diff(tool.reshape(len(path), 4, 3), axis=0), axis=2).sum(axis=0)
    assert (travelled < 1.15 * task.goal_gauge.at(x)).all()

    nq = task.robot.model.nq
    velocities = slice(nq, nq + task.robot.model.nv)
    assert np.abs(path[15, :, velocities]).max() > 0.2
    held = run(model, Hold().build(task, model), path[15], 3 if text in DRONES.values() else 0.6)
    assert np.abs(held[-1, :, velocities]).max() < 0.01


@pytest.mark.parametrize("text", [ARMS["servos"], ARMS["motors"], DRONE], ids=["servos", "motors", "drone"])
def test_hold_stays_under_a_load_that_it_does_not_know(text, tmp_path, rng):
    task = robot(tmp_path, text)
    belief = UncertainParameters(payload_mass={"low": 1, "high": 2}).build(task)
    loads = np.array([[1.0], [2.0]])
    x = starts(task, 2)

    def drift(assumed):
        path = run(belief, decode(encode(Hold().build(task, assumed))), x, 6, loads)
        return np.abs(path[-1] - path[100])[:, :7].max()

    assert drift(belief) < 1e-3
    assert drift(UncertainParameters(payload_mass=1.5).build(task)) > 1e-2


def test_a_target_may_be_a_position_and_the_speed_is_kept(tmp_path):
    task = robot(tmp_path, ARM)
    path = run(
        Exact().build(task), GoTo(site="payload", target=(0.4, 0.2, 0.6), speed=0.2).build(task), starts(task), 5
    )
    tool, _ = task.robot.simulator.frames(path[:, 0], "body", task.robot.model.body("payload").id)
    np.testing.assert_allclose(tool[-1], [0.4, 0.2, 0.6], atol=0.005)
    assert np.linalg.norm(tool[40] - tool[20]) / 0.6 == pytest.approx(0.2, rel=0.05)


def test_a_goal_out_of_reach_is_refused(tmp_path):
    task = robot(tmp_path, ARM, {"low": [0, 1.2, 0.34], "high": [0, 1.2, 0.34]})
    with pytest.raises(Unsupported, match=r"out of reach .* 'tool' gets no nearer to \[0.0, 1.2, 0.34\] than 0.30 m"):
        GoTo(site="tool", target="target").check(task)
    GoTo(site="tool", target=(-0.6, 0.6, 0.4)).check(task)


@pytest.mark.parametrize(
    ("text", "site", "message"),
    [
        (ARM, "tol", "no geom, site or body 'tol'; nearest valid choice: 'tool'"),
        (ARM, "base", "no driven joint moves 'base'"),
        (re.sub('<position name="servo2".*', "", ARM).replace('ctrl="-0.85 0.5', 'ctrl="-0.85'), "tool", "'joint2'"),
        (
            with_actuators(r'<damper name="brake\1" joint="joint\1" ctrlrange="0 1"/>'),
            "tool",
            "cannot drive the actuator 'brake1', which has the gain type affine",
        ),
        (DRONE.replace("0 5.5", "0 2"), "tool", "cannot hold the robot's weight"),
        (DRONE, "pillar1", "'pillar1' is not on the multirotor"),
    ],
    ids=["name", "fixed", "passive", "damper", "weak", "elsewhere"],
)
def test_what_go_to_cannot_drive_is_refused(text, site, message, tmp_path):
    with pytest.raises(Unsupported, match=message):
        GoTo(site=site, target="target").check(robot(tmp_path, text))


def test_hold_refuses_a_robot_on_legs(tmp_path):
    walker = '<body><freejoint/><geom size=".1"/><body><joint name="hip"/><geom size=".1"/></body></body>'
    task = scene(tmp_path, walker, '<motor joint="hip" ctrlrange="-1 1"/>', limits={"hip": {"joint": "hip", "max": 1}})
    with pytest.raises(Unsupported, match="floating base"):
        Hold().check(task)
