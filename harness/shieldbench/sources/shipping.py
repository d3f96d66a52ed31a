"""Users' files on their way to a worker or into a product: plugin files, their helpers and data, and `File`s."""

import contextlib
import functools
import importlib
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from shieldbench.contracts.files import File, Function
from shieldbench.contracts.plugin import Parameters
from shieldbench.digests import digest, digest_data
from shieldbench.sources.code import code_of
from shieldbench.usercode.namespace import file_of

Bundle = dict[str, bytes]
"""Contents by path."""


def within(value: Any) -> Iterator[Parameters]:
    """The value and all parameters nested in it."""
    if isinstance(value, Parameters):
        yield value
        value = value.as_dict()
    if isinstance(value, dict | list | tuple):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from within(inner)


def origin(part: Parameters) -> Path | None:
    """The user's file that an entry names, if it names one."""
    if isinstance(part, File):
        return part.path
    if isinstance(part, Function):
        return Path(part.source) if part.source.endswith(".py") else None
    return file_of.get(type(part))


def files_of(part: Parameters, read: Iterable[Path] = ()) -> list[Path]:
    """Its origin, with the files that go with it.

    For a script those are the modules that it imports from its folder, and of the files that its code names or that
    were `read`, those that `belongs_with` it.
    """
    if isinstance(part, File):
        return [Path(os.path.normpath(path)) for path in part.parts()]
    script = origin(part)
    if script is None:
        return []
    code = code_of(part if isinstance(part, Function) else type(part))
    helpers = [path for path in code.users_files() if path.is_relative_to(script.parent)]
    data = [path for path in (*code.named_files(), *read) if belongs_with(script.parent, path) and path.is_file()]
    return sorted({script, *helpers, *data})


def belongs_with(folder: Path, file: Path) -> bool:
    """Whether a script in the folder may take the file along: it lies near, and is not hidden as credentials are."""
    project = folder.parent if len(folder.parents) > 1 else folder
    return file.is_relative_to(project) and not any(name.startswith(".") for name in _below(folder, project, file))


def _below(folder: Path, project: Path, file: Path) -> tuple[str, ...]:
    return file.relative_to(folder if file.is_relative_to(folder) else project).parts


def pack(part: Parameters, read: Iterable[Path] = ()) -> tuple[str, Bundle]:
    """Its origin and `files_of` it, relative to the folder that holds them all."""
    main = origin(part)
    assert main, "only a part with an origin has files"
    files = files_of(part, read)
    root = os.path.commonpath([path.parent for path in (main, *files)])
    return main.relative_to(root).as_posix(), {path.relative_to(root).as_posix(): path.read_bytes() for path in files}


def bundle_digest(bundle: Bundle) -> str:
    return digest_data({name: digest(content) for name, content in bundle.items()})


def unpack(bundle: Bundle) -> Path:
    """A folder with these files, which lasts as long as this process."""
    return _write(bundle, (_scratch or Path(_temporary().name).resolve()) / bundle_digest(bundle))


def unpack_into(folder: Path) -> None:
    """For a process that will have no chance to clean up."""
    global _scratch
    _scratch = folder


_scratch: Path | None = None


@functools.cache
def _temporary() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="shieldbench-files-")


def _write(bundle: Bundle, folder: Path) -> Path:
    for file, content in bundle.items():
        path = (folder / file).resolve()
        if not path.is_relative_to(folder):
            raise ValueError(f"the stored file name {file} leaves its folder")
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
    return folder


@dataclass(frozen=True)
class Shipment:
    """The users' files that a job needs on another machine, by their paths on the driver's."""

    origins: frozenset[str] = frozenset()
    files: Bundle = field(default_factory=dict)

    @classmethod
    def of(cls, parts: Iterable[Parameters], further: Bundle) -> Self:
        named = {str(origin(part)): part for part in parts if origin(part)}
        files = {str(path): path.read_bytes() for part in named.values() for path in files_of(part)}
        return cls(frozenset(named), further | files)

    def arrive(self, root: Path) -> dict[str, str]:
        """Where each origin is on this machine: below `root`, unless all files are at their usual places."""
        with contextlib.suppress(OSError):
            if all(Path(name).read_bytes() == content for name, content in self.files.items()):
                return {}
        _write({name.lstrip("/"): content for name, content in self.files.items()}, root)
        importlib.invalidate_caches()
        return {name: str(root / name.lstrip("/")) for name in self.origins}


def relocated(entry: Any, places: Mapping[str, str]) -> Any:
    """The entry with each of the paths replaced, also where it is followed by `:name`."""
    if isinstance(entry, dict):
        return {key: relocated(inner, places) for key, inner in entry.items()}
    if isinstance(entry, list):
        return [relocated(inner, places) for inner in entry]
    if not isinstance(entry, str):
        return entry
    source, _, name = entry.rpartition(":")
    return f"{places[source]}:{name}" if source in places else places.get(entry, entry)
