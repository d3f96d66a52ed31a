"""Users' files on their way to a worker or into a product: plugin files, their helpers, and `File` parameters."""

import contextlib
import functools
import importlib
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from shieldbench.contracts.files import File, Function, file_of
from shieldbench.contracts.plugin import Parameters
from shieldbench.digests import digest, digest_data
from shieldbench.sources.code import code_of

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


def files_of(part: Parameters) -> list[Path]:
    """Its origin, with the files that go with it: for a script, the modules that it imports from its folder."""
    if isinstance(part, File):
        return [Path(os.path.normpath(path)) for path in part.parts()]
    if not (script := origin(part)):
        return []
    imported = code_of(part if isinstance(part, Function) else type(part)).files
    stems = [script.parent.joinpath(*name.split(".")) for name in imported]
    helpers = [path for stem in stems for path in (stem.with_suffix(".py"), stem / "__init__.py") if path.is_file()]
    packages = [
        folder / "__init__.py" for path in helpers for folder in path.parents if script.parent in folder.parents
    ]
    return sorted({script, *helpers, *filter(Path.is_file, packages)})


def pack(part: Parameters) -> tuple[str, Bundle]:
    """Its origin and its files, relative to the folder that holds them all."""
    main, files = origin(part), files_of(part)
    assert main, "only a part with an origin has files"
    root = os.path.commonpath([path.parent for path in (main, *files)])
    return main.relative_to(root).as_posix(), {path.relative_to(root).as_posix(): path.read_bytes() for path in files}


def bundle_digest(bundle: Bundle) -> str:
    return digest_data({name: digest(content) for name, content in bundle.items()})


def unpack(bundle: Bundle, name: str | None = None) -> Path:
    """A folder with these files, which lasts as long as this process."""
    folder = Path(_scratch().name, name or bundle_digest(bundle))
    for file, content in bundle.items():
        if not (path := (folder / file).resolve()).is_relative_to(folder.resolve()):
            raise ValueError(f"the stored file name {file} leaves its folder")
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
    return folder


@functools.cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="shieldbench-files-")


@dataclass(frozen=True)
class Shipment:
    """The users' files that a job needs on another machine, by their paths on the driver's."""

    run: str = ""
    """The jobs of one run unpack into the same folder, since a worker imports a helper only once."""
    origins: frozenset[str] = frozenset()
    files: Bundle = field(default_factory=dict)

    @classmethod
    def of(cls, parts: Iterable[Parameters], run: str) -> Self:
        named = {str(main): part for part in parts if (main := origin(part))}
        files = {str(path): path.read_bytes() for part in named.values() for path in files_of(part)}
        return cls(run, frozenset(named), files)

    def arrive(self) -> dict[str, str]:
        """Where each origin is on this machine, unless all files are at their usual places."""
        with contextlib.suppress(OSError):
            if all(Path(name).read_bytes() == content for name, content in self.files.items()):
                return {}
        folder = unpack({name.lstrip("/"): content for name, content in self.files.items()}, self.run)
        importlib.invalidate_caches()
        return {name: str(folder / name.lstrip("/")) for name in self.origins}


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
