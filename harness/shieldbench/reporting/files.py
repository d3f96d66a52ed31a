"""Keeps the files in a suite's folder up to date, and draws them only when something has changed."""

import contextlib
from pathlib import Path

from pydantic import BaseModel, ValidationError

from shieldbench.digests import digest, digest_data
from shieldbench.execution.keys import fingerprints
from shieldbench.planning.graph import Node
from shieldbench.reporting import formats
from shieldbench.results.results import Results
from shieldbench.results.stored import suite_text
from shieldbench.sources.code import code_of
from shieldbench.store.store import write_atomically


class Listing(BaseModel):
    """What was written last, so that outdated files go and no file of the user's does."""

    inputs: str = ""
    """A digest of all that the files depend on. Empty if they must be made again."""
    files: dict[str, str] = {}
    """Their digests, by name."""


def write_files(results: Results, *, redraw: bool = False) -> list[Path]:
    """Write the tables, figures and report, unless they are there already. The caller holds the folder's lock."""
    folder, path = results.folder, results.folder / ".files.json"
    contents = {
        "suite.yaml": suite_text(results.plan).encode(),
        "summary.csv": formats.csv(results.summary),
        "episodes.csv": formats.csv(results.episodes),
    }
    inputs = _inputs(results, contents)
    old = Listing()
    with contextlib.suppress(FileNotFoundError, ValidationError):
        old = Listing.model_validate_json(path.read_bytes())
    if inputs and inputs == old.inputs and not redraw and _intact(folder, old):
        return [folder / name for name in old.files]

    from shieldbench.reporting.document import compose  # Matplotlib takes long to import

    contents |= compose(results, contents["suite.yaml"].decode())
    files = {name: digest(content) for name, content in contents.items()}
    for name in old.files.keys() - files.keys():
        if (folder / name).resolve().is_relative_to(folder.resolve()):
            (folder / name).unlink(missing_ok=True)
    write_atomically(path, Listing(inputs="" if results.errors else inputs, files=files).model_dump_json().encode())
    for name, content in contents.items():
        write_atomically(folder / name, content)
    return [folder / name for name in files]


def _inputs(results: Results, tables: dict[str, bytes]) -> str:
    """The tables stand for the metrics. Charts and this package count by their source and library versions."""
    charts = {
        digest_data(entry): Node(name="", kind="figure", entry=entry, needs={}, seed=None, stored=False)
        for setting in results.settings.values()
        for entry in setting.figures
    }
    try:
        code = [
            fingerprints(charts),
            code_of(Listing).digest,
            Path(__file__).with_name("report.html").read_text("utf-8"),
        ]
    except Exception:  # a chart that cannot be loaded, which drawing reports
        return ""
    data = [
        results.manifest.model_dump_json(include={"plan", "keys", "failures", "provenance"}),
        *map(digest, tables.values()),
        *results.errors,
    ]
    return digest_data([code, data])


def _intact(folder: Path, listing: Listing) -> bool:
    return all(
        (folder / name).is_file() and digest((folder / name).read_bytes()) == content
        for name, content in listing.files.items()
    )
