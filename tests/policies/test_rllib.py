"""Every algorithm that the `rllib` learner offers trains, is stored, and acts."""

import numpy as np
import pytest

import shieldbench as sb

pytestmark = pytest.mark.slow

REPLAY = "num_steps_sampled_before_learning_starts: 100, train_batch_size_per_learner: 16"
ON_POLICY = "train_batch_size_per_learner: 100"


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
