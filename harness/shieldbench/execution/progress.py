"""Progress with time left: a live line on a terminal, and a line now and then in a log file."""

import itertools
import time
from collections.abc import Iterable
from datetime import timedelta
from typing import Self

from rich.console import Console
from rich.live import Live
from rich.text import Text

from shieldbench.execution.durations import Durations

SECONDS_BETWEEN_LINES = 20
SECONDS_BETWEEN_FRAMES = 0.25
SECONDS_BETWEEN_ESTIMATES = 5
TELLING_SHARE = 0.05
"""A job that has come this far shows how long it will take."""
MOST_JOBS_SHOWN = 8


class Progress:
    """Time left is the time so far, scaled by the share of the work that is done."""

    def __init__(self, jobs: Iterable[str], durations: Durations, console: Console) -> None:
        self.durations = durations
        self.console = console
        self.live = Live(console=console, transient=True, auto_refresh=False)
        self.open = dict.fromkeys(jobs, 0.0)
        """The seconds that each unfinished job is expected to take."""
        self.total = len(self.open)
        self.done_seconds = 0.0
        self.shares: dict[str, float] = {}
        self.job_started: dict[str, float] = {}
        self.started = self.printed = time.monotonic()
        self.estimated = -float("inf")

    def __enter__(self) -> Self:
        if self.console.is_terminal:
            self.live.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.live.stop()

    def advanced(self, job: str, share: float) -> None:
        self.shares[job] = share
        elapsed = time.monotonic() - self.job_started.setdefault(job, time.monotonic())
        if share >= TELLING_SHARE:
            self.durations.note(job, elapsed / share)

    def ended(self, job: str) -> None:
        self.shares.pop(job, None)
        self.open.pop(job)
        self.done_seconds += time.monotonic() - self.job_started.pop(job, time.monotonic())

    def show(self) -> None:
        now = time.monotonic()
        if now < self.printed + (SECONDS_BETWEEN_FRAMES if self.console.is_terminal else SECONDS_BETWEEN_LINES):
            return
        self.printed = now
        share = self._share(now)
        left = f"about {timedelta(seconds=round((now - self.started) * (1 / share - 1)))} left" if share else "starting"
        lines = [f"{share:.0%}, {self.total - len(self.open)} of {self.total} jobs, {left}"]
        shown = itertools.islice(self.shares.items(), MOST_JOBS_SHOWN)
        lines += [f"{self.durations.graph[job].name} {part:.0%}" for job, part in shown]
        if self.console.is_terminal:
            self.live.update(Text("\n  ".join(lines)), refresh=True)
        else:
            self.console.print(Text(" | ".join(lines)), soft_wrap=True)

    def _share(self, now: float) -> float:
        if now > self.estimated + SECONDS_BETWEEN_ESTIMATES:
            self.estimated = now
            self.open = {job: self.durations.estimate(job) for job in self.open}
        begun = sum(self.open[job] * share for job, share in self.shares.items())
        total = self.done_seconds + sum(self.open.values())
        return (self.done_seconds + begun) / total if total else 0.0
