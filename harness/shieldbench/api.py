"""The Python API. The command line is a thin layer over it."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock, Timeout
from rich.console import Console

from shieldbench.errors import BadInput, choices
from shieldbench.execution.job import Failure
from shieldbench.execution.keys import Keys
from shieldbench.execution.running import Placement, run_missing
from shieldbench.planning import source
from shieldbench.planning.plan import Plan
from shieldbench.planning.planner import make_plan
from shieldbench.redaction import redact
from shieldbench.results import history
from shieldbench.results.manifest import FILE as MANIFEST
from shieldbench.results.manifest import Manifest, provenance
from shieldbench.store.store import Store, write_atomically
from shieldbench.tracking.tracking import Tracking

if TYPE_CHECKING:  # reporting needs pandas and Matplotlib, which planning should not wait for
    from shieldbench.results.results import Results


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


def plan(
    suite: str | Path, overrides: Sequence[str] = (), out: str | Path = "results", *, store: str | None = None
) -> Forecast:
    """Check a suite and say what would run. Writes nothing."""
    planned = make_plan(source.read(suite, overrides))
    keys = Keys(planned.graph, Store(Path(out), store))
    cached, absent = ([planned.graph[node].name for node in nodes] for nodes in (keys.finished(), keys.missing()))
    return Forecast(planned, cached, absent)


def run(
    suite: str | Path,
    overrides: Sequence[str] = (),
    out: str | Path = "results",
    *,
    workers: int | None = None,
    address: str | None = None,
    store: str | None = None,
    tracking_uri: str | None = None,
    patience: float | None = None,
    quiet: bool = False,
) -> Results:
    """Run the jobs that the store lacks, then write the tables, the report and MLflow's runs.

    Raises `BadInput` before any job starts, or `JobsFailed` after all others have ended.
    """
    placement, written = Placement(workers, address, patience), source.read(suite, overrides)
    planned, out = make_plan(written), Path(out).resolve()
    stored, tracking = Store(out, store), Tracking(out, tracking_uri)
    console = Console(stderr=True, quiet=quiet, markup=False, highlight=False, emoji=False)
    stored.create()
    with _alone_in(out / planned.name, console):
        if warning := tracking.check():
            console.print(warning)
        keys, versions, failures = Keys(planned.graph, stored), provenance(written.path), {}
        describe = functools.partial(Manifest, plan=planned, fingerprints=keys.fingerprints, provenance=versions)
        console.print(f"{planned.name}: {len(keys.missing())} jobs to run, {len(keys.finished())} cached")
        if keys.missing():
            history.remember(stored, describe(keys=keys.finished(), ended=False))
            with tracking.live(planned, stored, versions) as listen:
                failures = run_missing(keys, placement, console, listen)
        reasons = {job: redact(str(failure)) for job, failure in failures.items()}
        manifest = describe(keys=keys.finished(), failures=reasons)
        history.remember(stored, manifest)
        _write_tracebacks(out / planned.name / "failures.log", planned, failures)
        return _publish(_open(manifest, out, store), tracking)


def load(
    suite: str | Path, out: str | Path = "results", *, store: str | None = None, run: str | None = None
) -> Results:
    """The stored results of the suite's last run, or of the one with the id `run`. Writes nothing."""
    out, name = Path(out).resolve(), str(suite)
    folders = {path.parent.name: path for path in out.glob(f"*/{MANIFEST}")}
    if name not in folders and (Path(name).is_file() or name in source.shipped()):
        name = str(source.read(suite).tree["name"])
    if name in folders and not store:
        Store(out)  # refuses an unknown format before the manifest is parsed
        last = history.read_manifest(folders[name].read_bytes(), folders[name])
        if run is None:
            return _open(last, out, last.store)
        store = last.store
    known = {one.id: one for one in history.runs(Store(out, store)) if one.ended and one.plan.name == name}
    if not known:
        raise BadInput(f"{store or out} holds no results of '{name}'; run the suite first, or give --out")
    if run is not None and run not in known:
        raise BadInput(f"'{name}' has no finished run {run}; {choices(run, known)}")
    return _open(known[run or next(iter(known))], out, store, out / name / "history" / run if run else None)


def report(
    suite: str | Path,
    out: str | Path = "results",
    *,
    store: str | None = None,
    run: str | None = None,
    tracking_uri: str | None = None,
) -> Results:
    """Write the tables, the report and MLflow's runs again from stored traces; for `run`, only files, in history/."""
    results = load(suite, out, store=store, run=run)
    tracking = None if run else Tracking(results.out, tracking_uri)
    with _alone_in(results.folder, Console(stderr=True, markup=False)):
        if tracking:
            tracking.check()
        return _publish(results, tracking, redraw=True)


def _open(manifest: Manifest, out: Path, store: str | None, folder: Path | None = None) -> Results:
    from shieldbench.results.results import Results

    placed = manifest.model_copy(update={"store": store and Store(out, store).address})
    return Results(placed, out, folder)


def _publish(results: Results, tracking: Tracking | None, *, redraw: bool = False) -> Results:
    from shieldbench.reporting.files import write_files

    write_atomically(results.folder / MANIFEST, results.manifest.model_dump_json().encode())
    files = write_files(results, redraw=redraw)
    errors = results.failures
    try:
        if tracking:
            tracking.write(results, files)
    except OSError as error:
        errors.append(f"MLflow: {error}; the results are stored, and `shieldbench report` writes them again")
    if errors:
        raise JobsFailed(errors, results)
    return results


def _write_tracebacks(log: Path, planned: Plan, failures: Mapping[str, Failure]) -> None:
    entries = [f"{planned.graph[job].name}: {one}\n{one.details}" for job, one in failures.items() if one.details]
    write_atomically(log, redact("\n".join(entries)).encode()) if entries else log.unlink(missing_ok=True)


@contextlib.contextmanager
def _alone_in(folder: Path, console: Console) -> Iterator[None]:
    """A second run of a suite in one folder waits for the first, and then finds its jobs done."""
    lock = FileLock(folder / ".lock")
    try:
        lock.acquire(timeout=0)
    except Timeout:
        console.print(f"Waiting for the other run in {folder} to end.")
        lock.acquire()
    except OSError as error:
        raise BadInput(f"cannot write results to {folder}: {error.strerror}") from None
    try:
        yield
    finally:
        lock.release()
