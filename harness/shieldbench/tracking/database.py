"""The SQLite file behind the embedded MLflow, for what its client cannot do, or not without a slow import."""

import contextlib
import re
import sqlite3
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from urllib.parse import unquote, urlsplit

from shieldbench.tracking.runs import CONTENT, CURRENT, KEY

_RUNS = """
SELECT artifact_uri,
       (SELECT value FROM tags WHERE tags.run_uuid = runs.run_uuid AND key = :content),
       (SELECT value FROM tags WHERE tags.run_uuid = runs.run_uuid AND key = :current)
FROM runs JOIN experiments USING (experiment_id) JOIN tags USING (run_uuid)
WHERE experiments.name = :name AND tags.key = :key
  AND runs.lifecycle_stage = 'active' AND experiments.lifecycle_stage = 'active'
"""


def sqlite_uri(path: Path) -> str:
    return "sqlite:///" + re.sub(r"[%?]", lambda match: f"%{ord(match[0]):X}", str(path))


class Database:
    """Callers hold the folder's lock."""

    def __init__(self, out: Path) -> None:
        self.path, self.artifacts = out / "mlflow.db", out / "_artifacts"

    def exists(self) -> bool:
        return self.path.is_file() and self.path.stat().st_size > 0

    def create(self, make_tables: Callable[[str], object]) -> None:
        """Under another name first: MLflow can neither use nor complete a database that it has half made."""
        for leftover in (*self.path.parent.glob(".mlflow-*"), *self.path.parent.glob("mlflow.db-*")):
            leftover.unlink()
        partial = self.path.with_name(f".mlflow-{uuid.uuid4().hex}")
        make_tables(sqlite_uri(partial))
        with _connection(partial) as database:  # the experiment "Default" would keep its files in ./mlruns
            database.execute("UPDATE experiments SET artifact_location = ?", [(self.artifacts / "Default").as_uri()])
        partial.replace(self.path)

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

    def runs(self, experiment: str) -> list[tuple[Path, str | None, bool]]:
        """For each run, the folder of its artifacts, the digest of its content, and whether it is current."""
        with _connection(self.path) as database:
            rows = database.execute(_RUNS, {"name": experiment, "key": KEY, "content": CONTENT, "current": CURRENT})
            return [(Path(unquote(urlsplit(uri).path)), content, current == "true") for uri, content, current in rows]


@contextlib.contextmanager
def _connection(path: Path) -> Iterator[sqlite3.Connection]:
    try:
        with contextlib.closing(sqlite3.connect(path, timeout=60)) as database, database:
            yield database
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorname in ("SQLITE_CORRUPT", "SQLITE_NOTADB"):
            raise OSError(f"{path} is damaged; delete it, and `shieldbench report` makes it again") from None
        raise
