"""Keeps the report's files up to date, and draws them only when something has changed."""

import gzip
import io
from pathlib import Path

import pandas as pd
from pydantic import BaseModel

from shieldbench.digests import digest, digest_data
from shieldbench.execution.keys import fingerprints
from shieldbench.planning.graph import Node
from shieldbench.reporting import formats
from shieldbench.reporting.folder import Folder
from shieldbench.results.results import Results
from shieldbench.results.stored import suite_text
from shieldbench.sources.code import code_of

LARGE_CSV = 50_000_000
DISK_BUDGET = 185_000_000
"""In bytes. A large table of episodes is compressed if it would take more, together with the stored episodes."""
LARGEST_FOR_MLFLOW = 10_000_000
"""In bytes. MLflow gets no copy of a larger table of episodes."""
ROWS_AT_ONCE = 50_000


class Inputs(BaseModel):
    """Digests of all that the report's files depend on."""

    charts: dict[str, str]
    harness: str
    template: str
    manifest: str
    tables: list[str]
    """They stand for the metrics."""
    errors: list[str]


def write_files(results: Results, *, redraw: bool = False) -> list[Path]:
    """Write the tables, figures and report, unless they are there already. The caller holds the folder's lock.

    Returns the files of which MLflow keeps a copy.
    """
    folder = Folder(results.folder)
    suite = suite_text(results.plan)
    contents = {"suite.yaml": suite.encode(), "summary.csv": formats.csv(results.summary)}
    inputs = _inputs(results, contents)
    if folder.is_current(inputs) and not redraw:
        folder.tell(folder.report_files())
    else:
        from shieldbench.reporting.document import compose  # Matplotlib takes long to import

        contents |= compose(results, suite, folder.place)
        contents |= _episodes_file(results)
        folder.mark("")
        folder.remove([name for name in folder.report_files() if name not in contents])
        folder.write(contents)
        folder.mark("" if results.errors else inputs)
    paths = {name: folder.find(name) for name in folder.report_files()}
    return [path for name, path in paths.items() if path and not _too_large_for_mlflow(name, path)]


def _too_large_for_mlflow(name: str, path: Path) -> bool:
    return name.startswith("episodes.csv") and path.stat().st_size > LARGEST_FOR_MLFLOW


def _episodes_file(results: Results) -> dict[str, bytes]:
    """By name. It is made piece by piece, since the whole table may take much memory."""
    heads = [results.episodes_of(cell).head(0) for cell in results.cells] or [results.episodes]
    empty = pd.concat(heads)
    file = io.BytesIO()
    file.write(formats.csv(empty))
    for cell in results.cells:
        episodes = results.episodes_of(cell)
        for first in range(0, len(episodes), ROWS_AT_ONCE):
            rows = episodes.iloc[first : first + ROWS_AT_ONCE].reindex(columns=empty.columns)
            file.write(formats.csv(rows.astype(empty.dtypes.to_dict()), header=False))
    if file.tell() > LARGE_CSV and file.tell() + _stored_bytes(results) > DISK_BUDGET:
        return {"episodes.csv.gz": gzip.compress(file.getvalue(), compresslevel=3, mtime=0)}
    return {"episodes.csv": file.getvalue()}


def _stored_bytes(results: Results) -> int:
    jobs = {job for cell in results.cells.values() for blocks in cell.rollouts.values() for job in blocks}
    return sum(results.record(job).size for job in jobs)


def _inputs(results: Results, tables: dict[str, bytes]) -> str:
    """The digest of the `Inputs`; empty if a chart cannot be loaded, which drawing reports."""
    nodes = {
        digest_data(entry): Node(name="", kind="figure", entry=entry, needs={}, seed=None, stored=False)
        for setting in results.settings.values()
        for entry in setting.figures
    }
    try:
        charts = fingerprints(nodes)
    except Exception:
        return ""
    episodes = [_digest_of_numbers(results.episodes_of(cell)) for cell in results.cells]
    inputs = Inputs(
        charts=charts,
        harness=code_of(Inputs).digest,
        template=digest(Path(__file__).with_name("report.html").read_bytes()),
        manifest=digest(results.manifest.model_dump_json(include={"plan", "keys", "failures", "provenance"}).encode()),
        tables=[*map(digest, tables.values()), *episodes],
        errors=list(results.errors),
    )
    return digest_data(inputs.model_dump())


def _digest_of_numbers(table: pd.DataFrame) -> str:
    numbers = [(name, column) for name, column in table.items() if column.dtype.kind in "fi"]
    return digest_data([(name, digest(column.to_numpy().tobytes())) for name, column in numbers])
