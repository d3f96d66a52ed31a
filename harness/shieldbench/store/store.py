"""The content-addressed store: the truth that tables, reports and MLflow are views of."""

import contextlib
import os
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import fsspec
from pydantic import BaseModel, ConfigDict, ValidationError

from shieldbench.contracts.arrays import Fact
from shieldbench.digests import DIGEST_LENGTH, digest
from shieldbench.errors import BadInput
from shieldbench.sources.reads import Reads

FORMAT = "2"
READABLE_FORMATS = ("1", FORMAT)
"""Format 2 adds to format 1, and changes none of its files."""
OBJECT_STORES = ("abfs", "abfss", "az", "gcs", "gs", "s3", "s3a")
"""They show a file whole or not at all, need no folders, and cache nothing. The store rests on all three."""


class Record(BaseModel):
    """What is known of a finished job without opening its product."""

    model_config = ConfigDict(ser_json_inf_nan="constants")

    digest: str
    size: int
    cpu_seconds: float
    curves: dict[str, list[tuple[int, float]]]
    facts: dict[str, Fact]
    reads: Reads = Reads()
    time: float = 0.0
    """When it finished, in seconds since 1970."""


def write_atomically(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


class Store:
    """A folder or an object store, which only the driver touches.

    `jobs/KEY.json` is a job's record. It is written after `products/DIGEST.safetensors`, so it marks the job as done.
    `checkpoints/KEY` is the state of an unfinished job, and `runs/SUITE/ID.json` says which jobs make up a run.
    """

    def __init__(self, out: Path, url: str | None = None) -> None:
        if url and "://" in url and ("@" in url or "?" in url):
            raise BadInput("--store: credentials belong in the environment, such as AWS_ACCESS_KEY_ID, not in the URL")
        try:
            self._files, self._root = _locate(out, url)
            self.local = "file" in self._files.protocol
            self.address: str = self._root if self.local else str(url)
            found = (self.get("FORMAT") or b"").decode(errors="replace").strip()
        except (ImportError, OSError, ValueError) as error:
            raise BadInput(f"cannot open the store {url or out / '_store'}: {error}") from None
        if found and found not in READABLE_FORMATS:
            raise BadInput(f"{self.address} has store format {found}, but this shieldbench reads up to format {FORMAT}")
        self.is_default = not url
        """Whether it is the one in the results folder, and moves with that."""
        self.exists = bool(found)
        self._format = found

    def create(self) -> None:
        """Make it ready for new jobs."""
        try:
            if self._format != FORMAT:
                self.put("FORMAT", FORMAT.encode())
        except OSError as error:
            raise BadInput(f"cannot write results to {self.address}: {error.strerror or error}") from None

    def record(self, key: str, *, verify: bool = False) -> Record | None:
        """None if the job has to run: it never did, or its files are cut short or, with `verify`, damaged."""
        record = self._parsed(job_file(key))
        if record is None:
            return None
        if verify:
            return record if self._intact_product(record) else None
        with contextlib.suppress(FileNotFoundError), self._reaching():
            return record if self._files.size(self._path(product_file(record))) == record.size else None
        return None

    def variants(self, base_key: str) -> dict[str, Record]:
        """The records that `variant_key` has put under a key, by their keys, the latest first."""
        folder = f"jobs/{base_key}"
        if self.local and not os.path.isdir(self._path(folder)):  # noqa: PTH112 - it runs for every job of a plan
            return {}
        parsed = {name.removeprefix("jobs/").removesuffix(".json"): self._parsed(name) for name in self.sizes(folder)}
        records = [(key, record) for key, record in parsed.items() if record]
        return dict(sorted(records, key=lambda item: item[1].time, reverse=True))

    def read(self, key: str) -> bytes:
        record = self._parsed(job_file(key))
        content = record and self._intact_product(record)
        if content:
            return content
        raise OSError(f"the product of job {key} in {self.address} is damaged or missing; the next run makes it again")

    def write(self, key: str, content: bytes, record: Record) -> None:
        """If another run has finished the job meanwhile, its product stays, since others may rest on it."""
        if not self.record(key, verify=True):
            self.put(product_file(record), content)
            self.put(job_file(key), record.model_dump_json().encode())

    def _parsed(self, name: str) -> Record | None:
        with contextlib.suppress(ValidationError):
            return Record.model_validate_json(self.get(name) or b"")
        return None

    def _intact_product(self, record: Record) -> bytes | None:
        content = self.get(product_file(record))
        return content if content and digest(content) == record.digest else None

    def checkpoint(self, key: str) -> bytes | None:
        stored = self.get(checkpoint_file(key)) or b""
        content = stored[DIGEST_LENGTH:]
        return content if digest(content).encode() == stored[:DIGEST_LENGTH] else None

    def write_checkpoint(self, key: str, content: bytes) -> None:
        self.put(checkpoint_file(key), digest(content).encode() + content)

    def get(self, name: str) -> bytes | None:
        with contextlib.suppress(FileNotFoundError, NotADirectoryError), self._reaching():
            content: bytes = self._files.cat_file(self._path(name))
            return content
        return None

    def put(self, name: str, content: bytes) -> None:
        with self._reaching():
            if self.local:
                write_atomically(Path(self._path(name)), content)
            else:  # an object appears whole or not at all
                self._files.pipe_file(self._path(name), content)

    def remove(self, name: str) -> None:
        with contextlib.suppress(FileNotFoundError), self._reaching():
            self._files.rm_file(self._path(name))

    def sizes(self, folder: str) -> dict[str, int]:
        """Of all files below one of the store's folders, by name."""
        with self._reaching():
            found = self._files.find(self._path(folder), detail=True)
        sizes = {path.removeprefix(self._path("")): one["size"] for path, one in found.items() if one["type"] == "file"}
        return {name: size for name, size in sizes.items() if not name.endswith("/")}  # S3 lists folders in both ways

    def modified(self, name: str) -> float:
        with self._reaching():
            return float(self._files.modified(self._path(name)).timestamp())

    def _path(self, name: str) -> str:
        return f"{self._root}/{name}"

    @contextlib.contextmanager
    def _reaching(self) -> Iterator[None]:
        """Each object store's library has errors of its own."""
        try:
            yield
        except OSError, ValidationError:
            raise
        except Exception as error:
            raise OSError(f"{self.address}: {error}") from error


def _locate(out: Path, url: str | None) -> tuple[Any, str]:
    if url and ("://" in url or "::" in url):
        if url.partition("://")[0] not in ("file", "local", *OBJECT_STORES):
            schemes = ", ".join(f"{scheme}://" for scheme in OBJECT_STORES)
            raise ValueError(f"a store is a folder or an object store ({schemes}); mount any other as a folder")
        files, root = fsspec.url_to_fs(url, use_listings_cache=False)
        return files, root.rstrip("/")
    return fsspec.filesystem("file"), (Path(url).expanduser() if url else out / "_store").resolve().as_posix()


def variant_key(base_key: str, name: str) -> str:
    return f"{base_key}/{name}"


def is_variant(key: str) -> bool:
    return "/" in key


def job_file(key: str) -> str:
    return f"jobs/{key}.json"


def product_file(record: Record) -> str:
    return f"products/{record.digest}.safetensors"


def checkpoint_file(key: str) -> str:
    return f"checkpoints/{key}"
