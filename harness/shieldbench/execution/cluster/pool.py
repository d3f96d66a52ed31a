"""Jobs as Ray tasks."""

import contextlib
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from shieldbench.contracts.plugin import Resources
from shieldbench.execution.cluster.session import Session
from shieldbench.execution.forking import run_in_fork
from shieldbench.execution.isolation import Isolation
from shieldbench.execution.job import Died, Job, Outcome
from shieldbench.execution.news import News
from shieldbench.execution.requirements import Requirements
from shieldbench.execution.watchdog import CrashReport, crash_report

SECONDS_BETWEEN_READINGS = 0.5
SECONDS_TO_ANSWER = 120


@dataclass(frozen=True)
class _Running:
    job: Job
    resources: Resources
    group: Any


class _Board:
    """Where running jobs post their news."""

    def __init__(self) -> None:
        self.unread: dict[str, News] = {}

    def post(self, token: str, news: News) -> None:
        self.unread[token] = news.after(self.unread.get(token, news))

    def take(self) -> dict[str, News]:
        unread = self.unread
        self.unread = {}
        return unread


def _work(job: Job, board: Any, session: Session, requirements: Requirements) -> Outcome:
    if requirements.outdate_this_process():
        os._exit(0)  # the job starts again in another
    session.enter()

    def post(news: News) -> None:
        board.post.remote(job.token, news)

    if job.isolation is Isolation.NONE:
        return job(post)
    if job.isolation is Isolation.FORK:
        return run_in_fork(job, post)
    with tempfile.TemporaryDirectory(prefix="shieldbench-job-") as scratch:
        return job(post, Path(scratch))


def _work_once(job: Job, board: Any, session: Session, requirements: Requirements) -> Outcome:
    """Ray counts a worker's calls by function."""
    return _work(job, board, session, requirements)


class Pool:
    """Runs jobs on at most `workers` cores, or on all that the cluster has at the moment."""

    def __init__(self, session: Session, workers: int | None, requirements: Requirements) -> None:
        import ray

        self.session = session
        self._workers = workers
        self._requirements = requirements
        self._board = ray.remote(num_cpus=0, max_restarts=-1)(_Board).remote()
        self._remote = ray.remote(num_cpus=1, max_retries=0)(_work)  # Ray would also repeat a segfault
        self._remote_once = ray.remote(num_cpus=1, max_retries=0, max_calls=1)(_work_once)
        self._running: dict[Any, _Running] = {}
        self._cores = 0
        self._gpus = 0.0
        self._ask_for_news()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        import ray

        if not self.session.borrowed:  # its jobs end with it, and Ray can abort if one completes as it is cancelled
            return
        for reference in list(self._running):
            ray.cancel(reference, force=True)  # after a soft cancel, force no longer stops native loops
            self._release(reference)
        ray.kill(self._board)

    @property
    def running(self) -> list[Job]:
        return [running.job for running in self._running.values()]

    def has_cores(self, resources: Resources) -> bool:
        return not self._running or self._cores + resources.cores <= (self._workers or self._total.get("CPU", 0))

    def has_gpus(self, resources: Resources) -> bool:
        return not (self._running and resources.gpus) or self._gpus + resources.gpus <= self._total.get("GPU", 0)

    def is_empty(self) -> bool:
        """An autoscaler may have scaled it to zero. It grows when a job is waiting."""
        return not _machines()

    def could_run(self, resources: Resources) -> bool:
        offers = (machine["Resources"] for machine in _machines())
        return any(has.get("CPU", 0) >= resources.cores and has.get("GPU", 0) >= resources.gpus for has in offers)

    def unmet_requirements(self) -> list[str]:
        """What the machines lack, or have in another version than the driver."""
        problems = []
        for machine, answer in _ask_all(Requirements.unmet, self._requirements):
            if isinstance(answer, Exception):
                answer = [f"cannot run shieldbench: {str(answer).strip().splitlines()[-1]}"]
            problems += [f"{machine} {problem}" for problem in answer]
        return problems

    def submit(self, job: Job, resources: Resources) -> None:
        import ray

        remote = self._remote_once if job.isolation is Isolation.WORKER else self._remote
        group = None
        if resources != Resources():  # all at once, so that no two jobs hold a part and wait for the rest
            further = [{"CPU": 1.0}] * (resources.cores - 1)  # RLlib puts env runner i into bundle i
            group = ray.util.placement_group([{"CPU": 1, "GPU": resources.gpus}, *further], "STRICT_PACK")
            place = ray.util.scheduling_strategies.PlacementGroupSchedulingStrategy(
                group, placement_group_bundle_index=0, placement_group_capture_child_tasks=True
            )
            remote = remote.options(num_gpus=resources.gpus, scheduling_strategy=place)
        reference = remote.remote(job, self._board, self.session, self._requirements)
        self._running[reference] = _Running(job, resources, group)
        self._cores += resources.cores
        self._gpus += resources.gpus

    def collect(self) -> Iterator[tuple[Job, Outcome]]:
        """The outcomes of the jobs that have ended, one in memory at a time. Waits briefly for the first."""
        import ray

        waiting = list(self._running)
        if waiting and ray.wait(waiting, timeout=SECONDS_BETWEEN_READINGS, fetch_local=False)[0]:
            for reference in ray.wait(waiting, num_returns=len(waiting), timeout=0, fetch_local=False)[0]:
                job = self._release(reference)
                try:
                    outcome = ray.get(reference)
                except ray.exceptions.RayError as error:
                    answers = (answer for _, answer in _ask_all(crash_report, job.token))
                    reports = (answer for answer in answers if isinstance(answer, CrashReport))
                    outcome = Died(next(reports, CrashReport()), str(error))
                yield job, outcome

    def news(self) -> list[tuple[Job, News]]:
        """What running jobs have posted since the last call. Never waits."""
        import ray

        unread = {}
        if time.monotonic() > self._read_at + SECONDS_BETWEEN_READINGS and ray.wait([self._reading], timeout=0)[0]:
            with contextlib.suppress(ray.exceptions.RayError):  # the board may be on a lost machine
                unread = ray.get(self._reading)
            self._ask_for_news()
        return [(job, unread[job.token]) for job in self.running if job.token in unread] if unread else []

    def _ask_for_news(self) -> None:
        import ray

        self._reading = self._board.take.remote()
        self._read_at = time.monotonic()
        self._total = ray.cluster_resources()

    def _release(self, reference: Any) -> Job:
        import ray

        ended = self._running.pop(reference)
        self._cores -= ended.resources.cores
        self._gpus = round(self._gpus - ended.resources.gpus, 4)
        if ended.group:
            ray.util.remove_placement_group(ended.group)
        return ended.job


def _machines() -> list[dict[str, Any]]:
    """Those that can take jobs."""
    import ray

    return [machine for machine in ray.nodes() if machine["Alive"] and machine["Resources"].get("CPU")]


def _ask_all(function: Callable[[Any], Any], argument: Any) -> Iterator[tuple[str, Any]]:
    """Each machine's address and its answer or error. One that is lost meanwhile is left out."""
    import ray

    pinned = ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy
    remote = ray.remote(num_cpus=0, max_retries=0)(function)
    asked = {
        remote.options(scheduling_strategy=pinned(one["NodeID"], soft=False)).remote(argument): one
        for one in _machines()
    }
    for reference in ray.wait(list(asked), num_returns=len(asked), timeout=SECONDS_TO_ANSWER)[0] if asked else []:
        try:
            yield asked[reference]["NodeManagerAddress"], ray.get(reference)
        except ray.exceptions.RayTaskError as error:
            yield asked[reference]["NodeManagerAddress"], error
        except ray.exceptions.RayError:
            continue
