"""Limits on distances, against closed forms and against plain MuJoCo."""

import itertools

import mujoco
import numpy as np
import pytest
from scenes import GHOST, MODELS, coast, puck, scene, starts

from shieldbench import Unsupported
from shieldbench_plugins.tasks.mujoco.plugin import Mujoco

WEDGE = '<asset><mesh name="wedge" vertex="0 -1 -1  0 1 -1  0 0 1  1 0 0"/></asset>'
THINGS = f"""
<geom name="wall" type="box" size=".1 2 2" pos="3 0 0"/>
<geom name="wedge" type="mesh" mesh="wedge" pos="1 0 0"/>
<body name="shelf" pos="-2 0 0">
  <geom size=".2"/><geom size="1" {GHOST}/>
  <body name="lamp" pos=".5 0 0"><geom size=".1" {GHOST}/></body>
</body>
<body name="spot" pos=".2 4 3"/>
"""


def apart(first, second, **more):
    return {"clear": {"distance": [first, second], "min": 0, **more}}


@pytest.mark.parametrize(
    ("first", "second", "distance"),
    [
        ("puck", "wall", 2.8),
        ("puck", "wedge", 0.9),
        ("nose", "wedge", 0.8),
        ("puck", "shelf", 1.3),  # the lamp counts, and the shelf's visual geom does not
        ("nose", "spot", 5),
        ("nose", ["wall", "lamp"], 1.6),
    ],
)
def test_a_thing_is_a_geom_a_site_or_a_body(first, second, distance, tmp_path):
    task = puck(tmp_path, THINGS, apart(first, second), top=WEDGE)
    assert task.margins(starts(task))[0, 0] == pytest.approx(distance, abs=1e-6)


def test_distances_are_signed_and_pay_rewards(tmp_path):
    rewards = {"terms": [{"distance": ["nose", "wall"], "weight": -2}]}
    task = puck(tmp_path, THINGS, apart("puck", "wall", min=0.05), top=WEDGE, rewards=rewards)
    x = starts(task, 3)
    x[:, 0] = 0, 2.74, 2.85
    np.testing.assert_allclose(task.margins(x)[:, 0], [2.75, 0.01, -0.1], atol=1e-9)
    np.testing.assert_allclose(task.reward(x, np.zeros((3, 1)), x), [-5.4, 0.08, 0.1], atol=1e-9)
    x[1] = np.nan
    assert np.isnan(task.margins(x)[:, 0]).tolist() == [False, True, False]


def test_a_deep_penetration_is_exact(tmp_path):
    task = puck(tmp_path, '<geom name="rock" size="2" pos="3 0 0"/>', apart("puck", "rock"))
    assert task.margins(np.array([[2.5, 0, 0]]))[0, 0] == pytest.approx(-1.6)


@pytest.mark.parametrize("integrator", ["Euler", "RK4"])
def test_passing_through_a_wall_between_two_steps_is_a_violation(integrator, tmp_path):
    wall = f'<geom name="wall" type="box" size=".01 1 1" pos=".5 0 0" {GHOST}/>'
    top = f'<option integrator="{integrator}"/>'
    task = puck(tmp_path, wall, apart("puck", "wall", fatal=True), top=top, frame_skip=50)
    x = starts(task, 2)
    x[:, 1] = 10, 3
    x_next = coast(task, x)
    np.testing.assert_allclose(task.margins(x_next)[:, 0], [-0.11, 0.09], atol=1e-9)
    assert task.crashed(x_next).tolist() == [True, False]
    assert task.margins(coast(task, x_next))[0, 0] == pytest.approx(1.39)


def test_a_bounce_between_two_steps_is_a_violation(tmp_path):
    wall = '<geom name="wall" type="box" size=".1 1 1" pos=".3 0 0" solref="-50000 0" priority="1"/>'
    task = puck(tmp_path, wall, apart("puck", "wall"), frame_skip=100)
    x = starts(task)
    x[0, 1] = 1
    x_next = coast(task, x)
    assert x_next[0, 0] < 0.05
    assert task.margins(x_next)[0, 0] < 0


def test_the_judge_agrees_with_plain_mujoco_at_each_of_its_steps(rng):
    moving = {"mover": {"to": [0.2, -0.3, 0.55], "period": 0.5}}
    task = Mujoco(
        file=MODELS / "arm-moving.xml",
        keyframe="home",
        frame_skip=12,
        start_noise={"all": 1},
        moving=moving,
        limits=apart("link2", ["clutter", "mover"], min=0.03),
        rewards={},
    )
    model = mujoco.MjModel.from_xml_path(str(MODELS / "arm-moving.xml"))
    links = [model.geom(name).id for name in ("upper_arm", "forearm", "hand", "load")]
    obstacles = np.flatnonzero(np.isin(model.geom_bodyid, [model.body("clutter").id, model.body("mover").id]))
    mover = model.body("mover").mocapid[0]
    x = starts(task, 150)
    u = task.random_actions(rng, len(x))
    places, _ = task.robot.scenery.ahead(x, 0.01 * np.arange(13))
    distances = np.empty((len(x), 12))
    for row, step in np.ndindex(distances.shape):
        if step == 0:
            data = mujoco.MjData(model)
            data.qpos = x[row, :7]
            data.ctrl = u[row]
            data.mocap_pos[mover] = places[row, 0, 0]
        mujoco.mj_step(model, data)
        data.mocap_pos[mover] = places[row, step + 1, 0]
        mujoco.mj_kinematics(model, data)
        pairs = itertools.product(links, obstacles)
        distances[row, step] = min(mujoco.mj_geomDistance(model, data, *pair, 9, None) for pair in pairs)
    margins = distances - 0.03
    violated = margins.min(axis=1) < 0
    assert (violated & (margins[:, -1] > 0)).sum() >= 5
    expected = np.where(violated, margins.min(axis=1), margins[:, -1])
    np.testing.assert_allclose(task.margins(task.step(x, u, task.physics))[:, 0], expected, atol=1e-9)


def chain(folder, top="", **limit):
    """Three links of 1 m in a row, which bend in a plane."""
    link = '<body name="{0}" pos="{1} 0 0"><joint name="{0}" axis="0 0 1"/><geom type="capsule" size=".1" {2}/>'
    links = "".join(link.format(name, int(name != "a"), 'fromto="0 0 0 1 0 0"') for name in "abc") + "</body>" * 3
    return scene(folder, links, '<motor joint="a" ctrlrange="-1 1"/>', top, limits=apart("a", "a", **limit))


def test_self_collision_leaves_out_neighbours(tmp_path):
    task = chain(tmp_path)
    x = starts(task, 2)
    x[1, 1:3] = 2 * np.pi / 3
    np.testing.assert_allclose(task.margins(x)[:, 0], [0.8, -0.2], atol=1e-9)
    for parts in ({"top": '<contact><exclude body1="a" body2="c"/></contact>'}, {"ignore": [["a", "c"]]}):
        with pytest.raises(ValueError, match="leave no pair"):
            chain(tmp_path, **parts)


def test_a_start_that_collides_is_drawn_again_or_refused(tmp_path):
    rock = '<body name="rock" mocap="true"><geom name="stone" size=".1"/></body>'

    def task_with_rock_up_to(x):
        return puck(tmp_path, rock, apart("puck", "rock"), randomize={"rock": {"low": [0, 0, 0], "high": [x, 0, 0]}})

    task = task_with_rock_up_to(0.5)
    task.check(task)
    assert 0.2 <= starts(task, 200)[:, 2].min() < 0.21
    task = task_with_rock_up_to(0.1)
    for attempt in (task.check, starts):
        with pytest.raises(Unsupported, match=r"100% of the starts .* 'clear': 'puck' already collides with 'stone'"):
            attempt(task)


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        (apart("puck", "shelv"), "no geom, site or body 'shelv'; nearest valid choice: 'shelf'"),
        (apart("puck", "twin"), "write 'body:twin' or 'site:twin'"),
        (apart("puck", "hill"), "no exact distance to 'hill'"),
        (apart("puck", "wall", of="x"), "distance takes no 'of'"),
    ],
)
def test_a_distance_that_cannot_be_measured_is_refused(limits, message, tmp_path):
    top = WEDGE + '<asset><hfield name="hill" nrow="2" ncol="2" size="1 1 1 1"/></asset>'
    more = '<body name="twin"/><site name="twin"/><geom name="hill" type="hfield" hfield="hill" pos="9 9 9"/>'
    with pytest.raises(ValueError, match=message):
        puck(tmp_path, THINGS + more, limits, top=top)


@pytest.mark.parametrize("id", ["Hopper-v5", "Hopper-v4"])
def test_an_id_takes_distances_and_joint_ranges(id):
    task = Mujoco(id=id, start_noise=0, limits=apart("foot", "floor") | {"joints": {"joint": "all", "scale": 2}})
    x = starts(task)
    np.testing.assert_allclose(task.margins(x)[0, :2], [0.04, 0], atol=1e-9)
    for _ in range(15):
        x = coast(task, x)
    assert task.margins(x)[0, 0] < 0
