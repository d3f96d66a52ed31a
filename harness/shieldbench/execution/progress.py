"""Progress with time left: a live line on a terminal, and a line now and then in a log file."""

import itertools
import time
from datetime import timedelta
from typing import Self

from rich.console import Console
from rich.live import Live
from rich.text import Text

from shieldbench.planning.graph import Graph

SECONDS_BETWEEN_LINES, SECONDS_BETWEEN_FRAMES = 20, 0.25
MOST_JOBS_SHOWN = 8


class Progress:
    """Time left is the time so far, scaled by the share of the jobs' estimated effort that is done."""

    def __init__(self, jobs: Graph, console: Console) -> None:
        self.jobs, self.console = jobs, console
        self.total = sum(job.effort for job in jobs.values())
        self.done, self.count = 0.0, 0
        self.shares: dict[str, float] = {}
        self.started = self.printed = time.monotonic()
        self.live = Live(console=console, transient=True, auto_refresh=False)

    def __enter__(self) -> Self:
        if self.console.is_terminal:
            self.live.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.live.stop()

    def advanced(self, job: str, share: float) -> None:
        self.shares[job] = share

    def ended(self, job: str) -> None:
        self.shares.pop(job, None)
        self.done += self.jobs[job].effort
        self.count += 1

    def show(self) -> None:
        now = time.monotonic()
        if now < self.printed + (SECONDS_BETWEEN_FRAMES if self.console.is_terminal else SECONDS_BETWEEN_LINES):
            return
        self.printed = now
        share = (self.done + sum(self.jobs[job].effort * part for job, part in self.shares.items())) / self.total
        left = f"about {timedelta(seconds=round((now - self.started) * (1 / share - 1)))} left" if share else "starting"
        shown = itertools.islice(self.shares.items(), MOST_JOBS_SHOWN)
        lines = [f"{share:.0%}, {self.count} of {len(self.jobs)} jobs, {left}"]
        lines += [f"{self.jobs[job].name} {part:.0%}" for job, part in shown]
        if self.console.is_terminal:
            self.live.update(Text("\n  ".join(lines)), refresh=True)
        else:
            self.console.print(Text(" | ".join(lines)), soft_wrap=True)
