"""The content-addressed store: the truth that tables, reports and MLflow are views of."""

import hashlib
import json
import os
import uuid
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from shieldbench.contracts.arrays import Fact
from shieldbench.errors import BadInput

FORMAT = "1"


class Record(BaseModel):
    """What is known of a finished job without opening its product."""

    model_config = ConfigDict(ser_json_inf_nan="constants")

    digest: str
    size: int
    cpu_seconds: float
    curves: dict[str, list[tuple[int, float]]]
    facts: dict[str, Fact]


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def digest_data(data: Any) -> str:
    return digest(json.dumps(data, sort_keys=True).encode())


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
    """Per job key, a product and a record. The record is written last, so it marks the job as done."""

    def __init__(self, out: Path, url: str | None = None) -> None:
        self.root = out / "_store"
        self._marker = self.root / "FORMAT"
        if self._marker.is_file() and (found := self._marker.read_text().strip()) != FORMAT:
            raise BadInput(f"{self.root} has store format {found}, but this shieldbench reads format {FORMAT}")

    def create(self) -> None:
        try:
            write_atomically(self._marker, FORMAT.encode())
        except OSError as error:
            raise BadInput(f"cannot write results to {self.root.parent}: {error.strerror}") from None

    def record(self, key: str) -> Record | None:
        """None if the job has to run: it never did, or its files are damaged."""
        try:
            record = Record.model_validate_json((self.root / f"{key}.json").read_bytes())
            return record if self._product(key).stat().st_size == record.size else None
        except (FileNotFoundError, NotADirectoryError, ValidationError):
            return None

    def read(self, key: str) -> bytes:
        record = self.record(key)
        if record is None or digest(content := self._product(key).read_bytes()) != record.digest:
            raise BadInput(f"{self._product(key)} is damaged or missing; delete it and run the suite again")
        return content

    def write(self, key: str, content: bytes, record: Record) -> None:
        write_atomically(self._product(key), content)
        write_atomically(self.root / f"{key}.json", record.model_dump_json().encode())

    def _product(self, key: str) -> Path:
        return self.root / f"{key}.safetensors"
