"""The Python API. The command line is a thin layer over it."""

import contextlib
import functools
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock, Timeout
from rich.console import Console

from shieldbench.errors import BadInput, choices
from shieldbench.execution.durations import Durations
from shieldbench.execution.job import Failure
from shieldbench.execution.keys import Keys
from shieldbench.execution.running import RunOptions, run_missing
from shieldbench.planning import source
from shieldbench.planning.plan import Plan
from shieldbench.planning.planner import make_plan
from shieldbench.planning.selection import jobs_resting_on
from shieldbench.redaction import redact
from shieldbench.reporting.folder import TRACEBACKS, Folder
from shieldbench.results import history
from shieldbench.results.manifest import FILE as MANIFEST
from shieldbench.results.manifest import Manifest, provenance
from shieldbench.store.store import Store
from shieldbench.tracking.tracking import Tracking
from shieldbench.usercode import namespace

if TYPE_CHECKING:  # reporting needs pandas and Matplotlib, which planning should not wait for
    from shieldbench.results.results import Results


class JobsFailed(RuntimeError):
    """Some jobs failed. `results` holds all that did not depend on them."""

    def __init__(self, failures: Sequence[str], results: "Results") -> None:
        super().__init__("\n".join(failures))
        self.failures = list(failures)
        self.results = results


@dataclass(frozen=True)
class Forecast:
    plan: Plan
    cached: list[str]
    """The names of the jobs that are in the store."""
    missing: list[str]
    """Of those that a run would start, unless an input turns out as before."""


def plan(
    suite: str | Path,
    overrides: Sequence[str] = (),
    out: str | Path = "results",
    *,
    scenarios: Collection[str] = (),
    rerun: Collection[str] = (),
    store: str | None = None,
) -> Forecast:
    """Check a suite and say what would run. Writes nothing. The arguments are those of `run`."""
    planned = make_plan(source.read(suite, overrides, _names(scenarios)))
    keys = Keys(planned.graph, Store(Path(out), store), rerun=jobs_resting_on(planned, _names(rerun)))
    cached = [planned.graph[job].name for job in keys.finished()]
    return Forecast(planned, cached, [planned.graph[job].name for job in keys.missing()])


def run(
    suite: str | Path,
    overrides: Sequence[str] = (),
    out: str | Path = "results",
    *,
    scenarios: Collection[str] = (),
    rerun: Collection[str] = (),
    workers: int | None = None,
    address: str | None = None,
    store: str | None = None,
    tracking_uri: str | None = None,
    patience: float | None = None,
    quiet: bool = False,
) -> "Results":
    """Run the jobs that the store lacks, then write the tables, the report and MLflow's runs.

    Args:
        suite: A shipped name, or the path of a YAML file.
        overrides: Each is `key=value`.
        out: The results folder.
        scenarios: The only ones to run; by default all.
        rerun: Labels whose jobs run again although they are stored, with all that rests on them.
        workers: The cores to use; by default all.
        address: Of a Ray cluster; by default a private one is started.
        store: A folder or an object store's URL; by default `out/_store`.
        tracking_uri: Of an MLflow server; by default `out/mlflow.db` is used.
        patience: The seconds that a job may show no progress.
        quiet: Print nothing.

    Raises:
        BadInput: Before any job starts.
        JobsFailed: After all other jobs have ended.
    """
    options = RunOptions(workers, address, patience)
    written = source.read(suite, overrides, _names(scenarios))
    planned = make_plan(written)
    repeated = jobs_resting_on(planned, _names(rerun))
    out = Path(out).resolve()
    folder = out / planned.name
    stored = Store(out, store)
    tracking = Tracking(out, tracking_uri)
    console = Console(stderr=True, quiet=quiet, markup=False, highlight=False, emoji=False)
    stored.create()
    with _alone_in(folder, console):
        warning = tracking.check()
        if warning:
            console.print(warning)
        keys = Keys(planned.graph, stored, rerun=repeated, verify=True)
        versions = provenance(written.path)
        describe = functools.partial(Manifest, plan=planned, fingerprints=keys.fingerprints, provenance=versions)
        under_way = history.RunUnderWay(stored, describe(keys=keys.finished(), ended=False))
        durations = Durations(planned.graph, _last_durations(folder))
        failures = {}
        console.print(f"{planned.name}: {len(keys.missing())} jobs to run, {len(keys.finished())} cached")
        if keys.missing():
            under_way.heartbeat()
            with tracking.live(planned, stored, versions) as listen:
                failures = run_missing(keys, options, durations, console, listen, under_way.heartbeat)
        reasons = {job: redact(str(failure)) for job, failure in failures.items()}
        manifest = describe(keys=keys.finished(), failures=reasons, durations=durations.measured)
        under_way.end(manifest)
        _write_tracebacks(folder, planned, failures)
        return _publish(_open(manifest, out, stored), tracking)


def load(
    suite: str | Path, out: str | Path = "results", *, store: str | None = None, run: str | None = None
) -> "Results":
    """The stored results of the suite's last run. Writes nothing.

    Args:
        suite: Its name, or what `run` was given.
        out: The results folder.
        store: As it was given to `run`.
        run: The id of an earlier run to open instead.
    """
    namespace.start_afresh()
    out = Path(out).resolve()
    name = str(suite)
    file = _manifest_file(out, name)
    if file is None and (Path(name).is_file() or name in source.shipped()):
        name = str(source.read(suite).tree["name"])
        file = _manifest_file(out, name)
    if file and not store:
        stored = Store(out)  # refuses an unknown format before the manifest is parsed
        last = history.read_manifest(file.read_bytes(), file)
        store = last.store
        stored = Store(out, store) if store else stored
        if run is None:
            return _open(last, out, stored)
    else:
        stored = Store(out, store)
    ended = [one for one in history.runs(stored).values() if one.ended and one.plan.name == name]
    if not ended:
        raise BadInput(f"{store or out} holds no results of '{name}'; run the suite first, or give --out")
    if run is None:
        return _open(ended[0], out, stored)
    attempts = [one for one in ended if one.id == run]
    if not attempts:
        raise BadInput(f"'{name}' has no finished run {run}; {choices(run, {one.id for one in ended})}")
    return _open(min(attempts, key=lambda one: len(one.failures)), out, stored, out / name / "history" / run)


def report(
    suite: str | Path,
    out: str | Path = "results",
    *,
    store: str | None = None,
    run: str | None = None,
    tracking_uri: str | None = None,
) -> "Results":
    """Write the tables, the report and MLflow's runs again; for an earlier `run`, only files, in history/.

    The arguments are those of `load` and `run`.
    """
    results = load(suite, out, store=store, run=run)
    tracking = None if run else Tracking(results.out, tracking_uri)
    with _alone_in(results.folder, Console(stderr=True, markup=False)):
        if tracking:
            tracking.check()
        return _publish(results, tracking, redraw=True)


def _names(given: Collection[str]) -> Collection[str]:
    return [given] if isinstance(given, str) else given


def _manifest_file(out: Path, name: str) -> Path | None:
    is_a_suites_folder = Path(name).name == name and (out / name).is_dir()
    return Folder(out / name).find(MANIFEST) if is_a_suites_folder else None


def _last_durations(folder: Path) -> dict[str, float]:
    file = Folder(folder).find(MANIFEST)
    with contextlib.suppress(BadInput):
        return history.read_manifest(file.read_bytes(), file).durations if file else {}
    return {}


def _open(manifest: Manifest, out: Path, store: Store, folder: Path | None = None) -> "Results":
    from shieldbench.results.results import Results

    placed = manifest.model_copy(update={"store": None if store.is_default else store.address})
    return Results(placed, out, folder, store)


def _publish(results: "Results", tracking: Tracking | None, *, redraw: bool = False) -> "Results":
    from shieldbench.reporting.files import write_files

    Folder(results.folder).write({MANIFEST: results.manifest.model_dump_json().encode()})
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


def _write_tracebacks(folder: Path, planned: Plan, failures: Mapping[str, Failure]) -> None:
    entries = [f"{planned.graph[job].name}: {one}\n{one.details}" for job, one in failures.items() if one.details]
    if entries:
        Folder(folder).write({TRACEBACKS: redact("\n".join(entries)).encode()})
    else:
        Folder(folder).remove([TRACEBACKS])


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
