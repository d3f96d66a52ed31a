"""What a running job sends to the driver: its progress, its curves so far, and checkpoints."""

import dataclasses
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from shieldbench.contracts.log import Log
from shieldbench.execution.inputs import JobInputs
from shieldbench.execution.watchdog import Watchdog
from shieldbench.sources.reads import Reads
from shieldbench.store.codec import decode, encode

SECONDS_BETWEEN_POSTS = 1.0
SECONDS_BETWEEN_CHECKPOINTS = 5.0
SHARE_AT_RISK = 0.1
"""Later checkpoints lie further apart: an interruption loses at most this share of the job's time."""

Curves = dict[str, list[tuple[int, float]]]
Listener = Callable[[str, str, Curves], None]
"""Takes a running job's node, its key, and its curves so far."""


@dataclass(frozen=True)
class News:
    share: float
    curves: Curves | None = None
    """None if they have not grown."""
    checkpoint: bytes | None = None

    def after(self, unread: News) -> News:
        return News(self.share, self.curves or unread.curves, self.checkpoint or unread.checkpoint)


class Reporter:
    """The worker's end of a job's `Log`."""

    def __init__(self, post: Callable[[News], None], watchdog: Watchdog, inputs: JobInputs) -> None:
        self.log = Log(progress=self._progress, at=watchdog.at, checkpoint=self._checkpoint)
        self._post = post
        self._watchdog = watchdog
        self._inputs = inputs
        self._share = 0.0
        self._points = 0
        self._cpu_before = time.process_time()
        self._started = self._posted = time.monotonic()
        self._checkpoint_due = self._started + SECONDS_BETWEEN_CHECKPOINTS

    @property
    def cpu_seconds(self) -> float:
        return time.process_time() - self._cpu_before

    def resume(self, checkpoint: bytes) -> None:
        """Unless a file that the job had read has changed since."""
        state, curves, facts, reads, spent = decode(checkpoint)
        if self._inputs.can_resume(Reads.model_validate_json(reads)):
            self.log.resumed = state
            self.log.curves = curves
            self.log.facts = facts
            self._cpu_before -= spent

    def _progress(self, share: float) -> None:
        self._share = share
        if time.monotonic() > self._posted + SECONDS_BETWEEN_POSTS:
            self._posted = time.monotonic()
            self._watchdog.feed()
            self._post(self._news())

    def _checkpoint(self, make: Callable[[], Any]) -> None:
        if time.monotonic() > self._checkpoint_due:
            reads = self._inputs.reads().model_dump_json()
            saved = encode((make(), self.log.curves, self.log.facts, reads, self.cpu_seconds))
            self._post(dataclasses.replace(self._news(), checkpoint=saved))
            now = time.monotonic()
            self._checkpoint_due = now + max(SECONDS_BETWEEN_CHECKPOINTS, SHARE_AT_RISK * (now - self._started))

    def _news(self) -> News:
        before = self._points
        self._points = sum(map(len, self.log.curves.values()))
        return News(self._share, self.log.curves if self._points > before else None)
