"""Which of the user's files go into an export, and where."""

import contextlib
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from shieldbench import registry
from shieldbench.contracts.files import File, Function
from shieldbench.contracts.plugin import Parameters, Plugin
from shieldbench.planning.graph import Node
from shieldbench.sources.code import code_of
from shieldbench.sources.shipping import Bundle, bundle_digest, files_of, origin, within

CURRENT_FOLDER = "files/current"
"""For the files that jobs read by a path relative to their current folder."""


@dataclass
class UsersFiles:
    """Those of an export."""

    files: Bundle = field(default_factory=dict)
    """By their paths in the export."""
    places: dict[str, str] = field(default_factory=dict)
    """From each path that a node's entry holds to the file's path in the export."""


def users_files(nodes: Iterable[Node], read: Iterable[Path] = ()) -> UsersFiles:
    """The files that the nodes name, and those of `read` that go with them.

    Args:
        nodes: A filter with all that it rests on.
        read: The files that its jobs read, by the paths that they gave.
    """
    nodes = list(nodes)
    read = [path for path in read if path.is_file()]
    packed = UsersFiles()
    groups = defaultdict(list)
    for part in (part for node in nodes for part in _parts(node)):
        path = origin(part)
        if path:  # scripts of one folder stay together, since they share their helpers
            groups[path if isinstance(part, File) else path.parent].append(part)
    for parts in groups.values():
        files = {file for part in parts for file in files_of(part, read)}
        _add(packed, files, [path for path in map(origin, parts) if path])

    parameters = {text for node in nodes if not node.stored for text in _texts(node.entry)}
    for path in read:
        named = [text for text in parameters if Path(text) == path and text not in packed.places]
        if _is_in_current_folder(path):
            place = f"{CURRENT_FOLDER}/{path.as_posix()}"
            packed.files[place] = path.read_bytes()
            packed.places |= dict.fromkeys(named, place)
        elif named:
            _add(packed, {path}, [path])
            packed.places |= dict.fromkeys(named, packed.places[str(path)])
    return packed


def libraries_of(nodes: Iterable[Node]) -> dict[str, str]:
    """The versions of those that the nodes' code imports."""
    versions: dict[str, str] = {}
    for node in nodes:
        parts = _parts(node)
        with contextlib.suppress(ValueError):  # the files that a product was made from may be gone
            parts += within(node.plugin)
        for part in parts:
            if isinstance(part, Plugin | Function):
                versions |= code_of(part if isinstance(part, Function) else type(part)).libraries
    return versions


def _add(packed: UsersFiles, files: set[Path], origins: list[Path]) -> None:
    """Add files that keep their relative places. Entries name the `origins`."""
    common = os.path.commonpath([path.parent for path in (*origins, *files)])
    bundle = {path.relative_to(common).as_posix(): path.read_bytes() for path in sorted(files)}
    root = f"files/{bundle_digest(bundle)[:12]}"
    packed.places |= {str(path): f"{root}/{path.relative_to(common).as_posix()}" for path in origins}
    packed.files |= {f"{root}/{name}": content for name, content in bundle.items()}


def _parts(node: Node) -> list[Parameters]:
    """Those whose files are needed. A product holds its own, but its class may stand in its maker's file."""
    if node.stored:
        return [registry.find(node.kind, node.entry["type"]).model_construct()]
    return list(within(node.plugin))


def _texts(entry: Any) -> Iterator[str]:
    if isinstance(entry, str):
        yield entry
    elif isinstance(entry, dict | list):
        for inner in entry.values() if isinstance(entry, dict) else entry:
            yield from _texts(inner)


def _is_in_current_folder(path: Path) -> bool:
    """And not hidden, as credentials are."""
    return not path.is_absolute() and not any(name.startswith(".") for name in path.parts)
