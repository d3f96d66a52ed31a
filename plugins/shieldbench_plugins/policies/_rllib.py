"""Building, running and ending RLlib's algorithms and modules inside a job."""

import contextlib
import tempfile
from collections.abc import Iterator
from typing import Any
from unittest import mock

import numpy as np
from ray.rllib.core.columns import Columns
from ray.rllib.core.distribution.torch.torch_distribution import TorchSquashedGaussian

from shieldbench import Array, Parcel, TaskEnv, Training


class RLlibEnv(TaskEnv):
    """A `TaskEnv` that RLlib can build from its `env_config`, in any process."""

    def __init__(self, config: dict[str, Parcel]) -> None:
        super().__init__(config["training"].value)


@contextlib.contextmanager
def running(config: Any, training: Training, seed: int, env_runners: int = 0, gpus: float = 0) -> Iterator[Any]:
    """The algorithm, which learns in this process.

    Args:
        config: RLlib's `AlgorithmConfig`.
        training: What its environments are made of.
        seed: For the networks and the environments.
        env_runners: Further processes that sample; with none, this one does.
        gpus: The share of one GPU to learn on.
    """
    config = (
        config.environment(RLlibEnv, env_config={"training": Parcel(training)}, normalize_actions=False)
        .env_runners(num_env_runners=env_runners, sample_timeout_s=None)  # a timeout would drop samples
        .learners(num_learners=0, num_gpus_per_learner=gpus)
        .reporting(min_time_s_per_iteration=0)
        .debugging(seed=seed, log_sys_usage=False)
    )
    # RLlib has no setting for the folder that it would otherwise leave in ~/ray_results.
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch("ray.tune.trainable.trainable.DEFAULT_STORAGE_PATH", folder),
    ):
        algorithm = config.build_algo()
        try:
            yield algorithm
        finally:
            algorithm.stop()


def local_learner(algorithm: Any) -> Any:
    """The `Learner` of an algorithm that `running` built."""
    (result,) = algorithm.learner_group.foreach_learner(lambda learner: learner).result_or_errors
    return result.get()


def deterministic_actions(module: Any, output: dict[str, Any]) -> Array:
    """The actions of an RLModule, (n, ...), from the `output` of its `forward_inference`."""
    if Columns.ACTIONS in output:
        return np.asarray(output[Columns.ACTIONS])
    distribution = module.get_inference_action_dist_cls().from_logits(output[Columns.ACTION_DIST_INPUTS])
    actions = distribution.to_deterministic().sample().numpy()
    if isinstance(distribution, TorchSquashedGaussian):  # whose deterministic form skips the tanh
        return np.asarray(np.tanh(actions))
    return np.asarray(actions)
