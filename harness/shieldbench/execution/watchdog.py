"""A job that crashes or hangs cannot report, so it leaves its step and its last traceback in a file on its machine."""

import faulthandler
import os
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Self

SECONDS_TO_START = 120
"""Added to the patience until the first `feed`, since a new worker has its imports to do."""
_STEP_WIDTH = 20


class Watchdog:
    """Ends the process if `feed` is not called for `patience` seconds. A native thread does so, without the GIL."""

    def __init__(self, token: str, patience: float) -> None:
        self.path = _path(token)
        self.patience = patience
        self.step: int | None = None

    def __enter__(self) -> Self:
        self._file = os.open(self.path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        os.write(self._file, b" " * _STEP_WIDTH)
        faulthandler.enable(self._file, all_threads=False)
        self.feed(SECONDS_TO_START)
        return self

    def __exit__(self, *_: object) -> None:
        faulthandler.cancel_dump_traceback_later()
        faulthandler.disable()
        os.close(self._file)
        self.path.unlink(missing_ok=True)

    def feed(self, grace: float = 0) -> None:
        faulthandler.dump_traceback_later(self.patience + grace, file=self._file, exit=True)

    def at(self, step: int) -> None:
        self.step = step
        os.pwrite(self._file, b"%*d" % (_STEP_WIDTH, step), 0)


@dataclass(frozen=True)
class CrashReport:
    step: int | None = None
    traceback: str = ""
    """Empty if the process was killed from outside."""

    @property
    def hung(self) -> bool:
        return self.traceback.startswith("Timeout")

    @property
    def signal(self) -> str | None:
        found = re.match(r"Fatal Python error: (.*)", self.traceback)
        return found[1] if found else None


def crash_report(token: str) -> CrashReport | None:
    """None unless the job died on this machine."""
    path = _path(token)
    if not path.exists():
        return None
    text = path.read_text(errors="replace")
    path.unlink()
    step = text[:_STEP_WIDTH].strip()
    return CrashReport(int(step) if step else None, text[_STEP_WIDTH:])


def _path(token: str) -> Path:
    return Path(tempfile.gettempdir(), f"shieldbench-job-{token}")
