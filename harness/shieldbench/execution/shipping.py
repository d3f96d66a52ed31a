"""Users' files on their way to a worker or into a product: plugin files, their helpers, and `File` parameters."""

import functools
import os
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from shieldbench.contracts.files import File, Function, file_of
from shieldbench.contracts.plugin import Parameters
from shieldbench.execution.sources import code_of
from shieldbench.execution.store import digest, digest_data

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
    beside = {name: script.parent.joinpath(*name.split(".")) for name in imported}
    helpers = [path for name, path in imported.items() if beside[name] in (path.with_suffix(""), path.parent)]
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


def unpack(bundle: Bundle) -> Path:
    """A folder with these files, which lasts as long as this process."""
    folder = Path(_scratch().name, bundle_digest(bundle))
    for name, content in bundle.items():
        if not (path := (folder / name).resolve()).is_relative_to(folder.resolve()):
            raise ValueError(f"the stored file name {name} leaves its folder")
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
    return folder


@functools.cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="shieldbench-files-")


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
