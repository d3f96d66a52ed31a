"""What a job read from disk beyond its key, and whether that is still there."""

import functools
import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from shieldbench.digests import DIGEST_LENGTH, digest_data
from shieldbench.sources.code import library_version
from shieldbench.sources.syntax import parse

Aspect = Literal["content", "listing", "existence"]
"""What a job may learn of a path."""


def examine(aspect: Aspect, path: Path) -> str | None:
    """A digest of that aspect as it is now; None if there is no such file."""
    try:
        if aspect == "existence":
            return "exists" if path.exists() else None
        if aspect == "listing":
            return digest_data([entry.name for entry in listed(path)])
        if path.suffix == ".py":
            return parse(path.read_bytes()).digest
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:DIGEST_LENGTH]
    except SyntaxError, ValueError:
        return "broken"
    except OSError:
        return None


def listed(folder: Path) -> list[Path]:
    """Without what running leaves behind: hidden files, bytecode and results."""
    entries = (entry for entry in folder.iterdir() if not entry.name.startswith((".", "__pycache__")))
    return sorted(entry for entry in entries if not (entry / "_store").exists())


class Read(BaseModel, frozen=True):
    aspect: Aspect
    path: Path
    """Absolute, or relative to the current folder if the job gave it so."""
    found: str | None
    """What `examine` gave."""


class Reads(BaseModel):
    paths: list[Read] = []
    libraries: dict[str, str] = {}
    """The versions of those that only the modules among `paths` import."""
    folders: list[Path] = []
    """Those of the job's plugin files. Paths below them follow if they move."""

    def __bool__(self) -> bool:
        return bool(self.paths or self.libraries)

    def files(self) -> list[Path]:
        """Those whose content was read."""
        return [read.path for read in self.paths if read.aspect == "content" and read.found]


class Disk:
    """The files as they are now. Each is examined once."""

    def __init__(self) -> None:
        self.examine = functools.cache(examine)

    def still_has(self, reads: Reads, folders: Sequence[Path]) -> bool:
        """Whether the job would read the same again, with its plugin files now in `folders`."""
        moves = [(old, new) for old, new in zip(reads.folders, folders, strict=False) if old != new]
        return all(library_version(top) == version for top, version in reads.libraries.items()) and all(
            self.examine(read.aspect, path) == read.found for read in reads.paths for path in _places(read.path, moves)
        )


def _places(path: Path, moves: list[tuple[Path, Path]]) -> Iterator[Path]:
    """After a move, the job may read the moved file or, by its absolute path, the old one."""
    moved = [new / path.relative_to(old) for old, new in moves if path.is_relative_to(old)]
    yield from moved
    if not moved or path.exists():
        yield path
