"""Records what a job reads, through Python's audit hooks. It is for a process that ends with the job."""

import contextlib
import functools
import importlib.util
import os
import sys
import threading
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import FrameType
from typing import Any

from shieldbench.sources.reads import Aspect, Read, examine
from shieldbench.usercode.namespace import NOT_FOUND
from shieldbench.usercode.packages import is_library, top_level

SYSTEM_FOLDERS = ("/dev/", "/etc/", "/lib/", "/proc/", "/run/", "/sys/", "/usr/lib/", "/usr/share/")
PATH_MODULES = frozenset(("genericpath", "glob", "os", "pathlib", "posixpath", "shutil"))
"""They look at the disk on behalf of their caller."""


class Watcher:
    """A file that the job writes before it reads it is an output, and does not count.

    Args:
        ignored: Folders that hold nothing of the user's.
    """

    def __init__(self, ignored: Iterable[Path] = ()) -> None:
        self._ignored = tuple(f"{folder}/" for folder in ignored) + SYSTEM_FOLDERS
        self._reads: dict[tuple[Aspect, Path], str | None] = {}
        self._suspected: dict[Path, str | None] = {}
        self._written: set[Path] = set()
        self._busy = threading.local()

    def start(self) -> None:
        """For good: Python cannot remove an audit hook."""
        global _watcher
        _watcher = self
        sys.addaudithook(self._hear)
        stat = os.stat

        @functools.wraps(stat)
        def watched_stat(path: Any, *arguments: Any, **keywords: Any) -> os.stat_result:
            self._hear("os.stat", (path,))  # Python has no such event, and `exists` goes through it
            return stat(path, *arguments, **keywords)

        os.stat = watched_stat
        for supporting in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
            supporting.add(watched_stat)

    def suspect(self, files: Iterable[Path]) -> None:
        """Native code reads unseen. These files count too, unless they change during the job."""
        with self.looking_away():
            self._suspected |= {file: examine("content", file) for file in files if self._counts(file.absolute())}

    def reads(self) -> list[Read]:
        """So far."""
        with self.looking_away():
            reads = {
                ("content", file): found
                for file, found in self._suspected.items()
                if file.absolute() not in self._written and examine("content", file) == found
            }
            for (aspect, path), found in self._reads.items():
                is_output = path.absolute() in self._written and (found is None or aspect == "existence")
                if not is_output:
                    reads[aspect, path] = found
        return [Read(aspect=aspect, path=path, found=found) for (aspect, path), found in sorted(reads.items())]

    @contextlib.contextmanager
    def looking_away(self) -> Iterator[None]:
        before = getattr(self._busy, "now", False)
        self._busy.now = True
        try:
            yield
        finally:
            self._busy.now = before

    def _hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event not in _EVENTS or getattr(self._busy, "now", False):
            return
        given = arguments[1 if event == "os.rename" else 0]
        if not isinstance(given, str | bytes | os.PathLike | None):
            return
        with self.looking_away():
            path = Path(os.path.normpath(os.fsdecode(given or ".")))
            if not self._counts(path.absolute()):
                return
            if event in ("os.mkdir", "os.rename") or (event == "open" and _overwrites(arguments[2])):
                self._written.add(path.absolute())
            elif event == NOT_FOUND:
                self._note("content", path.with_name(f"{path.name}.py"))
                self._note("content", path / "__init__.py")
            elif event in ("open", "sqlite3.connect"):
                if path.exists() or _called_from_user(sys._getframe(1)):
                    self._note("content", _source_of(path))
            elif _asked_by_user(sys._getframe(1)):
                self._note("existence" if event == "os.stat" else "listing", path)

    def _note(self, aspect: Aspect, path: Path) -> None:
        if (aspect, path) in self._reads or path.absolute() in self._written:
            return
        if aspect != "content" or path.is_file() or not path.exists():  # reading a pipe would empty it
            self._reads[aspect, path] = examine(aspect, path)

    def _counts(self, path: Path) -> bool:
        return not f"{path}/".startswith(self._ignored) and not is_library(path)


_EVENTS = frozenset(
    ("open", "os.listdir", "os.mkdir", "os.rename", "os.scandir", "os.stat", "sqlite3.connect", NOT_FOUND)
)
_watcher: Watcher | None = None


def files_read() -> list[Path]:
    """By this process's job so far; none if no one watches."""
    reads = _watcher.reads() if _watcher else []
    return [read.path for read in reads if read.aspect == "content" and read.found and read.path.is_absolute()]


def _overwrites(flags: int) -> bool:
    return bool(flags & (os.O_WRONLY | os.O_TRUNC | os.O_APPEND | os.O_EXCL))


def _source_of(path: Path) -> Path:
    with contextlib.suppress(ValueError):
        return Path(importlib.util.source_from_cache(path)) if path.suffix == ".pyc" else path
    return path


def _asked_by_user(frame: FrameType | None) -> bool:
    """Imports and libraries look at many paths that make no difference."""
    while frame and (frame.f_globals is globals() or top_level(frame.f_globals.get("__name__", "")) in PATH_MODULES):
        frame = frame.f_back
    return frame is not None and _is_users(frame)


def _called_from_user(frame: FrameType | None) -> bool:
    """Directly or through libraries, but not as one is imported: they then try files of their own."""
    while frame and not frame.f_code.co_filename.startswith("<frozen importlib"):
        if _is_users(frame):
            return True
        frame = frame.f_back
    return False


def _is_users(frame: FrameType) -> bool:
    file = Path(frame.f_code.co_filename)
    return file.is_absolute() and not is_library(file)
