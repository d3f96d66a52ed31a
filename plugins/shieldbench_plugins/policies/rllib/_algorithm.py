"""Training and running RLlib's own algorithms."""

import copy
from typing import Any

import numpy as np
import torch
from ray.rllib.core.columns import Columns
from ray.tune.registry import get_trainable_cls

from shieldbench import Array, Log, Task, TaskEnv, Training
from shieldbench_plugins.policies._rllib import running
from shieldbench_plugins.policies.rllib.plugin import Stock, StockPolicy


def _config(algorithm: str, settings: dict[str, Any]) -> Any:
    config, settings = get_trainable_cls(algorithm).get_default_config(), copy.deepcopy(settings)
    return config.rl_module(model_config=settings.pop("model_config", {})).update_from_dict(settings)


def train(learner: Stock, training: Training, seed: int, log: Log) -> dict[str, Array]:
    torch.set_num_threads(1)
    config = _config(learner.algorithm, learner.config)
    with running(config, training, seed, learner.env_runners, learner.gpus) as algorithm:
        if algorithm.get_module().is_stateful():
            raise ValueError("a recurrent policy cannot serve as a policy of the state")
        if algorithm.local_replay_buffer is not None:  # RLlib leaves it unseeded
            algorithm.local_replay_buffer.rng = np.random.default_rng(seed)
        steps = 0
        while steps < learner.steps:
            result = algorithm.train()
            steps = int(result["num_env_steps_sampled_lifetime"])
            if (mean := result.get("env_runners", {}).get("episode_return_mean")) is not None:
                log.record(steps, exploring_return=mean)
            log.progress(min(1.0, steps / learner.steps))
        log.note(training_steps=steps)
        return {name: np.array(weights) for name, weights in algorithm.get_module().get_state().items()}


def restore(policy: StockPolicy) -> Any:
    config = _config(policy.algorithm, policy.config)
    spaces = {"default_policy": TaskEnv.spaces(policy.task)}
    module = config.get_rl_module_spec(spaces=spaces, inference_only=True).build()
    module.set_state(policy.weights)
    return module


def act(module: Any, task: Task, x: Array) -> Array:
    with torch.no_grad():
        output = module.forward_inference({Columns.OBS: torch.as_tensor(task.observe(x), dtype=torch.float32)})
    if Columns.ACTIONS in output:
        return TaskEnv.task_actions(task, output[Columns.ACTIONS].numpy())
    distribution = module.get_inference_action_dist_cls()
    actions = distribution.from_logits(output[Columns.ACTION_DIST_INPUTS]).to_deterministic().sample().numpy()
    # RLlib's deterministic action of a squashed Gaussian skips the tanh.
    return TaskEnv.task_actions(task, np.tanh(actions) if "Squashed" in distribution.__name__ else actions)
