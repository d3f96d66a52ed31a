"""The one module that touches MLflow: a view of the store that can always be written again."""

import contextlib
import logging
import math
import os
import re
import socket
import sqlite3
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NoReturn
from urllib.parse import urlsplit

from filelock import FileLock

from shieldbench.errors import BadInput
from shieldbench.execution.store import digest_data
from shieldbench.reporting.results import Results

_ENVIRONMENT = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_DISABLE_AGENT_HINT": "1",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",  # saves 2 GB in the UI
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",
}
_KEY, _CURRENT = "shieldbench.key", "current"


@dataclass
class _Run:
    name: str
    tags: dict[str, Any]
    params: Mapping[str, Any]
    curves: Mapping[str, Sequence[tuple[int, float]]] = field(default_factory=dict)
    files: Sequence[Path] = ()

    @property
    def key(self) -> str:
        return digest_data([self.name, self.tags, self.params, self.curves])


class Tracking:
    """The SQLite database in the results folder, or a given server."""

    def __init__(self, out: Path, uri: str | None = None) -> None:
        self.out, self.embedded = out.resolve(), uri is None
        self.database, self.artifacts = self.out / "mlflow.db", self.out / "_artifacts"
        self.uri = uri or "sqlite:///" + re.sub(r"[%?]", lambda match: f"%{ord(match[0]):X}", str(self.database))

    def check(self) -> None:
        """Refuse a server that cannot be used, before anything runs."""
        if not self.embedded:
            try:
                with self._client() as client:
                    client.search_experiments(max_results=1)
            except Exception as error:
                reason = re.sub(r"//[^/@\s]*@", "//", str(error).splitlines()[0])
                raise BadInput(f"--tracking-uri: cannot use {self.address}: {reason}") from None

    @property
    def address(self) -> str:
        """The URI without credentials."""
        return self.uri.replace(urlsplit(self.uri).netloc, urlsplit(self.uri).netloc.rpartition("@")[2], 1)

    @contextlib.contextmanager
    def _client(self) -> Iterator[Any]:
        for name, value in _ENVIRONMENT.items():
            os.environ.setdefault(name, value)
        import mlflow

        for name in ("mlflow", "alembic"):
            logging.getLogger(name).setLevel(logging.ERROR)
        with FileLock(self.out / ".mlflow.lock"):  # processes that create the database at once crash
            if self.embedded and self.database.exists():
                self._follow_move()
            yield mlflow.MlflowClient(self.uri)

    def _follow_move(self) -> None:
        """MLflow stores absolute artifact paths, which a moved folder would silently break."""
        with contextlib.closing(sqlite3.connect(self.database, timeout=60)) as database, database:
            for table, column in (("experiments", "artifact_location"), ("runs", "artifact_uri")):
                for (old,) in database.execute(f"SELECT {column} FROM {table}").fetchall():
                    _, marker, rest = old.rpartition(f"/{self.artifacts.name}/")
                    if marker and (new := f"{self.artifacts.as_uri()}/{rest}") != old:
                        database.execute(f"UPDATE {table} SET {column} = ? WHERE {column} = ?", (new, old))

    def write(self, results: Results, files: Sequence[Path]) -> None:
        """Add the runs that are missing. Runs of earlier settings stay, tagged `current: false`."""
        runs = {run.key: run for run in (*_cell_runs(results), *_training_runs(results))}
        shown = [results.plan.suite, sorted(runs), results.manifest.keys, sorted(file.name for file in files)]
        report = _Run("report", {"kind": "report"}, {"content": digest_data(shown)}, files=files)
        runs[report.key] = report
        with self._client() as client:
            experiment = self._experiment(client, results.plan.name)
            for old in list(_existing_runs(client, experiment)):
                if old.info.status != "FINISHED":  # an interrupted write
                    client.delete_run(old.info.run_id)
                    continue
                current = str(runs.pop(old.data.tags[_KEY], None) is not None).lower()
                if old.data.tags.get(_CURRENT) != current:
                    client.set_tag(old.info.run_id, _CURRENT, current)
            for run in runs.values():
                _create(client, experiment, run, results.folder)

    def _experiment(self, client: Any, name: str) -> str:
        found = client.get_experiment_by_name(name)
        if found is None:
            return str(client.create_experiment(name, (self.artifacts / name).as_uri() if self.embedded else None))
        if found.lifecycle_stage != "active":
            client.restore_experiment(found.experiment_id)
        return str(found.experiment_id)

    def serve(self, port: int) -> NoReturn:
        """Replace this process with MLflow's UI, on loopback."""
        if not self.database.exists():
            raise BadInput(f"{self.out} holds no MLflow database; run a suite first, or give --out")
        try:
            socket.create_server(("127.0.0.1", port)).close()
        except (OSError, OverflowError) as error:
            raise BadInput(f"--port {port}: {error}") from None
        with self._client() as client:
            for experiment in client.search_experiments():
                if experiment.experiment_id != "0":
                    page = f"#/experiments/{experiment.experiment_id}/runs?workflowType=machine_learning"
                    print(f"{experiment.name}: http://127.0.0.1:{port}/{page}")
        print("The UI takes about ten seconds to start. Ctrl-C stops it.", flush=True)
        options = [
            "--backend-store-uri",
            self.uri,
            "--no-serve-artifacts",
            "--default-artifact-root",
            self.artifacts.as_uri(),
        ]
        options += [
            "--host",
            "127.0.0.1",
            "--port",
            str(port),
            "--workers",
            "1",
            "--uvicorn-opts",
            "--log-level=warning",
        ]
        os.execv(sys.executable, [sys.executable, "-m", "mlflow", "server", *options])


def _existing_runs(client: Any, experiment: str) -> Iterator[Any]:
    token = None
    while True:
        page = client.search_runs([experiment], page_token=token)
        yield from (run for run in page if _KEY in run.data.tags)
        if not (token := page.token):
            return


def _create(client: Any, experiment: str, run: _Run, folder: Path) -> None:
    from mlflow.entities import Metric, Param

    tags = {_valid(name): str(value) for name, value in run.tags.items()} | {_KEY: run.key, _CURRENT: "true"}
    run_id, now = (
        client.create_run(experiment, tags=tags, run_name=run.name[:250]).info.run_id,
        int(time.time() * 1000),
    )
    params = {_valid(name): str(value)[:6000] for name, value in _flatten(run.params)}
    metrics = [
        Metric(_valid(name), value, now, step)
        for name, curve in run.curves.items()
        for step, value in curve
        if math.isfinite(value)  # MLflow would show infinity as 1.8e308
    ]
    client.log_batch(run_id, metrics, [Param(*pair) for pair in params.items()])
    for file in run.files:
        client.log_artifact(run_id, str(file), None if file.parent == folder else file.parent.name)
    client.set_terminated(run_id)


def _valid(key: str) -> str:
    """One key with another character would make MLflow reject its whole batch."""
    return re.sub(r"[^\w. -]|^\.", "_", key)[:250]


def _flatten(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in tree.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{name}.")
        elif value is not None:
            yield prefix + name, value


def _split(facts: Mapping[Any, Any]) -> tuple[dict[str, list[tuple[int, float]]], dict[str, str]]:
    """Numbers become metrics and words become tags. What does not apply is left out."""
    numbers = {
        name: [(0, float(fact))]
        for name, fact in facts.items()
        if isinstance(fact, int | float) and not math.isnan(fact)
    }
    return numbers, {name: fact[:5000] for name, fact in facts.items() if isinstance(fact, str)}


def _cell_runs(results: Results) -> Iterator[_Run]:
    graph = results.plan.graph
    for cell, row in zip(results.cells.values(), results.summary.to_dict("records"), strict=True):
        setting = results.settings[cell.setting]
        seed = setting.seeds[0]
        parts = {
            "filter": cell.filter[seed],
            "task": setting.task,
            "plant": setting.plant[seed],
            "belief": cell.belief[seed],
        }
        params = {name: graph[node].entry for name, node in parts.items()}
        sizes = {"label": cell.label, "seeds": setting.seeds, "episodes": cell.episodes, "horizon": cell.horizon}
        curves, tags = _split({name: value for name, value in row.items() if name not in cell.swept})
        yield _Run(cell.name, tags | {"kind": "cell"}, params | sizes | cell.swept, curves)


def _training_runs(results: Results) -> Iterator[_Run]:
    unique = {node: (setting, name, seed) for setting, name, seed, node in reversed(list(results.trainings()))}
    for node, (setting, name, seed) in reversed(unique.items()):
        record = results.record(node)
        curves, tags = _split(record.facts | {"cpu_seconds": record.cpu_seconds})
        title = f"{setting + '/' if len(results.settings) > 1 else ''}learn {name} (seed {seed})"
        params = {"learner": results.plan.graph[node].entry, "seed": seed}
        yield _Run(title, tags | {"kind": "training", "product": name}, params, curves | record.curves)
