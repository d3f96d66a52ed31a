import copy

import gymnasium
import mujoco
import numpy as np
import pytest

from shieldbench_plugins.tasks.mujoco.plugin import Mujoco
from shieldbench_plugins.uncertainty.parameters import UncertainParameters

IDS = [
    name
    for name, spec in gymnasium.registry.items()
    if str(spec.entry_point).startswith("gymnasium.envs.mujoco") and spec.version >= 4 and name != "Pusher-v4"
]
SPEEDS = {"forward": {"speed": "forward", "max": 1}, "planar": {"speed": "planar", "max": 2}}
pytestmark = pytest.mark.filterwarnings("ignore:.*out of date")


def follow(task, env, rng, steps, step=None):
    """Run the task and the environment side by side. Returns whether the robot fell."""
    env.np_random = np.random.default_rng(5)
    observation, info = env.reset()
    x = task.start(np.random.default_rng(5), 1)
    np.testing.assert_array_equal(task.observe(x)[0], observation)
    seen = task.state_of(env, observation, info, None)
    for u in task.random_actions(rng, steps)[:, None]:
        env.data.qacc_warmstart[:] = 0
        observation, reward, terminated, _, info = env.step(u[0])
        before = x
        x = step(x, u) if step else task.step(x, u, task.physics)
        np.testing.assert_allclose(task.observe(x)[0], observation, atol=1e-7)
        assert task.reward(before, u, x)[0] == pytest.approx(reward, abs=1e-7)
        margins = dict(zip(task.constraints, task.margins(x)[0], strict=True))
        assert task.crashed(x)[0] == terminated == (margins.get("upright", 0) < 0)
        if "x_velocity" in info:
            assert margins["forward"] == pytest.approx(1 - info["x_velocity"], abs=1e-7)
            planar = np.hypot(info["x_velocity"], info.get("y_velocity", 0))
            assert margins["planar"] == pytest.approx(2 - planar, abs=1e-7)
        if terminated:
            return True
        seen = task.state_of(env, observation, info, seen)
        np.testing.assert_allclose(task.margins(seen[None]), task.margins(x), atol=1e-7)
        np.testing.assert_allclose(task.observe(seen[None]), task.observe(x), atol=1e-7)
    return False


@pytest.mark.parametrize("name", IDS)
def test_every_id_equals_gymnasium(name, rng):
    task = Mujoco(id=name, limits=SPEEDS)
    task.check(task)
    fell = follow(task, gymnasium.make(name).unwrapped, rng, 60)
    assert fell or not name.startswith(("Hopper", "Walker2d", "Humanoid-", "Inverted"))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        (
            "Hopper-v5",
            {
                "healthy_angle_range": [-0.05, 0.05],
                "ctrl_cost_weight": 0.5,
                "healthy_reward": 3,
                "exclude_current_positions_from_observation": False,
            },
        ),
        ("Ant-v5", {"include_cfrc_ext_in_observation": False, "healthy_z_range": [0.6, 1.0]}),
        ("Ant-v5", {"include_cfrc_ext_in_observation": False, "contact_cost_weight": 0, "healthy_z_range": [0.6, 1.0]}),
    ],
)
def test_options_reach_the_environment(name, options, rng):
    task = Mujoco(id=name, options=options, frame_skip=3, start_noise=0.02, limits=SPEEDS)
    assert follow(task, gymnasium.make(name, frame_skip=3, reset_noise_scale=0.02, **options).unwrapped, rng, 100)


@pytest.mark.parametrize(("name", "joint"), [("Hopper-v5", "leg_joint"), ("Ant-v5", "hip_1")])
def test_factors_scale_the_model(name, joint, rng):
    task = Mujoco(id=name, limits=SPEEDS)
    env = gymnasium.make(name).unwrapped
    spreads = {
        "mass": {"std": 0.1},
        "torso_mass": 2,
        "friction": 0.5,
        "gear": 0.8,
        f"{joint}_damping": {"low": 4, "high": 5},
    }
    plant = UncertainParameters(**spreads).build(task)
    model = env.model
    draw = plant.draw(rng, 1)
    masses = draw[0, 1:] * np.where(np.arange(model.nbody) == model.body("torso").id, 2, 1)
    model.body_mass *= masses
    model.body_inertia *= masses[:, None]
    model.geom_friction *= 0.5
    model.actuator_gear *= 0.8
    model.joint(joint).damping *= draw[0, 0]
    mujoco.mj_setConst(model, env.data)
    follow(task, env, rng, 40, lambda x, u: plant.step(x, u, draw))


@pytest.mark.parametrize("name", ["Walker2d-v5", "Ant-v5"])
def test_a_step_is_pure_and_survives_a_copy(name, rng):
    task = Mujoco(id=name, limits=SPEEDS)
    plant = UncertainParameters(mass={"std": 0.1}, friction={"std": 0.1}).build(task)
    x = task.start(rng, 150)
    u = task.random_actions(rng, 150)
    draws = plant.draw(rng, 150)
    nominal = plant.step(x, u)
    first = plant.step(x, u, draws)
    order = rng.permutation(150)[:20]
    assert not np.allclose(nominal, first)
    np.testing.assert_array_equal(plant.step(x[order], u[order], draws[order]), first[order])
    np.testing.assert_array_equal(copy.deepcopy(task).step(x[order], u[order], task.physics), nominal[order])


@pytest.mark.parametrize("name", ["HalfCheetah-v5", "Ant-v5"])
def test_a_diverged_row_is_not_reset(name, rng, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    task = Mujoco(id=name, limits=SPEEDS)
    x = task.start(rng, 3)
    u = task.random_actions(rng, 3)
    wild = x.copy()
    wild[1, task.robot.model.nq + 7] = 1e9
    assert np.isnan(task.step(wild, u, task.physics)).all(axis=1).tolist() == [False, True, False]
    assert np.isfinite(task.step(x, u, task.physics)).all()
    assert not list(tmp_path.iterdir())
