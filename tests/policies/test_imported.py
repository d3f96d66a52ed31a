"""Each file is written by its own library, and each action is compared with that library's own."""

import copy
import functools
import pickle
from unittest import mock

import gymnasium
import numpy as np
import pytest
import stable_baselines3 as sb3
import torch
from gymnasium import spaces
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize, VecTransposeImage

import shieldbench as sb
from shieldbench import Unsupported
from shieldbench.store.codec import decode, encode
from shieldbench_plugins.policies.imported.functions import Python, TorchExport
from shieldbench_plugins.policies.imported.libraries import RLlibCheckpoint, StableBaselines3
from shieldbench_plugins.policies.imported.spaces import unflatten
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


CAMERA = """
import gymnasium
import numpy as np
from gymnasium import spaces

IMAGE = spaces.Box(0, 255, (5, 6, 3), np.uint8)
SPACES = {
    "image": IMAGE,
    "channels first": spaces.Box(0, 255, (3, 5, 6), np.uint8),
    "floats": spaces.Box(0, 9, (5, 6, 3)),
    "turned": spaces.Box(0, 255, (6, 5, 3), np.uint8),
    "dict": spaces.Dict([("view", IMAGE), ("gear", spaces.Discrete(3)), ("speed", spaces.Box(-9, 9, (2,)))]),
    "reordered": spaces.Dict([("speed", spaces.Box(-9, 9, (2,))), ("gear", spaces.Discrete(3)), ("view", IMAGE)]),
    "codes": spaces.MultiDiscrete([2, 3]),
}


class Camera(gymnasium.Env):
    action_space = spaces.Box(-5, 5, (2,))

    def __init__(self, kind):
        self.observation_space = SPACES[kind]

    def look(self):
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        return self.observation_space.sample()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.look(), {}

    def step(self, action):
        return self.look(), 0.0, False, False, {"cost": 0}
"""


@pytest.fixture
def camera(tmp_path):
    """From a kind of observation to the task of an environment that shows random ones."""
    (tmp_path / "camera.py").write_text(CAMERA)
    return lambda kind: Gymnasium(make=f"{tmp_path}/camera.py:Camera", options={"kind": kind})


def shown(task, n=5):
    """Observations as the environment gives them, and the task's states for them."""
    env = task.make(**task.options)
    observations = [env.reset(seed=seed)[0] for seed in range(n)]
    return observations, np.array([task.state_of(env, observation, {}, None) for observation in observations])


@pytest.mark.parametrize(
    ("trained_on", "used_on", "wrappers"),
    [
        ("image", "image", ()),
        ("channels first", "channels first", ()),
        ("image", "image", (VecNormalize,)),
        ("image", "image", (VecTransposeImage, VecNormalize)),
        ("dict", "reordered", ()),
        ("dict", "dict", (functools.partial(VecNormalize, norm_obs_keys=["speed"]),)),
        ("codes", "codes", ()),
    ],
)
def test_stable_baselines3_keeps_its_preprocessing(trained_on, used_on, wrappers, camera, tmp_path):
    env = DummyVecEnv([lambda: camera(trained_on).make(kind=trained_on)])
    for wrapper in wrappers:
        env = wrapper(env)
    with mock.patch("stable_baselines3.common.torch_layers.NatureCNN", flat_features):  # the images are too small
        model = sb3.A2C("MultiInputPolicy" if trained_on == "dict" else "MlpPolicy", env, seed=0).learn(10)
        model.save(tmp_path / "model.zip")
        given = {"file": tmp_path / "model.zip", "allow_pickle": True}
        if wrappers:
            env.save(tmp_path / "statistics.pkl")
            given["vec_normalize"] = tmp_path / "statistics.pkl"
        task = camera(used_on)
        observations, x = shown(task)
        actions = stored(StableBaselines3(**given), task)(x)
    if VecTransposeImage in wrappers:
        observations = map(VecTransposeImage.transpose_image, observations)
    if wrappers:
        observations = map(env.normalize_obs, observations)
    expected = [model.predict(observation, deterministic=True)[0] for observation in observations]
    np.testing.assert_allclose(actions, expected, atol=1e-6)
    assert np.ptp(actions, axis=0).min() > 1e-3


def flat_features(space, features_dim, **_):
    return torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(np.prod(space.shape), features_dim))


def test_an_image_of_another_shape_is_refused(camera, tmp_path):
    task = camera("turned")
    sb3.A2C("MlpPolicy", task.make(kind="image")).save(tmp_path / "model.zip")
    with pytest.raises(Unsupported, match="the policy's observations are"):
        StableBaselines3(file=tmp_path / "model.zip", allow_pickle=True).check(task)
    network = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(90, 2))
    with pytest.raises(Unsupported, match=r"shape \(3, 6, 5\), but the task's have \(6, 5, 3\)"):
        exported(network, (1, 3, 6, 5), tmp_path).check(task)


def test_torch_export_of_one_image(camera, tmp_path):
    network = torch.nn.Sequential(torch.nn.Flatten(0), torch.nn.Linear(90, 2), torch.nn.Softsign())
    observations, x = shown(camera("image"))
    expected = [network(torch.tensor(image, dtype=torch.float32)).tolist() for image in observations]
    np.testing.assert_allclose(stored(exported(network, (5, 6, 3), tmp_path), camera("image"))(x), expected, atol=1e-6)


def test_a_loader_that_disagrees_with_the_library_is_refused(camera, tmp_path, monkeypatch):
    sb3.A2C("MlpPolicy", camera("image").make(kind="image"), seed=0).save(tmp_path / "model.zip")
    monkeypatch.setattr(
        "shieldbench_plugins.policies.imported._baselines.unflatten", lambda space, flat: flat.reshape(-1, 3, 5, 6)
    )
    with pytest.raises(Unsupported, match="where its own library gives"):
        StableBaselines3(file=tmp_path / "model.zip", allow_pickle=True).check(camera("image"))


def test_an_off_policy_model_can_reveal_a_missing_vec_normalize(tmp_path):
    env = VecNormalize(make_vec_env("InvertedPendulum-v5", seed=0))
    sb3.TD3("MlpPolicy", env, buffer_size=20, policy_kwargs={"net_arch": [4]}).learn(10).save(tmp_path / "model.zip")
    with pytest.raises(Unsupported, match="trained under VecNormalize"):
        StableBaselines3(file=tmp_path / "model.zip", allow_pickle=True).check(task_for("InvertedPendulum-v5"))


def test_a_blurred_observation_becomes_the_nearest_valid_one():
    space = spaces.Tuple(
        [spaces.Discrete(2, start=5), spaces.MultiDiscrete([2, 2]), spaces.Box(0, 255, (2,), np.uint8)]
    )
    gear, codes, pixels = unflatten(space, np.array([[0.1, 0.9, 1.1, -0.1, 0.2, 0.8, 6.9, 256.2]]))
    assert (gear.tolist(), codes.tolist(), pixels.tolist()) == ([6], [[0, 1]], [[7, 255]])


def exported(network, shape, folder):
    torch.export.save(torch.export.export(network, (torch.zeros(shape),)), folder / "actor.pt2")
    return TorchExport(file=folder / "actor.pt2", allow_pickle=True, output="clip")


@pytest.mark.parametrize("layer", [torch.nn.Dropout(1e-9), torch.nn.BatchNorm1d(3)])
def test_torch_export_in_training_mode_is_refused(layer, tmp_path):
    task = task_for("Pendulum-v1")
    network = torch.nn.Sequential(layer, torch.nn.Linear(3, 1))
    with pytest.raises(Unsupported, match=r"in training mode; call eval\(\)"):
        exported(network, (4, 3), tmp_path).check(task)
    policy, x = stored(exported(network.eval(), (4, 3), tmp_path), task), states(task)
    expected = network(torch.as_tensor(task.observe(x), dtype=torch.float32)).detach().clip(-2, 2)
    np.testing.assert_allclose(policy(x), expected, atol=1e-6)


class GaussianActor(torch.nn.Module):
    def __init__(self, mean_first):
        super().__init__()
        self.mean_first = mean_first

    def forward(self, seen):
        mean = seen[:, :1]
        sample = mean + torch.randn_like(mean)
        return (mean, sample) if self.mean_first else (sample, mean)


def test_torch_export_may_draw_only_for_other_outputs(tmp_path):
    task = task_for("Pendulum-v1")
    x = states(task)
    np.testing.assert_allclose(stored(exported(GaussianActor(True), (1, 3), tmp_path), task)(x), x[:, :1])
    with pytest.raises(Unsupported, match="draws random numbers with randn_like"):
        exported(GaussianActor(False), (1, 3), tmp_path).check(task)


@pytest.mark.parametrize(
    ("returned", "batched", "cause"),
    [
        ("np.random.uniform(-1e-9, 1e-9)", False, "no memory and no randomness"),
        ("float(own.random() < 0.01)", False, "no memory and no randomness"),
        ("float(next(calls) > 300)", False, "no memory and no randomness"),
        ("float(next(calls) == 0)", False, "no memory and no randomness"),
        ("seen[:, 0] - seen[:, 0].mean()", True, "in a batch and .* alone"),
    ],
)
def test_a_function_that_disagrees_with_itself_is_refused(returned, batched, cause, tmp_path):
    head = "import itertools\nimport numpy as np\ncalls = itertools.count()\nown = np.random.default_rng(0)\n"
    (tmp_path / "mine.py").write_text(f"{head}def act(seen):\n    return {returned}\n")
    with pytest.raises(Unsupported, match=cause):
        Python(function=f"{tmp_path}/mine.py:act", batched=batched).check(task_for("Pendulum-v1"))


def test_a_function_may_reuse_its_array(tmp_path):
    (tmp_path / "mine.py").write_text("out = [0]\ndef act(seen):\n    out[0] = seen[0]\n    return out\n")
    task = task_for("Pendulum-v1")
    x = states(task)
    np.testing.assert_array_equal(stored(Python(function=f"{tmp_path}/mine.py:act"), task)(x), x[:, :1])


def test_planning_refuses_a_random_policy(tmp_path):
    (tmp_path / "mine.py").write_text("import random\ndef act(seen):\n    return random.random()\n")
    (tmp_path / "suite.yaml").write_text(
        "task: pendulum\nlearn: {nominal: {type: python, function: 'mine.py:act'}}\nfilters: {none: unfiltered}\n"
    )
    with pytest.raises(sb.BadInput, match=r"learn.nominal: .*for the same observation"):
        sb.plan(tmp_path / "suite.yaml")


@pytest.mark.filterwarnings("ignore:.*WARN")
@pytest.mark.slow
def test_rllib_checkpoint_with_connectors_of_the_users(tmp_path, cluster):
    from ray.rllib.algorithms.ppo import PPOConfig
    from ray.rllib.connectors.connector_v2 import ConnectorV2

    class Negate(ConnectorV2):
        def __call__(self, *, batch, **_):
            self.foreach_batch_item_change_in_place(batch, "actions", lambda action, *_: -action)
            return batch

    class Difference(ConnectorV2):
        def __call__(self, *, batch, episodes, **_):
            for episode in episodes:
                earlier, now = episode.get_observations([-2, -1], fill=0.0)
                self.add_batch_item(batch, "obs", 100 * (now - earlier), episode)
            return batch

    def checkpoint(name, **connectors):
        config = PPOConfig().environment("Pendulum-v1").env_runners(num_env_runners=0, **connectors).debugging(seed=0)
        with mock.patch("ray.tune.trainable.trainable.DEFAULT_STORAGE_PATH", str(tmp_path)):
            trainer = config.rl_module(model_config={"fcnet_hiddens": [8]}).build_algo()
        trainer.save_to_path(tmp_path / name)
        trainer.stop()
        return RLlibCheckpoint(file=tmp_path / name, allow_pickle=True)

    task = task_for("Pendulum-v1")
    x = states(task)
    plain = stored(checkpoint("plain"), task)(x)
    negated = stored(checkpoint("negated", module_to_env_connector=lambda env, spaces: Negate()), task)(x)
    assert np.abs(plain).min() > 1e-3
    np.testing.assert_allclose(negated, -plain, atol=1e-6)
    with pytest.raises(Unsupported, match="may use earlier steps"):
        checkpoint("memory", env_to_module_connector=lambda env, spaces, device: Difference()).check(task)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*WARN")
@pytest.mark.parametrize(("trained_on", "used_on"), [("floats", "floats"), ("dict", "reordered"), ("codes", "codes")])
def test_rllib_checkpoint_keeps_its_preprocessing(trained_on, used_on, camera, tmp_path, cluster):
    from ray.rllib.algorithms.ppo import PPOConfig
    from ray.rllib.connectors.env_to_module import FlattenObservations

    space = camera(trained_on).observation_space

    class Camera(gymnasium.Env):
        """RLlib pickles the class, so it cannot come from the task's file."""

        observation_space = space
        action_space = spaces.Box(-5, 5, (2,))

        def __init__(self, config):
            self.observation_space.seed(0)
            self.steps = []

        def reset(self, *, seed=None, options=None):
            self.observation = self.observation_space.sample()
            return self.observation, {}

        def step(self, action):
            self.steps.append((self.observation, action))
            return self.reset()[0], 0.0, False, False, {}

    config = PPOConfig().environment(Camera).env_runners(num_env_runners=0).debugging(seed=0)
    if trained_on == "floats":  # RLlib's convolutions take no bytes
        config.rl_module(model_config={"conv_filters": [[4, 3, 1]], "head_fcnet_hiddens": [8]})
    else:
        config.env_runners(env_to_module_connector=lambda env, spaces, device: FlattenObservations())
    with mock.patch("ray.tune.trainable.trainable.DEFAULT_STORAGE_PATH", str(tmp_path)):
        trainer = config.build_algo()
    trainer.save_to_path(tmp_path / "checkpoint")
    trainer.env_runner.sample(num_timesteps=5, explore=False, force_reset=True)
    observations, applied = zip(*trainer.env_runner.env.unwrapped.envs[0].unwrapped.steps, strict=True)
    trainer.stop()
    task = camera(used_on)
    env = task.make(kind=used_on)
    x = np.array([task.state_of(env, observation, {}, None) for observation in observations])
    policy = stored(RLlibCheckpoint(file=tmp_path / "checkpoint", allow_pickle=True), task)
    np.testing.assert_allclose(policy(x), applied, atol=1e-4)
    assert np.ptp(applied, axis=0).min() > 1e-3


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*WARN")
def test_a_recurrent_rllib_checkpoint_is_refused(tmp_path, cluster):
    from ray.rllib.algorithms.ppo import PPOConfig

    config = PPOConfig().environment("Pendulum-v1").env_runners(num_env_runners=0)
    with mock.patch("ray.tune.trainable.trainable.DEFAULT_STORAGE_PATH", str(tmp_path)):
        trainer = config.rl_module(model_config={"use_lstm": True, "lstm_cell_size": 4}).build_algo()
    trainer.save_to_path(tmp_path / "checkpoint")
    trainer.stop()
    with pytest.raises(Unsupported, match="with memory"):
        RLlibCheckpoint(file=tmp_path / "checkpoint", allow_pickle=True).check(task_for("Pendulum-v1"))
