"""The SQLite file behind the embedded MLflow, for what its client cannot do, or not without a slow import."""

import contextlib
import logging
import sqlite3
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from shieldbench.tracking import library
from shieldbench.tracking.runs import CONTENT, CURRENT, KEY

_RUNS = """
SELECT artifact_uri,
       (SELECT value FROM tags WHERE tags.run_uuid = runs.run_uuid AND key = :content),
       (SELECT value FROM tags WHERE tags.run_uuid = runs.run_uuid AND key = :current)
FROM runs JOIN experiments USING (experiment_id) JOIN tags USING (run_uuid)
WHERE experiments.name = :name AND tags.key = :key
  AND runs.lifecycle_stage = 'active' AND experiments.lifecycle_stage = 'active'
"""


class ListedRun(NamedTuple):
    """A run as read straight from SQLite, without importing MLflow."""

    artifacts: Path
    content: str
    """Its digest; empty if the run is incomplete."""
    is_current: bool


def sqlite_uri(path: Path) -> str:
    return "sqlite:///" + str(path).replace("%", "%25").replace("?", "%3F")


class Database:
    """The database in the results folder `out`. Callers hold the folder's lock."""

    def __init__(self, out: Path) -> None:
        self.path = out / "mlflow.db"
        self.artifacts = out / "_artifacts"

    def exists(self) -> bool:
        return self.path.is_file() and self.path.stat().st_size > 0

    def prepare(self) -> None:
        """Make it one that the installed MLflow can open: create it, or upgrade its schema."""
        mlflow = library.import_mlflow()
        if not self.exists():
            self._create()
            return
        with _connection(self.path) as database:
            (schema,) = database.execute("SELECT version_num FROM alembic_version").fetchone()
        needed, *older = library.schemas()
        if schema in older:
            self._upgrade(schema)
        elif schema != needed:
            raise OSError(
                f"{self.path} was written by a newer MLflow than the installed {mlflow.__version__}, and stays as "
                "it is; run `pip install --upgrade mlflow`, or move the file aside to start a new one"
            )

    def _create(self) -> None:
        for journal in self.path.parent.glob(f"{self.path.name}-*"):
            journal.unlink()
        with self._draft_of(self.path) as draft:
            library.new_client(sqlite_uri(draft))
            location = (self.artifacts / "Default").as_uri()  # the experiment "Default" would use ./mlruns
            with _connection(draft) as database:
                database.execute("UPDATE experiments SET artifact_location = ?", [location])

    def _upgrade(self, schema: str) -> None:
        backup = self.path.with_name(f"mlflow.backup-{schema}.db")
        if backup.exists():  # it may hold other notes
            backup = backup.with_stem(f"{backup.stem}-{uuid.uuid4().hex[:8]}")
        with self._draft_of(self.path) as upgraded:
            self._copy_to(upgraded)
            try:
                library.upgrade_schema(sqlite_uri(upgraded))
            except Exception as error:
                raise OSError(f"cannot upgrade {self.path}, which stays as it is: {error}") from None
            with self._draft_of(backup) as draft:
                self._copy_to(draft)
        message = "Upgraded %s for the installed MLflow. The earlier file is kept as %s."
        logging.getLogger("shieldbench").warning(message, self.path, backup.name)

    def _copy_to(self, path: Path) -> None:
        with _connection(self.path) as database, _connection(path) as copy:
            database.backup(copy)

    @contextlib.contextmanager
    def _draft_of(self, path: Path) -> Iterator[Path]:
        """A file that takes the path when it is whole: MLflow can neither use nor complete a half-made database."""
        for leftover in path.parent.glob(f".{path.stem}-*"):
            leftover.unlink()
        draft = path.with_name(f".{path.stem}-{uuid.uuid4().hex}")  # MLflow caches its stores by URI
        try:
            yield draft
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)

    def follow_move(self) -> None:
        """MLflow stores absolute artifact paths, which a moved folder would silently break."""
        root = f"{self.artifacts.as_uri()}/"
        with _connection(self.path) as database:
            for table, column in (("experiments", "artifact_location"), ("runs", "artifact_uri")):
                elsewhere = f"SELECT rowid, {column} FROM {table} WHERE instr({column}, ?) != 1"
                for row, old in database.execute(elsewhere, [root]).fetchall():
                    _, marker, rest = old.rpartition(f"/{self.artifacts.name}/")
                    if marker:
                        database.execute(f"UPDATE {table} SET {column} = ? WHERE rowid = ?", (root + rest, row))

    def runs(self, experiment: str) -> list[ListedRun]:
        """Those that shieldbench wrote in the experiment of this name."""
        with _connection(self.path) as database:
            rows = database.execute(_RUNS, {"name": experiment, "key": KEY, "content": CONTENT, "current": CURRENT})
            return [
                ListedRun(Path(unquote(urlsplit(uri).path)), content or "", current == "true")
                for uri, content, current in rows
            ]


@contextlib.contextmanager
def _connection(path: Path) -> Iterator[sqlite3.Connection]:
    try:
        with contextlib.closing(sqlite3.connect(path, timeout=60)) as database, database:
            yield database
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorname in ("SQLITE_CORRUPT", "SQLITE_NOTADB"):
            raise OSError(
                f"{path} is damaged; delete it, or move it aside if it holds your notes, "
                "and `shieldbench report` makes it again"
            ) from None
        raise
