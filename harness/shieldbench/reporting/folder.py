"""A suite's folder, in which our files lie beside the user's."""

import itertools
import logging
import os
from collections.abc import Iterable, Mapping
from pathlib import Path, PurePosixPath

from pydantic import BaseModel, ValidationError

from shieldbench.digests import digest
from shieldbench.results.manifest import FILE as MANIFEST
from shieldbench.store.store import write_atomically

LISTING = ".files.json"
TRACEBACKS = "failures.log"
_START_OF_MANIFEST = b'{"plan":'


class Listing(BaseModel):
    """What we have written. A path is relative to the folder, and is the file's name unless that was taken."""

    inputs: str = ""
    """A digest of all that the report's files depend on. Empty if they must be made again."""
    files: dict[str, str] = {}
    """The digest of each file that we wrote, by path."""
    sizes: dict[str, int] = {}
    """By path."""
    coming: dict[str, str] = {}
    """Digests by path of files about to be written, so that an interruption leaves none of ours unknown."""
    paths: dict[str, str] = {}
    """Where each current file is, by name."""
    contents: dict[str, str] = {}
    """The digest of each current file, by name."""


class Folder:
    """Never overwrites or deletes a file that we did not write, or that was edited since. Writers hold its lock."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self.listing = Listing.model_validate_json((path / LISTING).read_bytes())
        except OSError, ValidationError:
            self.listing = Listing()

    def find(self, name: str) -> Path | None:
        """Where our file of this name is, if there is one."""
        if name in self.listing.paths:
            path = self.path / self.listing.paths[name]
            return path if path.is_file() else None
        return self.path / name if self._is_ours(name) else None

    def place(self, name: str, content: bytes) -> str:
        """The path at which `write` will leave this content: its name, or else `stem.shieldbench.suffix`."""
        wanted = PurePosixPath(name)
        marks = itertools.chain([".shieldbench"], (f".shieldbench-{number}" for number in itertools.count(2)))
        parent = self.path / wanted.parent
        if os.path.lexists(parent) and not parent.is_dir():
            others = (f"{wanted.parent}{mark}/{wanted.name}" for mark in marks)
            return next(path for path in others if self._can_take(path, content))
        others = (str(wanted.with_stem(wanted.stem + mark)) for mark in marks)
        return next(path for path in itertools.chain([name], others) if self._can_take(path, content))

    def write(self, contents: Mapping[str, bytes]) -> None:
        """Write files by name, and say which had to go under another."""
        listing = self.listing
        paths = {name: self.place(name, content) for name, content in contents.items()}
        # A file of the user's that equals ours serves as it is, and stays the user's.
        own = {path: contents[name] for name, path in paths.items() if self._is_free(path) or self._is_ours(path)}
        self._forget([name for name, path in paths.items() if listing.paths.get(name, path) != path])
        listing.files |= {path: found for path, found in listing.coming.items() if self._digest(path) == found}
        listing.coming = {path: digest(content) for path, content in own.items()}
        self._save()
        for path, content in own.items():
            write_atomically(self.path / path, content)
            listing.sizes[path] = len(content)
        listing.files |= listing.coming
        listing.coming = {}
        listing.paths |= paths
        listing.contents |= {name: digest(content) for name, content in contents.items()}
        self._save()
        self.tell(paths)

    def remove(self, names: Iterable[str]) -> None:
        """Delete our files of these names."""
        self._forget(names)
        self._save()

    def tell(self, names: Iterable[str]) -> None:
        """Say which of these files are under another name."""
        for name in names:
            path = self.listing.paths.get(name, name)
            if path != name:
                message = "Kept %s, which shieldbench did not write as it is; the current one is %s"
                logging.getLogger("shieldbench").warning(message, self.path / name, self.path / path)

    def report_files(self) -> list[str]:
        """The names of the tables, figures and pages that were written last."""
        listing = self.listing
        unnamed = [path for path in (*listing.files, *listing.coming) if path not in listing.paths.values()]
        return [name for name in dict.fromkeys([*listing.paths, *unnamed]) if name not in (MANIFEST, TRACEBACKS)]

    def is_current(self, inputs: str) -> bool:
        """Whether the report's files were made from these inputs, and are as we left them."""
        if not inputs or inputs != self.listing.inputs:
            return False
        found = {name: self._digest(self.listing.paths.get(name, name)) for name in self.report_files()}
        return found.items() <= self.listing.contents.items()

    def mark(self, inputs: str) -> None:
        """Note what the report's files were made from."""
        self.listing.inputs = inputs
        self._save()

    def _forget(self, names: Iterable[str]) -> None:
        for name in names:
            path = self.listing.paths.pop(name, name)
            if self._is_ours(path) and (self.path / path).resolve().is_relative_to(self.path.resolve()):
                (self.path / path).unlink()
            self.listing.contents.pop(name, None)
            self.listing.files.pop(path, None)
            self.listing.sizes.pop(path, None)
            self.listing.coming.pop(path, None)

    def _save(self) -> None:
        write_atomically(self.path / LISTING, self.listing.model_dump_json().encode())

    def _can_take(self, path: str, content: bytes) -> bool:
        return self._is_free(path) or self._is_ours(path) or self._read(path) == content

    def _is_free(self, path: str) -> bool:
        return not os.path.lexists(self.path / path)

    def _is_ours(self, path: str) -> bool:
        content = self._read(path)
        if content is None or (self.path / path).is_symlink():
            return False
        if digest(content) in (self.listing.files.get(path), self.listing.coming.get(path)):
            return True
        if path in self.listing.sizes:
            return len(content) < self.listing.sizes[path] and _breaks_off(path, content)
        if MANIFEST in self.listing.paths:
            return False
        # The listings of version 0.1 leave out these two.
        if path == MANIFEST:
            return content.startswith(_START_OF_MANIFEST)
        return path == TRACEBACKS and b"(most recent call" in content

    def _digest(self, path: str) -> str | None:
        content = self._read(path)
        return None if content is None else digest(content)

    def _read(self, path: str) -> bytes | None:
        file = self.path / path
        return file.read_bytes() if file.is_file() else None


def _breaks_off(path: str, content: bytes) -> bool:
    """Whether a file ends as an interrupted copy does and no edit would: at once, or within a row or an object."""
    if not content:
        return True
    if path.endswith(".json"):
        return content.startswith(_START_OF_MANIFEST) and content.count(b"{") > content.count(b"}")
    header = content.partition(b"\n")[0]
    last_row = content.rpartition(b"\n")[2]
    if not (path.endswith(".csv") and header.startswith(b"cell,scenario,label,") and last_row):
        return False
    return last_row == header or 0 < last_row.count(b",") < header.count(b",")
