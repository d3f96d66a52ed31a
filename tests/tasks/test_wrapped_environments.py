"""Users' environments behave in a task as they do alone, or are refused."""

import copy
import random
import shutil
from pathlib import Path

import gymnasium
import numpy as np
import pytest

import shieldbench as sb
from shieldbench_plugins.tasks.gymnasium.plugin import Gymnasium
from shieldbench_plugins.tasks.mujoco.half_cheetah import HalfCheetah
from shieldbench_plugins.tasks.mujoco.plugin import Mujoco

FILES = Path(__file__).with_name("files")
WALL = {"wall": {"joint": "rail", "max": 0.7}}


@pytest.fixture(autouse=True)
def importable(monkeypatch):
    monkeypatch.syspath_prepend(FILES)


def idle(task, x, steps):
    """The states after each step without an action, (steps, n, state)."""
    states = [x]
    for _ in range(steps):
        states.append(task.step(states[-1], np.zeros((len(x), 1)), task.physics))
    return np.array(states[1:])


@pytest.mark.parametrize("name", ["Goal", "Scheduled", "WithCost"])
def test_state_kept_in_python_or_in_mjdata_is_carried(name, rng):
    task = Mujoco(id=f"slider:{name}-v0", limits=WALL)
    task.check(task)
    x = np.concatenate([task.start(np.random.default_rng(seed), 1) for seed in range(3)])
    envs = [gymnasium.make(f"slider:{name}-v0", disable_env_checker=True) for _ in x]
    for seed, env in enumerate(envs):
        env.reset(seed=seed)
    for _ in range(30):
        u = task.random_actions(rng, 3)
        x_next = task.step(x, u, task.physics)
        observations, rewards, *_ = zip(*(env.step(action) for env, action in zip(envs, u, strict=True)), strict=True)
        np.testing.assert_allclose(task.observe(x_next), observations, atol=1e-9)
        np.testing.assert_allclose(task.reward(x, u, x_next), rewards, atol=1e-9)
        x = x_next
    assert task.state_parts.dynamic.tolist() == [0, 1, 2, 3]
    assert task.named_modules() == ("slider",)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("WindInADict", "differs from its original at step 1"),
        ("doubled_reward", "differs from its original at step 1"),
        ("Gusty", "draws random numbers"),
        ("MovedArm", "changes its model's body_pos"),
    ],
)
def test_other_hidden_state_is_refused_at_plan(name, cause, tmp_path):
    (tmp_path / "suite.yaml").write_text(
        f"task: {{type: mujoco, id: 'slider:{name}-v0', limits: {WALL}}}\n"
        "learn: {nominal: constant}\nfilters: {unfiltered: unfiltered}\n"
    )
    with pytest.raises(sb.BadInput, match=f"{cause}.*type: gymnasium"):
        sb.plan(tmp_path / "suite.yaml", out=tmp_path / "results")


def test_a_robots_chance_beyond_the_trial_fails_the_step(rng):
    task = Mujoco(id="slider:LateGusts-v0", limits=WALL)
    x = idle(task, task.start(rng, 1), 299)[-1]
    with pytest.raises(ValueError, match="draws random numbers"):
        idle(task, x, 1)


def test_a_control_without_a_range_is_refused_on_every_path(tmp_path):
    model = Path(gymnasium.__file__).parent / "envs/mujoco/assets/inverted_pendulum.xml"
    path = tmp_path / "pole.xml"
    path.write_text(model.read_text().replace('ctrlrange="-3 3"', "").replace('ctrllimited="true"', ""))
    with pytest.raises(ValueError, match="needs a ctrlrange"):
        Mujoco(id="InvertedPendulum-v5", file=path)
    with pytest.raises(ValueError, match="needs a ctrlrange"):
        Gymnasium(id="InvertedPendulum-v5", options={"xml_file": str(path)}, limits={})


@pytest.mark.parametrize("source", ["numpy", "python", "torch"])
def test_each_episode_has_its_own_global_generators(source):
    def episodes(n):
        task = Gymnasium(make="drift:Drift", options={"source": source})
        return idle(task, task.start(np.random.default_rng(0), n), 70)[:, :, 0]

    few = episodes(2)
    random.random()
    np.random.normal()  # noqa: NPY002
    many = episodes(100)
    np.testing.assert_array_equal(many[:, :2], few)
    gusts = np.diff(many, axis=0)[58:]
    assert gusts.std(axis=1).mean() == pytest.approx(1, abs=0.1)
    task = Gymnasium(make="drift:Drift", options={"source": source})
    task.check(task)


@pytest.mark.parametrize("source", ["unseeded", "seeded_once"])
def test_a_generator_that_no_reset_seeds_is_refused(source):
    task = Gymnasium(make="drift:Drift", options={"source": source})
    with pytest.raises(sb.Unsupported, match=r"at step 60.*np_random"):
        task.check(task)


def test_an_environments_chance_beyond_the_trial_fails_the_step(rng):
    task = Gymnasium(make="drift:Drift", options={"source": "unseeded", "first_gust": 400})
    task.check(task)
    with pytest.raises(ValueError, match="did not repeat itself at step 400"):
        idle(task, task.start(rng, 2), 400)


@pytest.mark.parametrize("named", [{"id": "drift:SixValues-v0"}, {"make": "drift:SixValues"}])
def test_the_third_of_six_values_is_the_cost(named, rng):
    task = Gymnasium(**named)
    task.check(task)
    assert (task.margin(idle(task, task.start(rng, 1), 10)[:, 0]) < 0).tolist() == [False] * 4 + [True] * 6


def test_an_id_names_its_modules_outside_gymnasium():
    assert Gymnasium(id="drift:SixValues-v0").named_modules() == ("drift",)
    assert Gymnasium(id="SixValues-v0").named_modules() == ("drift",)
    assert Gymnasium(id="CartPole-v1", limits={}).named_modules() == Mujoco(id="Hopper-v5").named_modules() == ()


def test_a_model_given_as_an_option_names_the_module_that_reads_it(tmp_path):
    path = shutil.copy(Path(gymnasium.__file__).parent / "envs/mujoco/assets/hopper.xml", tmp_path)
    parameters = {"id": "Hopper-v5", "options": {"xml_file": path}, "limits": {}}
    for task in (Mujoco(**parameters), Gymnasium(**parameters)):
        assert task.named_modules() == ("gymnasium.envs.mujoco.hopper_v5",)


def test_no_simulator_is_shared_between_tasks():
    task = HalfCheetah()
    assert task.robot is not HalfCheetah().robot
    assert task.robot is not copy.deepcopy(task).robot


def test_a_step_lasts_as_long_as_the_environment_says():
    tasks = [
        HalfCheetah(),
        Mujoco(id="Hopper-v5"),
        *(Gymnasium(id=f"{id}-v1", limits={}) for id in ("CartPole", "Acrobot")),
    ]
    assert [task.dt for task in tasks] == pytest.approx([0.05, 0.008, 0.02, 0.2])
