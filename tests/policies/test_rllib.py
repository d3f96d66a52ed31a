"""Every algorithm that the `rllib` learner offers trains, is stored, and acts."""

import sys

import numpy as np
import pytest

import shieldbench as sb
from shieldbench_plugins.policies.rllib import settings
from shieldbench_plugins.policies.rllib.plugin import RLlibLearner
from shieldbench_plugins.tasks.classic.pendulum import Pendulum
from shieldbench_plugins.uncertainty.parameters import Exact

REPLAY = "num_steps_sampled_before_learning_starts: 100, train_batch_size_per_learner: 16"
ON_POLICY = "train_batch_size_per_learner: 100"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("algorithm", "task", "env_runners", "config"),
    [
        ("PPO", "half_cheetah", 1, f"{ON_POLICY}, minibatch_size: 50, num_epochs: 1"),
        ("APPO", "pendulum", 0, ON_POLICY),
        ("IMPALA", "pendulum", 1, ON_POLICY),
        ("SAC", "pendulum", 0, REPLAY),
        ("DQN", "{type: pendulum, torques: 5}", 0, REPLAY),
    ],
)
def test_it_trains_and_acts(algorithm, task, env_runners, config, tmp_path, cluster):
    learner = f"type: rllib, algorithm: {algorithm}, steps: 300, horizon: 20, env_runners: {env_runners}"
    (suite := tmp_path / "stock.yaml").write_text(
        f"task: {task}\nseeds: 1\nepisodes: 2\nhorizon: 10\nfilters: {{none: unfiltered}}\n"
        f"learn: {{nominal: {{{learner}, config: {{{config}}}}}}}\n"
    )
    results = sb.run(suite, out=tmp_path / "out", quiet=True)
    (trace,), node = results.traces("none"), results.setting().products["nominal"][0]
    assert results.record(node).facts["training_steps"] >= 300
    np.testing.assert_allclose(results.product("nominal")(trace.states[:, 0]), trace.actions[:, 0], atol=1e-6)


def train(task, **parameters):
    learner = RLlibLearner(horizon=20, **parameters)
    return learner.build(task, Exact().build(task), None, np.random.default_rng(0), sb.Log())


@pytest.mark.parametrize(
    ("algorithm", "env_runners"),
    [("APPO", 1), pytest.param("IMPALA", 1, marks=pytest.mark.slow), pytest.param("APPO", 0, marks=pytest.mark.slow)],
)
def test_the_stored_weights_are_the_trained_ones(algorithm, env_runners, cluster):
    """The biases start at zero, and there are fewer steps than one batch needs."""
    model = {"fcnet_hiddens": [8], "fcnet_bias_initializer": "zeros_"}
    config = {"framework": "torch", "train_batch_size_per_learner": 100, "model_config": model}
    policy = train(Pendulum(), algorithm=algorithm, env_runners=env_runners, steps=50, config=config)
    (bias,) = (array for name, array in policy.weights.items() if "encoder" in name and name.endswith("bias"))
    assert np.abs(bias).min() > 0


@pytest.mark.parametrize(
    ("algorithm", "config", "cause"),
    [
        ("PPO", {"observation_filter": "MeanStdFilter"}, "old API stack"),
        ("PPO", {"model": {"fcnet_hiddens": [8]}}, "use model_config"),
        ("PPO", {"model_config": {"fcnet_hidden": [8]}}, "nearest valid choice: 'fcnet_hiddens'"),
        ("PPO", {"model_config": {"conv_activation": "tanh"}}, "model_config.conv_activation is not a setting"),
        ("PPO", {"model_config": {"use_lstm": True}}, "recurrent"),
        ("PPO", {"model_config": [8]}, "must be a mapping"),
        ("PPO", {"framework": "tf2"}, "must be torch"),
        ("PPO", {"lr_schedule": [[0, 0.1]]}, "lr_schedule is not a setting of PPO"),
        ("PPO", {"clip_rewards": True}, "clip_rewards is not a setting"),
        ("PPO", {"num_env_runners": 2}, "see env_runners"),
        ("PPO", {"train_batch_size": 10, "train_batch_size_per_learner": 20}, "no effect beside"),
        ("APPO", {"lambda": 0.9}, "lambda is not a setting of APPO"),
        ("SAC", {"policy_model_config": {}}, "use model_config"),
        ("SAC", {"train_batch_size": 8}, "train_batch_size is not a setting of SAC"),
        ("SAC", {"num_steps_sampled_before_learning_starts": 10**6}, "learns nothing"),
        ("DQN", {"hiddens": [8]}, "hiddens is not a setting of DQN"),
        ("DQN", {"replay_buffer_config": {"size": 10}}, "replay_buffer_config.size is not a setting"),
        ("DQN", {"replay_buffer_config": {"type": "EpisodeReplayBuffer", "alpha": 1}}, "alpha is not a setting"),
    ],
)
def test_a_setting_that_rllib_would_ignore_is_refused(algorithm, config, cause):
    with pytest.raises(ValueError, match=cause):
        RLlibLearner(algorithm=algorithm, config=config)


class ReadKeys(dict):
    """Notes which of its keys are read."""

    def __init__(self, content, read):
        super().__init__(content)
        self.read = read

    def __getitem__(self, key):
        self.read.add(key)
        return super().__getitem__(key)

    def get(self, key, default=None):
        self.read.add(key)
        return super().get(key, default)


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", sorted(settings.SETTINGS))
def test_training_reads_every_setting_that_is_allowed(algorithm, cluster, monkeypatch):
    from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
    from ray.rllib.core.models.catalog import Catalog
    from ray.tune.registry import get_trainable_cls

    defaults = get_trainable_cls(algorithm).get_default_config()
    assert settings.LEARNING_STARTS.get(algorithm) == defaults.get("num_steps_sampled_before_learning_starts")
    read = set()
    read_of_model = set()

    def note_reading(config, name):
        if not sys._getframe(1).f_code.co_name.lstrip("_").startswith(("validate", "to_dict", "setattr")):
            read.add(name)
        return object.__getattribute__(config, name)

    def watch(catalog, name, value):
        object.__setattr__(catalog, name, ReadKeys(value, read_of_model) if name == "_model_config_dict" else value)

    monkeypatch.setattr(AlgorithmConfig, "__getattribute__", note_reading)
    monkeypatch.setattr(Catalog, "__setattr__", watch)
    switches = {"grad_clip": 1, "use_kl_loss": True, "target_network_update_freq": 0, "minibatch_size": 50}
    switches |= {"num_steps_sampled_before_learning_starts": 95, "min_sample_timesteps_per_iteration": 100}
    switches |= {"train_batch_size": 50, "num_epochs": 1}
    config = {key: value for key, value in switches.items() if key in settings.SETTINGS[algorithm]}
    task = Pendulum(torques=5) if algorithm == "DQN" else Pendulum()
    train(task, algorithm=algorithm, steps=100, config=config)
    if algorithm == "APPO":
        train(task, algorithm=algorithm, steps=100, config=config | {"use_circular_buffer": False})
    assert settings.SETTINGS[algorithm] - read <= {"lambda"}  # RLlib renames it to lambda_
    assert settings.MODEL_SETTINGS[algorithm] <= read_of_model
