"""What a job takes from disk besides the code and files in its base key."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from shieldbench.contracts.files import File
from shieldbench.execution.keys import folders_of
from shieldbench.planning.graph import Graph, built_for
from shieldbench.sources.code import Code, code_of, code_of_file, makers
from shieldbench.sources.reads import Read, Reads, examine
from shieldbench.sources.shipping import Shipment, unpack_into, within
from shieldbench.sources.watching import Watcher
from shieldbench.usercode import namespace

READ_NATIVELY = frozenset(
    [
        ".bin",
        ".h5",
        ".hdf5",
        ".mjb",
        ".onnx",
        ".parquet",
        ".pt",
        ".pt2",
        ".pth",
        ".safetensors",
        ".so",
        ".tflite",
        ".urdf",
        ".xml",
    ]
)
"""Libraries open such files without Python's knowledge."""


class JobInputs:
    """Follows one job.

    Args:
        scratch: An empty folder that lasts for the job, in a process that ends with it. None for a job of built-in
            code alone, which reads nothing else and is not watched.
    """

    def __init__(self, scratch: Path | None) -> None:
        self._scratch = scratch
        self._watcher: Watcher | None = None
        self._shipped: Path | None = None
        self._keyed: set[Path] = set()
        self._folders: list[Path] = []
        self._before_checkpoint: list[Read] = []
        if scratch:
            namespace.start_afresh()
            unpack_into(scratch / "products")
            self._watcher = Watcher(ignored=[scratch / "products"])

    def receive(self, shipment: Shipment) -> dict[str, str]:
        """Where the driver's files are on this machine, by their paths there."""
        if self._scratch is None:
            return {}
        root = self._scratch / "shipped"
        places = shipment.arrive(root)
        self._shipped = root if places else None
        return places

    def load(self, graph: Graph, job: str) -> None:
        """Import the graph's plugins, and watch from then on."""
        if self._watcher is None:
            return
        self._watcher.start()
        parts = [part for node in graph.values() for part in within(node.plugin)]
        with self.unwatched():
            codes = [code_of(maker) for maker in {maker for part in parts for maker in makers(part)}]
            self._keyed = {path for code in codes for path in code.modules}
            self._keyed |= {path for part in parts if isinstance(part, File) for path in part.parts()}
            self._folders = folders_of(graph, job)
            self._watcher.suspect(self._named_files(graph, job, codes))

    def unwatched(self) -> contextlib.AbstractContextManager[None]:
        """For the harness's own look at the files."""
        return self._watcher.looking_away() if self._watcher else contextlib.nullcontext()

    def reads(self) -> Reads:
        """So far, by the driver's paths."""
        if self._watcher is None:
            return Reads()
        with self.unwatched():
            seen = [*self._before_checkpoint, *self._watcher.reads()]
            further = [read for read in dict.fromkeys(seen) if read.path not in self._keyed]
            libraries: dict[str, str] = {}
            for read in further:
                if read.aspect == "content" and read.path.suffix == ".py":
                    with contextlib.suppress(OSError, SyntaxError):
                        libraries |= code_of_file(read.path).libraries
        return Reads(
            paths=[read.model_copy(update={"path": self._on_driver(read.path)}) for read in further],
            libraries=libraries,
            folders=[self._on_driver(folder) for folder in self._folders],
        )

    def can_resume(self, before: Reads) -> bool:
        """Whether what the job had read by a checkpoint is unchanged. If so, it counts as read."""
        reads = [read.model_copy(update={"path": self._here(read.path)}) for read in before.paths]
        if any(examine(read.aspect, read.path) != read.found for read in reads):
            return False
        self._before_checkpoint = reads
        return True

    def _named_files(self, graph: Graph, job: str, codes: list[Code]) -> Iterator[Path]:
        """Those that a parameter names, and those of native formats that the code names."""
        yield from (path for code in codes for path in code.named_files() if path.suffix in READ_NATIVELY)
        for node in built_for(graph, job):
            parameters = {name: value for name, value in node.plugin.as_dict().items() if name not in node.needs}
            for text in _texts(parameters):
                for path in {Path(text), *(folder / text for folder in self._folders)}:
                    with contextlib.suppress(OSError, ValueError):  # most texts are no path at all
                        yield from [path] if path.is_file() else []

    def _on_driver(self, path: Path) -> Path:
        return "/" / path.relative_to(self._shipped) if self._shipped and path.is_relative_to(self._shipped) else path

    def _here(self, path: Path) -> Path:
        return self._shipped / path.relative_to("/") if self._shipped and path.is_absolute() else path


def _texts(value: Any) -> Iterator[str | Path]:
    if isinstance(value, str | Path):
        yield value
    elif isinstance(value, dict | list | tuple):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _texts(inner)
    elif hasattr(value, "as_dict") and not isinstance(value, File):
        yield from _texts(value.as_dict())
