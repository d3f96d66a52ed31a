"""Each file is written by its own library, and each action is compared with that library's own."""

import copy
import pickle
from unittest import mock

import numpy as np
import pytest
import stable_baselines3 as sb3
import torch
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

from shieldbench import Unsupported
from shieldbench.store.codec import decode, encode
from shieldbench_plugins.policies.imported.functions import Python, TorchExport
from shieldbench_plugins.policies.imported.libraries import RLlibCheckpoint, StableBaselines3
from shieldbench_plugins.tasks.gymnasium.plugin import Gymnasium
from shieldbench_plugins.tasks.mujoco.plugin import Mujoco

FIRST = {"first": {"observation": 0, "max": 1}}


def task_for(name):
    """The inverted pendulum's actions lie within 3, and the pendulum's within 2."""
    return Mujoco(id=name) if name in ("Hopper-v5", "InvertedPendulum-v5") else Gymnasium(id=name, limits=FIRST)


def stored(learner, task):
    """The policy as a rollout job gets it."""
    learner.check(task)
    return decode(encode(learner.build(task)))


def states(task, n=7):
    rng = np.random.default_rng(0)
    return task.step(task.start(rng, n), task.random_actions(rng, n), task.physics)


@pytest.mark.parametrize(
    ("algorithm", "name", "settings"),
    [
        ("PPO", "Hopper-v5", {"n_steps": 64, "use_sde": True}),
        ("SAC", "InvertedPendulum-v5", {"buffer_size": 100, "learning_starts": 60}),
        ("TD3", "Pendulum-v1", {"buffer_size": 100, "learning_starts": 60}),
        ("DQN", "CartPole-v1", {"buffer_size": 100, "learning_starts": 60}),
        ("A2C", "FrozenLake-v1", {}),
    ],
)
def test_stable_baselines3(algorithm, name, settings, tmp_path):
    model = getattr(sb3, algorithm)("MlpPolicy", name, seed=0, policy_kwargs={"net_arch": [16]}, **settings).learn(64)
    model.save(tmp_path / "model.zip")
    task = task_for(name)
    policy, x = stored(StableBaselines3(file=tmp_path / "model.zip", allow_pickle=True), task), states(task)
    (tmp_path / "model.zip").unlink()
    seen = task.observe(x).argmax(axis=1) if name == "FrozenLake-v1" else task.observe(x)
    np.testing.assert_allclose(policy(x), model.predict(seen, deterministic=True)[0].reshape(7, -1), atol=1e-6)
    np.testing.assert_array_equal(copy.deepcopy(policy)(x), policy(x))
    with pytest.raises(Unsupported, match="policy takes"):
        stored(policy.source, task_for("Acrobot-v1"))


def test_stable_baselines3_with_normalised_observations(tmp_path):
    env = VecNormalize(make_vec_env("Hopper-v5", seed=0))
    model = sb3.PPO("MlpPolicy", env, n_steps=64, n_epochs=1, seed=0).learn(64)
    model.save(tmp_path / "model.zip")
    env.save(tmp_path / "statistics.pkl")
    task, given = task_for("Hopper-v5"), {"file": tmp_path / "model.zip", "allow_pickle": True}
    with pytest.raises(Unsupported, match="trained under VecNormalize"):
        StableBaselines3(**given).check(task)
    policy, x = stored(StableBaselines3(**given, vec_normalize=tmp_path / "statistics.pkl"), task), states(task)
    expected = model.predict(env.normalize_obs(task.observe(x)), deterministic=True)[0]
    np.testing.assert_allclose(policy(x), expected, atol=1e-6)


@pytest.mark.filterwarnings("ignore:.*WARN")
@pytest.mark.parametrize(
    ("algorithm", "name"), [("PPO", "InvertedPendulum-v5"), ("DQN", "Acrobot-v1"), ("SAC", "Pendulum-v1")]
)
def test_rllib_checkpoint(algorithm, name, tmp_path, cluster):
    from ray.rllib.connectors.env_to_module import MeanStdFilter
    from ray.tune.registry import get_trainable_cls

    config = get_trainable_cls(algorithm).get_default_config().environment(name).env_runners(num_env_runners=0)
    config.reporting(min_time_s_per_iteration=0, min_sample_timesteps_per_iteration=0).debugging(seed=0)
    if algorithm == "PPO":
        config.env_runners(env_to_module_connector=lambda env, spaces, device: MeanStdFilter())
        config.training(train_batch_size_per_learner=64, minibatch_size=64, num_epochs=1, lr=1e-3)
    with mock.patch("ray.tune.trainable.trainable.DEFAULT_STORAGE_PATH", str(tmp_path)):
        trainer = config.build_algo()
    trainer.train()
    trainer.save_to_path(tmp_path / "checkpoint")
    runner, seen, applied = trainer.env_runner, [], []
    for piece in runner._env_to_module[MeanStdFilter]:
        piece._update_stats = False
    env = runner.env.unwrapped.envs[0].unwrapped

    def spy(action, step=env.step):
        seen.append(env._get_ob() if name == "Acrobot-v1" else env._get_obs())
        applied.append(np.ravel(action))
        return step(action)

    env.step = spy
    runner.sample(num_timesteps=20, explore=False, force_reset=True)
    trainer.stop()
    policy = stored(RLlibCheckpoint(file=tmp_path / "checkpoint", allow_pickle=True), Gymnasium(id=name, limits=FIRST))
    if algorithm == "SAC":  # RLlib's own deterministic action leaves out the tanh that its training has
        applied = 2 * np.tanh(np.divide(applied, 2))
    assert len(seen) >= 20 and np.any(applied)
    np.testing.assert_allclose(policy(np.array(seen, float)), applied, atol=1e-5)


@pytest.mark.parametrize(
    ("example", "dynamic"), [((11,), None), ((1, 11), None), ((4, 11), None), ((4, 11), [{0: torch.export.Dim.AUTO}])]
)
def test_torch_export_of_any_batch_shape(example, dynamic, tmp_path):
    network = torch.nn.Sequential(torch.nn.Linear(11, 3), torch.nn.Tanh())
    torch.export.save(torch.export.export(network, (torch.zeros(example),), dynamic_shapes=dynamic), tmp_path / "a.pt2")
    task = task_for("Hopper-v5")
    policy, x = stored(TorchExport(file=tmp_path / "a.pt2", allow_pickle=True), task), states(task)
    expected = network(torch.as_tensor(task.observe(x), dtype=torch.float32)).detach().numpy()
    np.testing.assert_allclose(policy(x), expected, atol=1e-6)
    np.testing.assert_allclose(policy(x[:1]), expected[:1], atol=1e-6)


@pytest.mark.parametrize("learner", [TorchExport, RLlibCheckpoint, StableBaselines3])
def test_a_pickle_needs_consent_and_the_right_format(learner, tmp_path):
    (file := tmp_path / "policy").write_bytes(pickle.dumps({}))
    with pytest.raises(ValueError, match="set allow_pickle: true"):
        learner(file=file)
    with pytest.raises(Unsupported, match=r"policy (is|was) not"):
        learner(file=file, allow_pickle=True).check(task_for("Hopper-v5"))


@pytest.mark.parametrize(
    ("name", "returned", "settings", "outcome"),
    [
        ("Pendulum-v1", "1.5", {}, 1.5),
        ("Pendulum-v1", "[0.5] * len(seen)", {"output": "unit", "batched": True}, 1.0),
        ("Pendulum-v1", "[9]", {"output": "clip"}, 2.0),
        ("Acrobot-v1", "2", {}, 2),
        ("Acrobot-v1", "[0, 3, 1]", {"output": "scores"}, 1),
        ("Pendulum-v1", "9", {}, "not a valid action"),
        ("Pendulum-v1", "float('nan')", {"output": "clip"}, "NaN"),
        ("Pendulum-v1", "[1, 1]", {}, "each needs 1 numbers"),
        ("Acrobot-v1", "3", {"output": "index"}, "not an index under 3"),
        ("Acrobot-v1", "0", {"output": "unit"}, "does not suit"),
    ],
)
def test_python_function(name, returned, settings, outcome, tmp_path):
    (tmp_path / "mine.py").write_text(f"def act(seen):\n    return {returned}\n")
    task, learner = task_for(name), Python(function=f"{tmp_path}/mine.py:act", **settings)
    if isinstance(outcome, str):
        with pytest.raises(ValueError, match=outcome):
            stored(learner, task)
    else:
        assert stored(learner, task)(states(task)).tolist() == [[outcome]] * 7
