"""The one module that touches MLflow: a view of the store that can always be written again."""

from __future__ import annotations

import contextlib
import logging
import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import FileLock

from shieldbench.errors import BadInput
from shieldbench.execution.news import Listener
from shieldbench.planning.plan import Plan
from shieldbench.redaction import redact
from shieldbench.results.stored import suite_text
from shieldbench.store.store import Store
from shieldbench.tracking import mirror, views
from shieldbench.tracking.database import Database, sqlite_uri
from shieldbench.tracking.live import Feed
from shieldbench.tracking.runs import CURRENT, KEY, Run, finished_runs, provenance_tags

if TYPE_CHECKING:
    from shieldbench.results.results import Results

_ENVIRONMENT = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_DISABLE_AGENT_HINT": "1",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    "MLFLOW_ENABLE_AI_GATEWAY": "false",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "30",
    "MLFLOW_SQLALCHEMYSTORE_POOLCLASS": "NullPool",  # a kept connection would outlive a deleted or moved database
    "PGCONNECT_TIMEOUT": "5",
}
SECONDS_TO_ANSWER, SECONDS_TO_CLOSE = 5, 10


class Tracking:
    """The SQLite database in the results folder, or a given server."""

    def __init__(self, out: Path, uri: str | None = None) -> None:
        self.out = out.resolve()
        self.database = None if uri else Database(self.out)
        self.uri = uri or sqlite_uri(Database(self.out).path)
        self.artifacts = None if self.uri.startswith(("http", "databricks")) else Database(self.out).artifacts
        """A server has its own place for them. A bare database would use ./mlruns."""

    @property
    def address(self) -> str:
        """The URI without credentials."""
        return redact(self.uri, self.uri)

    def check(self) -> str | None:
        """Refuse a URI that can never work. A server that is down gets a warning, since it may come back."""
        if self.database:
            return None
        if "://" not in self.uri or self.uri.startswith("file:"):
            raise BadInput("--tracking-uri: expected a server or database, such as http://host:5000")
        try:
            with self._client() as client:
                client.search_experiments(max_results=1)
        except OSError as error:
            if "unsupported URI" in str(error):
                raise BadInput(f"--tracking-uri: MLflow knows no scheme '{self.uri.partition(':')[0]}'") from None
            if "No module named" in str(error):
                raise BadInput(f"--tracking-uri: {error}; install that database driver") from None
            return f"MLflow: {error}; going on, since no result depends on it"
        return None

    @contextlib.contextmanager
    def live(self, plan: Plan, store: Store, provenance: Mapping[str, str]) -> Iterator[Listener]:
        """A listener for the curves of running jobs. It returns at once, and never raises."""

        def send(runs: list[Run]) -> None:
            with self._client() as client:
                experiment = Experiment(client, self.artifacts, plan, provenance)
                for run in runs:
                    mirror.update(experiment, run)

        feed = Feed(plan, store, send)
        feed.thread.start()
        try:
            yield feed.listen
        finally:
            feed.closing.set()
        feed.thread.join(SECONDS_TO_CLOSE)

    def write(self, results: Results, files: Sequence[Path]) -> None:
        """Add the runs that are missing. MLflow is not even imported if its own database has them all."""
        runs = {run.content: run for run in finished_runs(results, files)}
        lost = set()
        with self._exclusive():
            if self.database and self.database.exists():
                listed = self.database.runs(results.plan.name)
                for folder, content, _ in listed:
                    if content in runs and not all((folder / name).exists() for name in runs[content].artifacts):
                        lost.add(content)
                if not lost and sorted(str(content) for _, content, current in listed if current) == sorted(runs):
                    return
        with self._client() as client:
            experiment = Experiment(client, self.artifacts, results.plan, results.manifest.provenance)
            mirror.mirror(experiment, list(runs.values()), lost)

    def experiments(self) -> dict[str, str]:
        """The suites' ids by name, from the one that was written last."""
        with self._client() as client:
            ours = {one.experiment_id: one.name for one in client.search_experiments() if views.is_suite(one.tags)}
            latest = [run.info.experiment_id for run in client.search_runs(list(ours), max_results=1)] if ours else []
        return {ours[number]: number for number in (*latest, *ours)}

    def finds(self, experiment_id: str, search: str) -> bool:
        with self._client() as client:
            return bool(client.search_runs([experiment_id], search, max_results=1))

    def application(self, amend_page: Callable[[str], str]) -> Any:
        """MLflow's UI and tracking API on the embedded database, as a WSGI application.

        `mlflow server` would add an assistant that runs commands and looks for language models and Docker.
        """
        _prepare()
        # The server reads these, and guards against other hosts and origins only if they precede its import.
        os.environ["_MLFLOW_SERVER_FILE_STORE"] = self.uri
        os.environ["_MLFLOW_SERVER_ARTIFACT_ROOT"] = Database(self.out).artifacts.as_uri()
        from mlflow.server import app

        page = Path(app.static_folder, "index.html").read_text("utf-8")
        app.view_functions["serve"] = lambda: amend_page(page)
        return app

    @contextlib.contextmanager
    def _exclusive(self) -> Iterator[None]:
        """One writer at a time. Whatever goes wrong becomes an OSError without secrets."""
        try:
            with FileLock(self.out / ".mlflow.lock"):
                if self.database and self.database.exists():
                    self.database.follow_move()
                yield
        except Exception as error:
            reason = redact(str(error), self.uri).partition("\n")[0] or type(error).__name__
            raise OSError(reason if self.database else f"cannot use {self.address}: {reason}") from None

    @contextlib.contextmanager
    def _client(self) -> Iterator[Any]:
        mlflow = _prepare()
        with self._exclusive():
            if self.database and not self.database.exists():
                self.database.create(mlflow.MlflowClient)
            if self.uri.startswith("http"):
                _knock(self.uri)
            yield mlflow.MlflowClient(self.uri)


def _knock(uri: str) -> None:
    """Any answer will do. A real request may be slow, so it would wait far longer for a silent server."""
    from mlflow.utils.credentials import get_default_host_creds
    from mlflow.utils.rest_utils import http_request

    http_request(get_default_host_creds(uri), "/health", "GET", max_retries=0, timeout=SECONDS_TO_ANSWER)


def _prepare() -> Any:
    for name, value in _ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    import mlflow
    from mlflow.store.db import utils

    utils.MAX_RETRY_COUNT = 2  # its ten tries to reach a database take 100 s, and no setting changes them
    for name in ("mlflow", "alembic", "urllib3"):  # their messages quote URIs
        logging.getLogger(name).setLevel(logging.CRITICAL)
    return mlflow


class Experiment:
    """The runs of one suite."""

    def __init__(self, client: Any, artifacts: Path | None, plan: Plan, provenance: Mapping[str, str]) -> None:
        self.client, self.suite, self.provenance = client, suite_text(plan), provenance_tags(provenance)
        found = client.get_experiment_by_name(plan.name)
        if found is None:
            location = artifacts and (artifacts / plan.name).as_uri()
            found = client.get_experiment(client.create_experiment(plan.name, location))
        elif found.lifecycle_stage != "active":
            client.restore_experiment(found.experiment_id)
        self.id = found.experiment_id
        for name, value in views.experiment_tags(plan).items():
            if found.tags.get(name) != value:
                client.set_experiment_tag(self.id, name, value)

    def runs(self, key: str | None = None) -> Iterator[Any]:
        """Those that shieldbench wrote, oldest first."""
        token, condition = None, f"tags.`{KEY}` " + (f"= '{key}'" if key else "!= ''")
        while True:
            page = self.client.search_runs([self.id], condition, order_by=["start_time"], page_token=token)
            yield from page
            if not (token := page.token):
                return

    def create(self, run: Run) -> str:
        tags = self.provenance | {"kind": run.kind, KEY: run.key, CURRENT: "true", "mlflow.source.name": "shieldbench"}
        tags |= {"mlflow.runColor": run.colour} if run.colour else {}
        return str(self.client.create_run(self.id, tags=tags, run_name=run.name[:250]).info.run_id)

    def points(self, run: Any) -> set[tuple[str, int, float]]:
        history = (
            point for name in run.data.metrics for point in self.client.get_metric_history(run.info.run_id, name)
        )
        return {(point.key, point.step, point.value) for point in history}

    def log(self, run_id: str, run: Run, points: Iterable[tuple[str, int, float]]) -> None:
        from mlflow.entities import Metric, Param, RunTag

        now, tags = int(time.time() * 1000), run.tags | {"kind": run.kind, CURRENT: "true"}
        self.client.log_batch(
            run_id,
            [Metric(name, value, now, step) for name, step, value in sorted(points)],
            [Param(*pair) for pair in run.params.items()],
            [RunTag(*pair) for pair in tags.items()],
            synchronous=True,
        )

    def attach(self, run_id: str, run: Run) -> None:
        self.client.log_text(run_id, self.suite, "suite.yaml")
        for name, file in run.files.items():
            self.client.log_artifact(run_id, str(file), name.rpartition("/")[0] or None)

    def tag(self, run_id: str, name: str, value: str) -> None:
        self.client.set_tag(run_id, name, value, synchronous=True)

    def set_status(self, run_id: str, status: str) -> None:
        (self.client.update_run if status == "RUNNING" else self.client.set_terminated)(run_id, status)

    def delete(self, run_id: str) -> None:
        self.client.delete_run(run_id)
