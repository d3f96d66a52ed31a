"""Training and running RLlib's own algorithms."""

import copy
import time
from typing import Any

import numpy as np
import torch
from ray.rllib.algorithms.impala.impala_learner import IMPALALearner
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.columns import Columns
from ray.tune.registry import get_trainable_cls

from shieldbench import Array, Log, Task, TaskEnv, Training
from shieldbench_plugins.policies._rllib import deterministic_actions, local_learner, running
from shieldbench_plugins.policies.rllib.plugin import RLlibLearner, RLlibPolicy

COMPARED_STATES = 32


def train(plugin: RLlibLearner, training: Training, seed: int, log: Log) -> RLlibPolicy:
    """Train for at least `plugin.steps` steps and one update.

    The weights are the learner's. An env runner's copy lags behind them, and under APPO and IMPALA the local one
    gets none at all if there are remote ones.
    """
    torch.set_num_threads(1)
    config = algorithm_config(plugin.algorithm, plugin.config)
    with running(config, training, seed, plugin.env_runners, plugin.gpus) as algorithm:
        learner = local_learner(algorithm)
        if algorithm.local_replay_buffer is not None:  # RLlib leaves it unseeded
            algorithm.local_replay_buffer.rng = np.random.default_rng(seed)
        steps = 0
        while not _updates(learner) or steps < plugin.steps:
            result = algorithm.train()
            steps = int(result["num_env_steps_sampled_lifetime"])
            mean_return = result.get("env_runners", {}).get("episode_return_mean")
            if mean_return is not None:
                log.record(steps, exploring_return=mean_return)
            log.progress(min(1.0, steps / plugin.steps))
        _finish_updates(learner)
        log.note(training_steps=steps)
        module = learner.module[DEFAULT_MODULE_ID].to("cpu")
        weights = {name: np.array(array) for name, array in module.get_state(inference_only=True).items()}
        policy = RLlibPolicy(training.task, plugin.algorithm, plugin.config, weights)
        check_against_module(policy, module)
        return policy


def algorithm_config(algorithm: str, settings: dict[str, Any]) -> Any:
    """RLlib's default config of the algorithm, with the suite's settings."""
    settings = copy.deepcopy(settings)
    model_config = settings.pop("model_config", {})
    config = get_trainable_cls(algorithm).get_default_config()
    return config.rl_module(model_config=model_config).update_from_dict(settings)


def check_against_module(policy: RLlibPolicy, trained: Any) -> None:
    """Raise unless the policy, which is rebuilt from its weights, acts as the `trained` RLModule does."""
    if not all(np.isfinite(array).all() for array in policy.weights.values()):
        raise FloatingPointError(f"{policy.algorithm} diverged; try a lower learning rate")
    task = policy.task
    x = task.start(np.random.default_rng(0), COMPARED_STATES)
    if not np.allclose(policy(x), act(trained.eval(), task, x), atol=1e-6):
        raise RuntimeError(f"the stored policy does not act as the module that {policy.algorithm} trained")


def restore(policy: RLlibPolicy) -> Any:
    """The policy's RLModule."""
    config = algorithm_config(policy.algorithm, policy.config)
    spaces = {DEFAULT_MODULE_ID: TaskEnv.spaces(policy.task)}
    module = config.get_rl_module_spec(spaces=spaces, inference_only=True).build()
    module.set_state(policy.weights)
    return module


def act(module: Any, task: Task, x: Array) -> Array:
    """The task's actions, (n, action), that an RLModule takes in the states x, (n, state)."""
    observations = torch.as_tensor(task.observe(x), dtype=torch.float32)
    with torch.no_grad():
        output = module.forward_inference({Columns.OBS: observations})
    return TaskEnv.task_actions(task, deterministic_actions(module, output))


def _updates(learner: Any) -> int:
    """How many the learner has begun. APPO and IMPALA make them in a thread, whose errors RLlib does not pass on."""
    if isinstance(learner, IMPALALearner) and not learner._learner_thread.is_alive():
        raise RuntimeError("RLlib's learner thread failed; its error is in the job's output")
    return int(learner._weights_seq_no)


def _finish_updates(learner: Any) -> None:
    """Let the learner's thread, if it has one, work off its queue and end."""
    if not isinstance(learner, IMPALALearner):
        return
    while _updates(learner) and learner._learner_thread_in_queue.qsize():
        time.sleep(0.01)
    learner._learner_thread.request_stop()
    learner._learner_thread.join()
