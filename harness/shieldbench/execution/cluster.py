"""The one module that touches Ray."""

import contextlib
import logging
import os
import secrets
import site
import socket
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock
from urllib.parse import urlsplit

from shieldbench.errors import BadInput

_QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_AUTO_CONNECT": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",
}
_EMBEDDED = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # puts every listener on loopback
    "RAY_worker_niceness": "0",  # at Ray's default, any other process starves the jobs and skews their latency
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": secrets.token_hex(32),  # Ray reads it once per process
} | dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"), "1")

Work = Callable[[Callable[[float], None]], Any]
"""A job: it takes a function to tell its progress to."""


class WorkerDied(RuntimeError):
    """The job's process crashed or was killed."""


class _Board:
    """Where running jobs post their progress."""

    def __init__(self) -> None:
        self.shares: dict[str, float] = {}

    def post(self, job: str, share: float) -> None:
        self.shares[job] = share

    def read(self) -> dict[str, float]:
        return self.shares


def _work(work: Work, job: str, board: Any, folder: str | None, home: str | None) -> Any:
    if home:  # plugins see the user's home, although Ray's own processes do not
        os.environ["HOME"] = home
    if folder:
        os.chdir(folder)
    return work(lambda share: board.post.remote(job, share))


class Cluster:
    """Runs jobs, one core each."""

    def __init__(self, workers: int | None, folder: str | None = None, home: str | None = None) -> None:
        import ray

        self.workers = workers or max(1, int(ray.cluster_resources().get("CPU", 1)))
        self._board = ray.remote(num_cpus=0)(_Board).remote()
        self._remote = ray.remote(num_cpus=1, max_retries=0)(_work)  # a crash would only repeat
        self._place = folder, home
        self._running: dict[Any, str] = {}
        self._reading = self._board.read.remote()
        self._shares: dict[str, float] = {}

    @property
    def busy(self) -> int:
        return len(self._running)

    def submit(self, job: str, work: Work) -> None:
        self._running[self._remote.remote(work, job, self._board, *self._place)] = job

    def collect(self, timeout: float) -> list[tuple[str, Any]]:
        """The outcome of a job that ends within the timeout; a `WorkerDied` if it had none."""
        import ray

        outcomes = []
        for reference in ray.wait(list(self._running), timeout=timeout)[0]:
            try:
                outcome = ray.get(reference)
            except ray.exceptions.RayError as error:
                outcome = WorkerDied(str(error))
            outcomes.append((self._running.pop(reference), outcome))
        return outcomes

    def progress(self) -> dict[str, float]:
        """The last known share done of each running job. Never waits."""
        import ray

        if ray.wait([self._reading], timeout=0)[0]:
            with contextlib.suppress(ray.exceptions.RayError):  # a lost board must not end the run
                self._shares = ray.get(self._reading)
            self._reading = self._board.read.remote()
        return {job: self._shares.get(job, 0.0) for job in self._running.values()}

    def close(self) -> None:
        import ray

        for reference in self._running:
            ray.cancel(reference, force=True)  # after a soft cancel, force no longer stops native loops
        ray.kill(self._board)


def cores() -> int:
    """The cores that this process may use."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


@contextlib.contextmanager
def connect(workers: int | None, address: str | None = None) -> Iterator[Cluster]:
    """The cluster at `address`, the one this process already uses, or else a private one on loopback."""
    with contextlib.ExitStack() as stack:
        if "ray" in sys.modules and sys.modules["ray"].is_initialized():
            cluster = Cluster(workers)
        elif address:
            stack.enter_context(mock.patch.dict(os.environ, _QUIET))
            try:
                if (parts := urlsplit(address if "//" in address else f"//{address}")).port:
                    socket.create_connection((parts.hostname, parts.port), timeout=5).close()  # Ray retries for minutes
                stack.enter_context(_session(address=address))
            except (OSError, ValueError) as error:
                raise BadInput(f"--address {address}: cannot join a Ray cluster there: {error}") from None
            cluster = Cluster(workers)
        else:
            home = os.environ.get("HOME")
            stack.enter_context(_embedded(workers or cores()))
            cluster = Cluster(workers, str(Path.cwd()), home)
        stack.callback(cluster.close)
        yield cluster


@contextlib.contextmanager
def _embedded(workers: int) -> Iterator[None]:
    with tempfile.TemporaryDirectory(prefix="shieldbench-") as home:
        # A new cluster asks cloud metadata addresses where it runs, unless this file exists.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        private = {"HOME": home, "PYTHONUSERBASE": site.getuserbase()}
        with (
            mock.patch.dict(os.environ, _QUIET | _EMBEDDED | private),
            # The variable comes too late if the caller has imported Ray.
            mock.patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
            _session(address="local", num_cpus=workers, num_gpus=0, include_dashboard=False, object_store_memory=2**30),
        ):
            yield


@contextlib.contextmanager
def _session(**options: Any) -> Iterator[None]:
    import ray

    try:
        with warnings.catch_warnings(action="ignore"):
            ray.init(logging_level=logging.ERROR, log_to_driver=False, **options)
        yield
    finally:
        ray.shutdown()
