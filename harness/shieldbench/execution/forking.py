"""A process per job, for a few milliseconds each.

A Ray worker has threads and sockets, which a copy of it cannot use. So each worker starts one plain server process,
which imports the slow libraries once and never runs a user's code. Each job runs in a fork of that.
"""

import contextlib
import functools
import gc
import importlib
import json
import os
import pickle
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.connection import Connection, Pipe, wait
from pathlib import Path
from typing import NoReturn

from shieldbench import registry
from shieldbench.contracts.plugin import Plugin
from shieldbench.execution.job import Died, Job, Outcome
from shieldbench.execution.news import News
from shieldbench.execution.watchdog import CrashReport, crash_report
from shieldbench.sources.code import code_of
from shieldbench.usercode.packages import is_built_in, own_packages, top_level

SLOW_LIBRARIES = ("gymnasium", "mujoco", "numpy", "ray", "scipy", "sklearn", "torch")
"""Once a job has imported a module of these, the server does too."""
SECONDS_BETWEEN_CHECKS = 1.0


@dataclass(frozen=True)
class _Request:
    job: Job
    environment: dict[str, str]
    folder: Path
    path: list[str]


@dataclass(frozen=True)
class _Ending:
    outcome: Outcome
    imported: list[str]


def run_in_fork(job: Job, post: Callable[[News], None]) -> Outcome:
    """Raises OSError or EOFError if the server has been killed."""
    server = _server()
    try:
        server.send(_Request(job, dict(os.environ), Path.cwd(), sys.path))
        while True:
            message = server.recv()
            if isinstance(message, _Ending):
                return message.outcome
            post(message)
    except BaseException:
        server.close()  # which ends the server, and its job
        _server.cache_clear()
        raise


@functools.cache
def _server() -> Connection:
    ours, theirs = Pipe()
    start = f"import sys; sys.path[:] = sys.argv[2:]; from {__name__} import serve; serve(int(sys.argv[1]))"
    command = [sys.executable, "-c", start, str(theirs.fileno()), *sys.path]
    subprocess.Popen(command, pass_fds=[theirs.fileno()], stdin=subprocess.DEVNULL)
    theirs.close()
    return ours


def serve(descriptor: int) -> None:
    """Until the worker at the other end is gone."""
    worker = Connection(descriptor)
    imported: list[str] = []
    with contextlib.suppress(EOFError, OSError):
        while True:
            request = worker.recv()
            _warm_up(request.job, imported)
            with tempfile.TemporaryDirectory(prefix="shieldbench-job-", ignore_cleanup_errors=True) as scratch:
                imported = _supervise(request, worker, scratch)


def _warm_up(job: Job, imported: list[str]) -> None:
    for name in imported:
        if top_level(name) in (*SLOW_LIBRARIES, *own_packages()):
            with contextlib.suppress(Exception):
                importlib.import_module(name)
    for node in map(json.loads, job.graph.values()):
        if ":" not in node["entry"]["type"]:
            with contextlib.suppress(ValueError):  # the job reports it
                _prepare(registry.find(node["kind"], node["entry"]["type"]))
    gc.freeze()  # so that a fork's collector does not touch, and thereby copy, every page


@functools.cache
def _prepare(cls: type[Plugin]) -> None:
    if is_built_in(cls):
        cls.model_rebuild()
        code_of(cls)


def _supervise(request: _Request, worker: Connection, scratch: str) -> list[str]:
    """Runs the job, and passes on what it sends. Returns the modules that it imported."""
    from_job, to_server = Pipe(duplex=False)
    child = os.fork()
    if not child:
        worker.close()
        _work(request, to_server, scratch)
    to_server.close()
    try:
        ending = _relay(child, from_job, worker)
    finally:
        os.kill(child, signal.SIGKILL)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        from_job.close()
    if ending is None:
        died = Died(crash_report(request.job.token) or CrashReport(), f"the job's process ended with status {status}")
        ending = _Ending(died, [])
    worker.send(ending)
    return ending.imported


def _relay(child: int, from_job: Connection, worker: Connection) -> _Ending | None:
    """None if the job dies. A process that it has started may keep its pipe open, so that alone does not tell."""
    while True:
        has_ended = os.waitid(os.P_PID, child, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        ready = wait([from_job, worker], SECONDS_BETWEEN_CHECKS)
        if worker in ready:
            raise EOFError("the worker is gone")
        if has_ended and not ready:
            return None
        if ready:
            try:
                message = from_job.recv()
            except EOFError, OSError, pickle.UnpicklingError:
                return None
            if isinstance(message, _Ending):
                return message
            worker.send(message)


def _work(request: _Request, to_server: Connection, scratch: str) -> NoReturn:
    try:
        os.environ.clear()
        os.environ.update(request.environment)
        os.chdir(request.folder)
        sys.path[:] = request.path
        before = set(sys.modules)
        outcome = request.job(to_server.send, Path(scratch))
        sys.stdout.flush()
        to_server.send(_Ending(outcome, [name for name in list(sys.modules) if name not in before]))
    finally:
        os._exit(0)
