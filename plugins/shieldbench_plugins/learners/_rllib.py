"""Building and ending RLlib algorithms inside a job."""

import contextlib
import tempfile
from collections.abc import Iterator
from typing import Any
from unittest import mock

from shieldbench import TaskEnv, Training


class RLlibEnv(TaskEnv):
    def __init__(self, config: dict[str, Training]) -> None:
        super().__init__(config["training"])


@contextlib.contextmanager
def running(config: Any, training: Training, seed: int) -> Iterator[Any]:
    """The algorithm, sampling and learning in this process, since a job has one core."""
    config = (
        config.environment(RLlibEnv, env_config={"training": training}, normalize_actions=False)
        .env_runners(num_env_runners=0)
        .learners(num_learners=0)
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
