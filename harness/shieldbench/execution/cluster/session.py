"""Joining a Ray cluster, or starting a private one that stays on loopback."""

import contextlib
import logging
import os
import secrets
import site
import socket
import sys
import tempfile
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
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
_PRIVATE = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # puts every listener on loopback
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": secrets.token_hex(32),  # Ray reads it once per process
}
_WORKERS = {
    "RAY_worker_niceness": "0",  # at Ray's default, any other process starves the jobs and skews their latency
} | dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"), "1")


@dataclass(frozen=True)
class Session:
    borrowed: bool
    """Whether it began before this run, and so outlasts it."""
    folder: str | None = None
    """For a private cluster, the driver's folder and home, which its jobs share."""
    home: str | None = None

    @property
    def private(self) -> bool:
        return self.folder is not None

    def enter(self) -> None:
        if self.home:  # plugins see the user's home, although Ray's own processes do not
            os.environ["HOME"] = self.home
        if self.folder:
            os.chdir(self.folder)


def cores() -> int:
    """The cores that this process may use."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


@contextlib.contextmanager
def connect(workers: int | None, address: str | None = None, *, gpus: bool = False) -> Iterator[Session]:
    """The cluster that this process already uses, the one at `address`, or else a private one."""
    with contextlib.ExitStack() as stack:
        borrowed = "ray" in sys.modules and sys.modules["ray"].is_initialized()
        if not borrowed:
            stack.enter_context(_environment(_QUIET))
            _join(stack, address) if address else _start(stack, workers or cores(), gpus)
        private = os.environ.get("RAY_AUTH_TOKEN") == _PRIVATE["RAY_AUTH_TOKEN"]
        yield Session(borrowed, str(Path.cwd()), os.environ.get("HOME")) if private else Session(borrowed)


def _join(stack: contextlib.ExitStack, address: str) -> None:
    try:
        parts = urlsplit(address if "//" in address else f"//{address}")
        if parts.port:
            socket.create_connection((parts.hostname, parts.port), timeout=5).close()  # Ray retries for minutes
        _init(stack, address=address)
    except Exception as error:  # also another version of Ray or Python, or a wrong token
        raise BadInput(f"--address: cannot join a Ray cluster at {address.rpartition('@')[2]}: {error}") from None


def _start(stack: contextlib.ExitStack, workers: int, gpus: bool) -> None:
    home = stack.enter_context(tempfile.TemporaryDirectory(prefix="shieldbench-", ignore_cleanup_errors=True))
    # A new cluster asks cloud metadata addresses where it runs, unless this file exists.
    Path(home, "ray_bootstrap_config.yaml").write_text("{}")
    stack.enter_context(_environment(_PRIVATE))
    # The variable comes too late if the caller has imported Ray.
    stack.enter_context(mock.patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False))
    places = {"HOME": home, "TMPDIR": home, "PYTHONUSERBASE": site.getuserbase()}
    places["RAY_TMPDIR"] = os.environ.get("RAY_TMPDIR", "/tmp")  # its sockets' paths have to be short
    with _environment(_WORKERS | places):
        size = {"num_cpus": workers, "num_gpus": None if gpus else 0, "object_store_memory": 2**30}
        try:
            _init(stack, address="local", include_dashboard=False, **size)
        except Exception as error:
            raise OSError(f"Ray did not start: {error}") from error


def _init(stack: contextlib.ExitStack, **options: Any) -> None:
    import ray

    # The variable comes too late if the caller has imported Ray.
    stack.enter_context(mock.patch("ray._private.ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV", False))
    stack.callback(ray.shutdown)
    with warnings.catch_warnings(action="ignore"):
        ray.init(logging_level=logging.ERROR, log_to_driver=False, **options)


@contextlib.contextmanager
def _environment(variables: dict[str, str]) -> Iterator[None]:
    """Touches only these. `mock.patch.dict` would also undo what another thread has set meanwhile."""
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            os.environ.pop(name, None) if value is None else os.environ.update({name: value})
