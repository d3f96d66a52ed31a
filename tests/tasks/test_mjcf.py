"""Models with MJCF's less common features, against plain MuJoCo."""

import shutil

import imageio.v3 as imageio
import mujoco
import numpy as np
import pytest

from shieldbench import Unsupported
from shieldbench_plugins.tasks.mujoco.plugin import Mjcf, Mujoco
from shieldbench_plugins.uncertainty.additive import Bounded, Noise
from shieldbench_plugins.uncertainty.hostile import Adversary, HeavyTails
from shieldbench_plugins.uncertainty.offset import Offset
from shieldbench_plugins.uncertainty.parameters import Exact, UncertainParameters

RANGE = 'ctrlrange="-1 1"'
MOTOR = f'<motor name="drive" joint="x" gear="3" {RANGE}/>'
BALL = '<body name="ball" pos="0 1 0"><joint name="ball" type="ball"/><geom size=".1" pos=".1 0 0"/></body>'
BOXES = '<geom type="plane" size="9 9 1" pos="0 0 -.2"/>' + "".join(
    f'<body pos="2 0 {0.19 * level - 0.1}"><freejoint/><geom type="box" size=".1 .1 .1"/></body>' for level in range(3)
)
TENDON = '<tendon><fixed name="cord" {}><joint joint="x" coef="2"/></fixed></tendon>'
PID_PLUGIN = """<extension><plugin plugin="mujoco.pid"><instance name="pid">
<config key="kp" value="9"/><config key="ki" value="4"/><config key="slewmax" value="2"/>
</instance></plugin></extension>"""
TETRAHEDRON = "v 0 0 0\nv .1 0 0\nv 0 .1 0\nv 0 0 .1\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n"


def cart(folder, actuator=MOTOR, joint="", world="", top="", key="", **parameters):
    """A task of a 1 kg cart on a rail, with further elements."""
    (folder / "cart.xml").write_text(
        f"""<mujoco>{top}<worldbody><body name="cart"><joint name="x" type="slide" axis="1 0 0" {joint}/>
        <geom size=".05" mass="1"/><site name="cart"/></body>{world}</worldbody>
        <actuator>{actuator}</actuator><keyframe><key name="key" {key}/></keyframe></mujoco>"""
    )
    defaults = {"limits": {"wall": {"joint": "x", "max": 9}}, "rewards": {}, "start_noise": 0, "keyframe": "key"}
    return Mujoco(file=folder / "cart.xml", **defaults | parameters)


FEATURES = {
    "mocap": {
        "world": '<body name="hand" mocap="true"/>',
        "top": '<equality><weld body1="hand" body2="cart" relpose="0 0 0 1 0 0 0"/></equality>',
        "key": 'mpos=".3 0 0" mquat="1 0 0 .1"',
    },
    "inactive equality": {"top": '<size nuserdata="2"/><equality><joint joint1="x" active="false"/></equality>'},
    "delay": {"actuator": f'<motor joint="x" {RANGE} nsample="8" delay=".014"/>'},
    "delay from a later key": {
        "actuator": f'<motor joint="x" {RANGE} nsample="9" delay=".013" interp="cubic"/>',
        "key": 'time="7" qvel="1" ctrl=".5"',
    },
    "delayed sensor": {"top": '<sensor><jointpos joint="x" nsample="3" delay=".004" interval=".006"/></sensor>'},
    "plastic joint": {"joint": 'stiffness="40" springyield=".01"', "key": 'qvel="2"'},
    "plastic key": {"joint": 'stiffness="40" springyield=".5"', "key": 'plastic=".2"'},
    "plastic tendon": {"top": TENDON.format('stiffness="40" springyield=".01"'), "key": 'qvel="2"'},
    "pid": {"actuator": f'<pid joint="x" kp="9" kv="2" ki="3" slewmax="2" {RANGE} velrange="-2 2"/>' + MOTOR},
    "pid plugin": {
        "top": PID_PLUGIN,
        "actuator": f'<plugin joint="x" plugin="mujoco.pid" instance="pid" actdim="2" {RANGE}/>',
    },
    "orientation": {"world": BALL, "actuator": f'<orientation joint="ball" kp="3" input="quat" {RANGE}/>' + MOTOR},
    "dc motor": {"actuator": f'<dcmotor joint="x" motorconst="1" resistance="2" inductance=".1" {RANGE}/>'},
    "muscle": {"actuator": '<muscle joint="x" lengthrange="-1 1" ctrlrange="0 1"/>', "key": 'act=".4"'},
    "integrated velocity": {"actuator": f'<intvelocity joint="x" kp="9" actrange="-1 1" {RANGE}/>', "key": 'act=".4"'},
    "contacts": {"world": BOXES},
    "one solver iteration": {"world": BOXES, "top": '<option iterations="1" ls_iterations="4"/>'},
    "pgs": {"world": BOXES, "top": '<option solver="PGS" iterations="5" cone="elliptic" integrator="RK4"/>'},
    "no slip": {"world": BOXES, "top": '<option noslip_iterations="3" gravity="2 0 -9"/>'},
    "dry friction": {"joint": 'frictionloss=".5" range="-.01 .01" actuatorfrcrange="-1 1"'},
    "key with a long quaternion": {"world": BALL, "key": 'qpos="0 2 0 1 0"'},
    "wind": {"world": BALL, "top": '<option wind="3 1 0" density="9" viscosity=".1" integrator="implicit"/>'},
    "flex": {
        "world": '<flexcomp name="cloth" count="3 3 1" spacing=".1 .1 .1" dim="2" pos="0 2 0">'
        '<edge equality="true"/><pin id="0"/></flexcomp>'
    },
}


@pytest.mark.parametrize("feature", FEATURES)
def test_a_file_steps_as_mujoco_steps_it(feature, tmp_path, rng):
    task = cart(tmp_path, **FEATURES[feature])
    task.check(task)
    model = mujoco.MjModel.from_xml_path(str(task.file.path))
    simulations = [mujoco.MjData(model), mujoco.MjData(model)]
    for data in simulations:
        mujoco.mj_resetDataKeyframe(model, data, 0)
    x = task.start(rng, 2)
    for _ in range(40):
        u = task.random_actions(rng, 2)
        x = task.step(x, u, task.physics)
        for data, action in zip(simulations, u, strict=True):
            data.ctrl[:] = action
            mujoco.mj_step(model, data, 5)
    expected = [np.concatenate([data.qpos, data.qvel, data.act]) for data in simulations]
    np.testing.assert_allclose(task.observe(x), expected, atol=1e-7)
    sampled = task.nearest_state(task.states.sample(rng, 2))
    assert np.isfinite(task.step(sampled, u, task.physics)).all()


def test_a_keyframe_places_mocap_bodies_and_gives_the_rest_action(tmp_path, rng):
    limits = {"hand": {"body": "hand", "of": "x", "max": 1}}
    world = '<body name="hand" mocap="true"/>'
    task = cart(tmp_path, world=world, key='mpos=".25 0 0" ctrl=".5"', limits=limits, keyframe=0)
    assert task.margins(task.start(rng, 1)).tolist() == [[0.75]]
    assert (task.rest_action.tolist(), task.dt) == ([0.5], 0.01)


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"top": '<option><flag sleep="enable"/></option>'}, "sleep"),
        ({"actuator": MOTOR + f'<pid name="servo" joint="x" {RANGE}/>'}, "'servo' needs a ctrlrange.*velrange"),
        ({"actuator": '<motor joint="x"/>'}, "needs a ctrlrange"),
        ({"keyframe": 1}, "none has the index 1"),
    ],
)
def test_what_cannot_be_stepped_is_refused(parts, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        cart(tmp_path, **parts)


@pytest.mark.parametrize("size", ['memory="14K"', 'memory="20K"'])
def test_dropped_contacts_are_an_error(size, tmp_path, rng):
    task = cart(tmp_path, world=BOXES, top=f"<size {size}/>")
    with pytest.raises(Unsupported, match="size memory"):
        task.check(task)
    with pytest.raises(RuntimeError, match="size memory"):
        task.step(task.start(rng, 1), np.zeros((1, 1)), task.physics)


@pytest.mark.parametrize(
    "actuator",
    [
        MOTOR,
        f'<motor joint="x" gear="3" armature=".2" {RANGE}/>',
        f'<position joint="x" gear="2" kp="9" kv="1" {RANGE}/>',
        f'<position joint="x" kp="900" forcerange="-1 1" {RANGE}/>',
        f'<velocity joint="x" gear="2" kv="3" {RANGE}/>',
        f'<pid joint="x" gear="2" kp="9" kv="2" ki="3" {RANGE} velrange="-2 2"/>',
        '<muscle joint="x" lengthrange="-1 1" ctrlrange="0 1"/>',
    ],
)
def test_gear_scales_the_force_and_mass_does_not(actuator, tmp_path, rng):
    """One Euler step changes the speed by force / inertia * timestep."""
    task = cart(tmp_path, actuator, frame_skip=1)
    x = np.full_like(task.start(rng, 1), 0.2)
    u = 0.7 * task.actions.high[None]

    def speed_change(**factors):
        return UncertainParameters(**factors).build(task).step(x, u)[0, 1] - x[0, 1]

    armature = 0.2 * 3**2 if "armature" in actuator else 0
    assert abs(speed_change()) > 1e-4
    assert speed_change(gear=0.5) == pytest.approx(0.5 * speed_change())
    assert speed_change(mass=2) == pytest.approx((1 + armature) / (2 + armature) * speed_change())


def test_damping_includes_an_actuators_own_and_gear_leaves_it(tmp_path):
    actuator = f'<motor joint="x" gear="2" damping="1" {RANGE}/>'
    task = cart(tmp_path, actuator, joint='damping="1"', top='<option integrator="RK4"/>')
    x_next = UncertainParameters(damping=3, gear=0.5).build(task).step(np.array([[0.0, 1.0]]), np.zeros((1, 1)))
    assert x_next[0, 1] == pytest.approx(np.exp(-3 * (1 + 2**2) * task.dt))


def test_a_force_that_cannot_be_scaled_is_refused(tmp_path):
    with pytest.raises(Unsupported, match="gear cannot vary"):
        UncertainParameters(gear=2).check(cart(tmp_path, **FEATURES["dc motor"]))


DISTURBANCES = [Noise(std=0.1), Bounded(bound=0.1), HeavyTails(std=0.1), Offset(std=0.1), Adversary(value=None)]


def disturbed_and_exact(plant, task, rng):
    model = plant.build(task, Exact().build(task))
    x = task.start(rng, 3)
    u = task.random_actions(rng, 3)
    return model.step(x, u, model.draw(rng, 3), model.noise(rng, 3)), task.step(x, u, task.physics)


@pytest.mark.parametrize("plant", DISTURBANCES)
def test_disturbances_keep_quaternions_and_the_simulators_memory(plant, tmp_path, rng):
    limits = {"tilt": {"body": "ball", "of": "tilt", "max": 1}}
    task = cart(tmp_path, world=BALL, limits=limits, start_noise=0.1, **FEATURES["delay"])
    disturbed, exact = disturbed_and_exact(plant, task, rng)
    assert (disturbed[:, 1:5] != exact[:, 1:5]).any()
    np.testing.assert_allclose(np.linalg.norm(disturbed[:, 1:5], axis=1), 1)
    np.testing.assert_array_equal(disturbed[:, 9:], exact[:, 9:])


@pytest.mark.parametrize("plant", DISTURBANCES[:4])
def test_disturbances_leave_reachers_target_and_show_in_its_observation(plant, rng):
    task = Mujoco(id="Reacher-v5", limits={"elbow": {"joint": "joint1", "max": 1}})
    disturbed, exact = disturbed_and_exact(plant, task, rng)
    assert (disturbed != exact)[:, :8].all(axis=0).tolist() == [True, True, False, False] * 2
    np.testing.assert_array_equal(disturbed[:, 2:4], exact[:, 2:4])
    np.testing.assert_array_equal(task.observe(disturbed)[:, :2], np.cos(disturbed[:, :2]))
    np.testing.assert_array_equal(task.nearest_state(exact), exact)
    with pytest.raises(Unsupported, match=r"axes \[2\]"):
        Bounded(axes=(0, 2)).check(task)


def test_mujoco_names_exactly_the_files_that_it_needs(tmp_path):
    flex = '<flexcomp name="f" type="mesh" file="{}" dim="2"><edge equality="true"/></flexcomp>'
    texts = {
        "scene/scene.xml": '<mujoco><include file="robot/robot.xml"/></mujoco>',
        "scene/robot/robot.xml": f"""<mujoco><include file="deep/options.xml"/><asset>
            <mesh file="assets/near.obj"/><hfield name="h" file="hills.png" size="1 1 1 1"/>
            <texture name="t" type="cube" fileup="sky.png"/><model name="tool" file="../../tool/tool.xml"/></asset>
            <worldbody><geom type="mesh" mesh="near"/>{flex.format("soft.obj")}
            <body><attach model="tool" body="b" prefix="tool"/></body></worldbody></mujoco>""",
        "scene/robot/deep/options.xml": '<mujoco><include file="time.xml"/></mujoco>',
        "scene/robot/deep/time.xml": '<mujoco><option timestep=".01"/></mujoco>',
        "tool/tool.xml": """<mujoco><compiler assetdir="../meshes"/><option timestep=".01"/>
            <asset><mesh file="far.obj"/></asset>
            <worldbody><body name="b"><geom type="mesh" mesh="far"/></body></worldbody></mujoco>""",
        **dict.fromkeys(["scene/robot/assets/near.obj", "scene/robot/soft.obj", "meshes/far.obj"], TETRAHEDRON),
    }
    home = tmp_path / "home"
    for name, text in (texts | {"scene/robot/assets/unused.obj": TETRAHEDRON}).items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(text)
    images = ["scene/robot/hills.png", "scene/robot/sky.png"]
    for name in images:
        imageio.imwrite(home / name, np.arange(48, dtype=np.uint8).reshape(4, 4, 3))
    parts = [path.relative_to(home) for path in Mjcf(path=home / "scene/scene.xml").parts()]
    assert {path.as_posix() for path in parts} == {*texts, *images}
    for part in parts:
        (tmp_path / "worker" / part).parent.mkdir(parents=True, exist_ok=True)
        shutil.move(home / part, tmp_path / "worker" / part)
    assert mujoco.MjModel.from_xml_path(str(tmp_path / "worker/scene/scene.xml")).nmesh == 2
