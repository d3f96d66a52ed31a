"""Where a suite's runs go in MLflow: a view of the store that can always be written again."""

import contextlib
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import FileLock

from shieldbench.errors import BadInput
from shieldbench.execution.news import Listener
from shieldbench.planning.plan import Plan
from shieldbench.redaction import redact
from shieldbench.store.store import Store
from shieldbench.tracking import library, mirror, views
from shieldbench.tracking.database import Database, sqlite_uri
from shieldbench.tracking.experiment import Experiment
from shieldbench.tracking.live import Feed
from shieldbench.tracking.runs import Run, finished_runs

if TYPE_CHECKING:
    from shieldbench.results.results import Results

SECONDS_TO_ANSWER = 5
SECONDS_TO_CLOSE = 10


class Tracking:
    """The SQLite database in the results folder, or a given server.

    Args:
        out: The results folder.
        uri: Of a server or database to use instead.
    """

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
        with self._exclusive():
            listed = self.database.runs(results.plan.name) if self.database and self.database.exists() else []
        lost = {
            one.content
            for one in listed
            if one.content in runs and not all((one.artifacts / name).exists() for name in runs[one.content].artifacts)
        }
        if not lost and sorted(one.content for one in listed if one.is_current) == sorted(runs):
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
        """Whether any run of the experiment meets a condition in MLflow's search syntax."""
        with self._client() as client:
            return bool(client.search_runs([experiment_id], search, max_results=1))

    def application(self, amend_page: Callable[[str], str]) -> Any:
        """MLflow's UI and tracking API on the embedded database, as a WSGI application.

        `mlflow server` would add an assistant that runs commands and looks for language models and Docker.
        """
        library.import_mlflow()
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
        library.import_mlflow()
        with self._exclusive():
            if self.database:
                self.database.prepare()
            if self.uri.startswith("http"):
                library.knock(self.uri, SECONDS_TO_ANSWER)
            yield library.new_client(self.uri)
