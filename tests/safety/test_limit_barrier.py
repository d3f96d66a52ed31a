"""`limit_barrier` with the barrier filters, on MuJoCo itself."""

import numpy as np
import pytest
from scipy.optimize import brentq

from shieldbench import Log, Status, Unsupported
from shieldbench_plugins.filters.barrier import CbfQp
from shieldbench_plugins.filters.cvar_barrier import CvarBarrier
from shieldbench_plugins.policies.robots.plugin import GoTo
from shieldbench_plugins.safety.barriers._faces import moved
from shieldbench_plugins.safety.barriers.faceted import Polytope
from shieldbench_plugins.safety.barriers.limits import LimitBarrier
from shieldbench_plugins.tasks.mujoco.plugin import Mujoco
from shieldbench_plugins.uncertainty.parameters import Exact, UncertainParameters

SLIDER = """
<mujoco><option timestep="0.01"/><worldbody>
  <body name="cart"><joint name="rail" type="slide" axis="1 0 0"/><geom size="0.1" mass="1"/><site name="tip"/></body>
  <geom name="wall" type="box" pos="2.2 0 0" size="0.1 1 1" contype="0" conaffinity="0"/>
  <body name="ram" mocap="true" pos="3 0 0"><geom size="0.1" contype="0" conaffinity="0"/></body>
</worldbody><actuator>{actuator}</actuator>
<sensor><framepos name="place" objtype="site" objname="tip"/><velocimeter name="pace" site="tip"/>
<force name="load" site="tip"/></sensor></mujoco>"""
WEAK_MOTOR = '<motor joint="rail" ctrlrange="-2 2"/>'
FUNCTIONS = """
def place(model, data): return data.qpos[0] ** 3
def energy(model, data): return data.qvel[0] ** 2 / 2
def beyond(model, data): return float(data.qpos[0] > 1)
"""
ARM = """
<mujoco><compiler angle="radian"/><option timestep="0.005" integrator="implicitfast"/>
<default><joint axis="0 1 0" armature="0.05" damping="0.2"/><geom contype="0" conaffinity="0"/></default>
<asset><mesh name="wedge" vertex="0 0 0  .2 0 0  0 .2 0  0 0 .2  -.1 -.1 .1"/></asset>
<worldbody>
  <body name="turret" pos="0 0 0.3"><joint name="pan" axis="0 0 1" range="-2 2"/><geom size="0.07" mass="2"/>
    <body name="upper"><joint name="lift" range="-1.5 1.5"/>
      <geom type="capsule" fromto="0 0 0 0 0 0.4" size="0.04" mass="2"/>
      <body name="lower" pos="0 0 0.4"><joint name="bend" range="-3.1 3.1"/>
        <geom type="box" pos="0 0 0.17" size="0.03 0.03 0.17" mass="1"/>
        <body name="payload" pos="0 0 0.4"><geom size="0.05" mass="0.5"/><site name="tool"/></body>
  </body></body></body>
  <body name="clutter">
    <geom type="plane" size="1 1 1"/><geom pos="0.4 0.3 0.6" size="0.1"/>
    <geom type="box" pos="0.45 -0.35 0.3" size="0.1 0.1 0.3" euler="0 0 0.5"/>
    <geom type="cylinder" pos="-0.45 0.2 0.4" size="0.08 0.4"/><geom type="mesh" mesh="wedge" pos="-0.3 -0.4 0.6"/>
    <geom type="ellipsoid" pos="0.1 0.5 0.9" size="0.2 0.1 0.05"/>
  </body>
</worldbody><actuator>{actuators}</actuator>
<keyframe><key name="home" qpos="0 0.2 1.2"/></keyframe></mujoco>"""
ACTUATORS = {
    "motors": '<motor joint="{}" ctrlrange="-40 40"/>',
    "servos": '<position joint="{}" kp="400" kv="20" ctrlrange="-3.2 3.2" forcerange="-40 40"/>',
}
FLAT_DRONE = """
<mujoco><option timestep="0.01"/><default><geom contype="0" conaffinity="0"/><motor ctrlrange="0 6"/></default>
<worldbody>
  <body name="drone" pos="0 0 1"><freejoint/><geom type="box" pos="0 0 0.04" size="0.15 0.15 0.02" mass="1"/>
    <site name="a" pos=".1 .1 0"/><site name="b" pos="-.1 .1 0"/>
    <site name="c" pos="-.1 -.1 0"/><site name="d" pos=".1 -.1 0"/></body>
  <body name="room"><geom type="plane" size="1 1 1"/><geom type="box" pos="2 0 1" size="0.1 5 5"/></body>
</worldbody><actuator>
  <motor site="a" gear="0 0 1 0 0 .02"/><motor site="b" gear="0 0 1 0 0 -.02"/>
  <motor site="c" gear="0 0 1 0 0 .02"/><motor site="d" gear="0 0 1 0 0 -.02"/>
</actuator></mujoco>"""
WALL = {"distance": ["cart", "wall"], "min": 0}


@pytest.fixture
def task_of(tmp_path):
    def make(xml, limits, **settings):
        (tmp_path / "model.xml").write_text(xml)
        return Mujoco(file=str(tmp_path / "model.xml"), limits=limits, rewards={}, **settings)

    return make


@pytest.fixture
def slider(task_of, tmp_path):
    (tmp_path / "limits.py").write_text(FUNCTIONS)

    def make(limit, actuator=WEAK_MOTOR, **settings):
        if "function" in limit:
            limit = limit | {"function": f"{tmp_path}/limits.py:{limit['function']}"}
        return task_of(SLIDER.format(actuator=actuator), {"mine": limit}, **{"frame_skip": 4} | settings)

    return make


@pytest.fixture
def arm(task_of):
    def make(actuators, loose=False):
        limits = {
            "clear": {"distance": ["upper", "clutter"], "min": 0},
            "itself": {"distance": ["turret", "turret"], "min": 0},
            "joints": {"joint": "all"},
        }
        xml = ARM.format(actuators="".join(map(ACTUATORS[actuators].format, ("pan", "lift", "bend"))))
        if loose:
            ball = '<geom pos="0.4 0.3 0.6" size="0.1"/>'
            xml = xml.replace(ball, f'<body><joint pos="0.4 0 1" axis="1 0 0"/>{ball}</body>')
            xml = xml.replace('qpos="0 0.2 1.2"', 'qpos="0 0.2 1.2 0"')
        return task_of(xml, limits, keyframe="home", frame_skip=4)

    return make


def filter_of(task, belief=None, plugin=None):
    belief = belief or Exact().build(task)
    plugin = plugin or CbfQp(margin=0.01)
    LimitBarrier().check(task)
    barrier = LimitBarrier().build(task, belief, Log())
    return plugin.build(task, belief, barrier, *([np.random.default_rng(1)] if type(plugin) is CvarBarrier else []))


def drive(task, filter, policy, steps, episodes=1, physics=None):
    """The lowest margin of each limit, and the last states. The policy gets the step's number and its states."""
    x = task.start(np.random.default_rng(0), episodes)
    lowest = np.inf
    for step in range(steps):
        u = policy(step, x)
        x = task.step(x, u if filter is None else filter(x, u).action, {**task.physics, **(physics or {})})
        lowest = np.minimum(lowest, task.margins(x).min(axis=0))
    return lowest, x


def push(step, x):
    return np.full((len(x), 1), 2.0)


def test_a_correction_agrees_with_the_closed_form(slider):
    """Half of the motor's 2 m/s^2 is counted on, so the cart stops after 0.1 v + v^2 / 2."""
    task = slider(WALL)
    filter = filter_of(task)

    def room(x):
        return 2 - x[0] - 0.1 * x[1] - x[1] * abs(x[1]) / 2

    def slack(u):
        x_next = task.step(x[None], np.array([[u]]), task.physics)[0]
        return room(x_next) - 0.01 - np.exp(-10 * task.dt) * (room(x) - 0.01)

    x = np.array([1.3, 1.0, 0])
    assert filter.barrier(x[None]) == pytest.approx(room(x), abs=1e-6)
    decision = filter(x, [2.0])
    nearest = brentq(slack, -2, 2)
    assert decision.status == Status.MODIFIED
    assert nearest - 0.1 * (2 - nearest) < decision.action[0] <= nearest + 1e-3
    assert filter(x, [nearest - 0.01]).status == Status.PASSED
    assert filter.safe_set(np.array([x, [1.9, 1.0, 0]])).tolist() == [True, False]

    too_late = filter([1.9, 1.5, 0], [2.0])
    assert too_late.status == Status.INFEASIBLE
    assert too_late.action == pytest.approx([-2])


@pytest.mark.parametrize(
    "limit",
    [
        WALL,
        {"distance": ["tip", "wall"], "min": 0.5, "scale": 2},
        {"distance": ["cart", "ram"], "min": 1.5, "max": 4},
        {"joint": "rail", "min": -1, "max": 1},
        {"joint": "all", "of": "velocity", "max": 1},
        {"site": "tip", "of": "x", "max": 1},
        {"body": "cart", "of": "speed", "max": 1},
        {"sensor": "place", "of": "x", "max": 1},
        {"sensor": "pace", "max": 1},
        {"function": "place", "max": 1},
        {"function": "energy", "max": 0.5},
    ],
    ids=str,
)
def test_a_weak_motor_at_full_force_ends_at_the_margin(limit, slider):
    task = slider(limit)
    assert drive(task, None, push, 70)[0] < 0
    lowest, x = drive(task, filter_of(task), push, 90)
    assert lowest > 0.0095
    assert task.margin(x) < 0.02


def test_a_greatest_distance_is_kept(slider):
    task = slider({"distance": ["cart", "wall"], "max": 2.5})
    lowest, x = drive(task, filter_of(task), lambda step, x: -push(step, x), 70)
    assert 0.0095 < lowest <= task.margin(x) < 0.02


def test_a_cart_flees_from_a_moving_obstacle(slider):
    task = slider({"distance": ["cart", "ram"], "min": 2}, moving={"ram": {"velocity": [-0.3, 0, 0]}})
    lowest, x = drive(task, filter_of(task), push, 90)
    assert 0 < lowest < 0.1
    assert x[0, 1] == pytest.approx(-0.3, abs=0.02)


@pytest.mark.parametrize("actuators", ACTUATORS)
def test_an_arm_under_reckless_actions_keeps_all_limits(actuators, arm, rng):
    task = arm(actuators)
    actions = task.random_actions(rng, 4 * 4).reshape(4, 4, -1)

    def reckless(step, x):
        return actions[step // 20]

    assert (drive(task, None, reckless, 80, 4)[0] < 0).all()
    assert (drive(task, filter_of(task), reckless, 80, 4)[0] > 0).all()


@pytest.mark.parametrize("actuators", ACTUATORS)
def test_a_feasible_decision_meets_its_conditions_on_the_belief_whatever_the_batch(actuators, arm, rng):
    task = arm(actuators)
    belief = UncertainParameters(payload_mass=2.0).build(task)
    filter = filter_of(task, belief)
    x = task.start(rng, 40)
    x[:, :6] += rng.uniform(-0.7, 0.7, (len(x), 6))
    x = x[filter.safe_set(x)]
    u = task.random_actions(rng, len(x))
    decision = filter(x, u)
    assert np.count_nonzero(decision.status == Status.MODIFIED) >= 10
    assert (filter(x[::-1], u[::-1]).action == decision.action[::-1]).all()

    feasible = decision.status != Status.INFEASIBLE
    faces = filter.barrier.faces
    now, following = (
        np.array([faces.values(state, 0.01) for state in xs]) for xs in (x, belief.step(x, decision.action))
    )
    floors = 0.0099 + np.exp(-10 * task.dt) * (now - 0.0099)
    assert (following - floors)[feasible].min() > -1e-6


@pytest.mark.parametrize("robot", ["arm", "drone", "arm with loose clutter"])
def test_slopes_agree_with_finite_differences(robot, arm, task_of, rng):
    """They leave out how the normals turn with the pose, and so are exact at rest."""
    if robot == "drone":
        task = task_of(FLAT_DRONE, {"clear": {"distance": ["drone", "room"], "min": 0}})
    else:
        task = arm("motors", loose="loose" in robot)
    faces = filter_of(task).barrier.faces
    model = task.robot.model
    x = moved(task.robot, task.start(rng, 1)[0], rng.uniform(-0.3, 0.3, model.nv), None)
    x[model.nq : model.nq + model.nv] = 1e-3 * rng.standard_normal(model.nv)
    positions, velocities = rng.standard_normal((2, model.nv, 3))
    nudged = [moved(task.robot, x, 1e-5 * p, 1e-5 * v) for p, v in zip(positions.T, velocities.T, strict=True)]
    expected = np.array([faces.values(state) for state in nudged]).T
    values = faces.values(x)
    changes = faces.changes(np.arange(len(values)), faces.deviations(positions, velocities))
    assert np.abs(changes).max() > 0.5
    np.testing.assert_allclose(changes, (expected - values[:, None]) / 1e-5, atol=0.03)


def test_cvar_holds_a_payload_that_the_mean_lets_sink(arm):
    task = arm("motors")
    belief = UncertainParameters(payload_mass={"low": 0.2, "high": 3.0}).build(task)

    def lowest(plugin):
        lean = np.array([[0.0, 5, 0]])
        return drive(task, filter_of(task, belief, plugin), lambda *_: lean, 70, physics={"payload_mass": 2.8})[0].min()

    assert lowest(CbfQp(margin=0.01)) < 0 < lowest(CvarBarrier(margin=0.01, models=12))


def test_a_flat_drone_brakes_by_tilting_and_keeps_its_height(task_of):
    task = task_of(FLAT_DRONE, {"clear": {"distance": ["drone", "room"], "min": 0}}, frame_skip=4)
    go_to = GoTo(site="drone", target=(6.0, 0.0, 1.0), speed=4).build(task)
    assert drive(task, None, lambda step, x: go_to(x), 40)[0] < 0
    lowest, x = drive(task, filter_of(task), lambda step, x: go_to(x), 100)
    assert lowest > 0.0095
    assert x[0, 0] == pytest.approx(1.9 - np.linalg.norm([0.15, 0.15, 0.02]) - 0.01, abs=0.02)
    assert x[0, 2] == pytest.approx(1, abs=0.1)


def test_a_drone_under_reckless_thrusts_keeps_its_height_and_speed(task_of, rng):
    limits = {"clear": {"distance": ["drone", "room"], "min": 0}, "slow": {"body": "drone", "of": "speed", "max": 2}}
    task = task_of(FLAT_DRONE, limits, frame_skip=2)
    thrusts = 0.7 * task.random_actions(rng, 3 * 2).reshape(3, 2, -1)
    assert (drive(task, None, lambda step, x: thrusts[step // 30], 90, 2)[0] < 0).all()
    assert (drive(task, filter_of(task, plugin=CbfQp()), lambda step, x: thrusts[step // 30], 90, 2)[0] > 0).all()


def test_shapes_that_never_part_by_the_margin_block_nothing(task_of):
    xml = SLIDER.format(actuator=WEAK_MOTOR).replace("<worldbody>", '<worldbody><geom name="floor" {plane}/>')
    task = task_of(
        xml.format(plane='type="plane" size="1 1 1" pos="0 0 -0.102"'), {"up": WALL | {"distance": ["cart", "floor"]}}
    )
    assert filter_of(task)([0, 1, 0], [2]).status == Status.PASSED


def test_a_barrier_of_ones_own_works_on_a_robot(slider):
    task = slider({"joint": "rail", "of": "velocity", "max": 1})
    speed_limit = Polytope(np.array([[0.0], [1.0]]), np.ones(1))
    lowest, _ = drive(task, CbfQp().build(task, Exact().build(task), speed_limit), push, 40)
    assert lowest == pytest.approx(0.05, abs=1e-3)


@pytest.mark.parametrize(
    ("limit", "actuator", "words"),
    [
        ({"sensor": "load", "max": 40}, WEAK_MOTOR, "'mine' depends on forces.*`limits`"),
        ({"function": "beyond", "max": 0.5}, WEAK_MOTOR, "'mine' has no slope"),
        (WALL, '<position joint="rail" timeconst="0.1" ctrlrange="-1 1"/>', "relative degree"),
    ],
)
def test_what_no_barrier_can_keep_is_refused_with_its_cause(limit, actuator, words, slider):
    with pytest.raises(Unsupported, match=words):
        LimitBarrier().check(slider(limit, actuator))


def test_limits_can_be_chosen_by_name(task_of):
    task = task_of(SLIDER.format(actuator=WEAK_MOTOR), {"wall": WALL, "grip": {"sensor": "load", "max": 40}})
    LimitBarrier(limits=["wall"]).check(task)
    LimitBarrier().check(task)
    log = Log()
    LimitBarrier().build(task, Exact().build(task), log)
    assert log.facts["limits_left_out"] == "grip"
    with pytest.raises(Unsupported, match=r"no limit 'wal'.*wall"):
        LimitBarrier(limits=["wal"]).check(task)


def test_robots_that_cannot_brake_by_themselves_are_refused(task_of):
    with pytest.raises(Unsupported, match="no actuator can brake the joint 'rootx'"):
        LimitBarrier().check(Mujoco(id="HalfCheetah-v5", limits={"speed": {"speed": "forward", "max": 1}}))
    heavy = task_of(FLAT_DRONE.replace('mass="1"', 'mass="3"'), {"up": {"body": "drone", "of": "z", "min": 0}})
    with pytest.raises(Unsupported, match="cannot hold the multirotor's weight"):
        LimitBarrier().check(heavy)
