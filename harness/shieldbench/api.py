"""The Python API. The command line is a thin layer over it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import Console

from shieldbench.errors import BadInput
from shieldbench.execution.cluster import connect
from shieldbench.execution.job import Failure
from shieldbench.execution.keys import Keys
from shieldbench.execution.progress import Progress
from shieldbench.execution.scheduler import Scheduler, missing
from shieldbench.execution.store import Store, write_atomically
from shieldbench.manifest import FILE as MANIFEST
from shieldbench.manifest import Manifest, provenance
from shieldbench.planning import source
from shieldbench.planning.plan import Plan
from shieldbench.planning.planner import make_plan

if TYPE_CHECKING:  # reporting needs pandas and Matplotlib, which planning should not wait for
    from shieldbench.reporting.results import Results


class JobsFailed(RuntimeError):
    """Some jobs failed. `results` holds all that did not depend on them."""

    def __init__(self, failures: Sequence[str], results: Results) -> None:
        super().__init__("\n".join(failures))
        self.failures, self.results = list(failures), results


@dataclass(frozen=True)
class Forecast:
    plan: Plan
    cached: list[str]
    """The names of the jobs that are in the store."""
    missing: list[str]
    """Of those that a run would start, unless an input turns out as before."""


def plan(suite: str | Path, overrides: Sequence[str] = (), out: str | Path = "results") -> Forecast:
    """Check a suite and say what would run. Writes nothing."""
    planned = make_plan(source.read(suite, overrides))
    keys = Keys(planned.graph, Store(Path(out)))
    cached, absent = ([planned.graph[node].name for node in nodes] for nodes in (keys.finished(), missing(keys)))
    return Forecast(planned, cached, absent)


def run(
    suite: str | Path,
    overrides: Sequence[str] = (),
    out: str | Path = "results",
    *,
    workers: int | None = None,
    address: str | None = None,
    tracking_uri: str | None = None,
    quiet: bool = False,
) -> Results:
    """Run the jobs that the store lacks, then write the tables, the report and MLflow's runs.

    Raises `BadInput` before any job starts, or `JobsFailed` after all others have ended.
    """
    if workers is not None and workers < 1:
        raise BadInput(f"--workers must be at least 1, not {workers}")
    written = source.read(suite, overrides)
    planned, out = make_plan(written), Path(out).resolve()
    store = Store(out)
    store.create()

    from shieldbench.reporting.results import Results
    from shieldbench.reporting.tracking import Tracking

    keys, console = (Keys(planned.graph, store), Console(stderr=True, quiet=quiet, markup=False, highlight=False))
    if warning := Tracking(out, tracking_uri).check():
        console.print(warning)
    jobs = {job: planned.graph[job] for job in missing(keys)}
    console.print(f"{planned.name}: {len(jobs)} jobs to run, {len(keys.finished())} cached")
    failures: dict[str, Failure] = {}
    if jobs:
        with connect(workers and min(workers, len(jobs)), address) as cluster, Progress(jobs, console) as progress:
            failures = Scheduler(keys, cluster, progress).run()
    details = "\n".join(
        f"{planned.graph[job].name}\n{failure.details}" for job, failure in failures.items() if failure.details
    )
    log = out / planned.name / "failures.log"
    write_atomically(log, details.encode()) if details else log.unlink(missing_ok=True)
    reasons = {job: failure.reason for job, failure in failures.items()}
    manifest = Manifest(plan=planned, keys=keys.finished(), failures=reasons, provenance=provenance(written.path))
    write_atomically(out / planned.name / MANIFEST, manifest.model_dump_json().encode())
    return _publish(Results(manifest, out), tracking_uri)


def report(suite: str | Path, out: str | Path = "results", *, tracking_uri: str | None = None) -> Results:
    """Write the tables, the report and MLflow's runs again, from the stored traces of the suite's last run."""
    from shieldbench.reporting.tracking import Tracking

    results = load(suite, out)
    Tracking(results.out, tracking_uri).check()
    return _publish(results, tracking_uri, redraw=True)


def load(suite: str | Path, out: str | Path = "results") -> Results:
    """The stored results of the suite's last run. Writes nothing."""
    from shieldbench.reporting.results import Results

    out = Path(out).resolve()
    stored = {path.parent.name: path for path in out.glob(f"*/{MANIFEST}")}
    name = str(suite) if str(suite) in stored else str(source.read(suite).tree["name"])
    if name not in stored:
        raise BadInput(f"{out} holds no results of '{name}'; run the suite first, or give --out")
    Store(out)  # refuses an unknown format before the manifest is parsed
    return Results(Manifest.model_validate_json(stored[name].read_bytes()), out)


def _publish(results: Results, tracking_uri: str | None, *, redraw: bool = False) -> Results:
    from shieldbench.reporting.files import write_files
    from shieldbench.reporting.tracking import Tracking

    files = write_files(results, redraw=redraw)
    errors = results.failures
    try:
        Tracking(results.out, tracking_uri).write(results, files)
    except OSError as error:
        errors.append(f"MLflow: {error}; the results are stored, and `shieldbench report` writes them again")
    if errors:
        raise JobsFailed(errors, results)
    return results
