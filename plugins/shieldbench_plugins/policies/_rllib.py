"""Building and ending RLlib algorithms inside a job."""

import contextlib
import tempfile
from collections.abc import Iterator
from typing import Any
from unittest import mock

from shieldbench import Parcel, TaskEnv, Training


class RLlibEnv(TaskEnv):
    def __init__(self, config: dict[str, Parcel]) -> None:
        super().__init__(config["training"].value)


@contextlib.contextmanager
def running(config: Any, training: Training, seed: int, env_runners: int = 0, gpus: float = 0) -> Iterator[Any]:
    """The algorithm. It learns in this process, and samples here too unless the job has cores for env runners."""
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
