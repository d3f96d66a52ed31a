"""From a suite's results to a filter's folder."""

import contextlib
import logging
from pathlib import Path
from typing import TYPE_CHECKING

from shieldbench.deployment.folder import Blueprint, write_folder
from shieldbench.errors import BadInput
from shieldbench.execution.keys import fingerprints, folders_of
from shieldbench.results.stored import chosen_seed
from shieldbench.sources.reads import Read, Reads, examine

if TYPE_CHECKING:
    from shieldbench.results.results import Results


def export_filter(
    results: Results, cell: str, folder: str | Path, *, seed: int | None = None, scenario: str | None = None
) -> Path:
    """Write a filter with all that it rests on, its estimator too, to a folder that `load_filter` opens.

    Args:
        results: Of the suite.
        cell: A label, or a cell's name if the label has a grid.
        folder: New or empty.
        seed: Whose products to take; by default the first.
        scenario: Needed if several have that label.
    """
    chosen = results.cell(cell, scenario)
    setting = results.settings[chosen.setting]
    manifest = results.manifest
    seed = chosen_seed(chosen.filter, seed)
    blueprint = Blueprint(
        filter=chosen.filter[seed],
        task=setting.task,
        estimator=chosen.estimator.get(seed),
        delay=setting.delay,
        graph=results.plan.graph,
    )
    about = {"suite": results.plan.name, "cell": chosen.name, "seed": seed, "delay": setting.delay}
    try:
        present = fingerprints({name: node for name, node in blueprint.needed().items() if not node.stored})
        reads = _reads(results, [*chosen.rollouts[seed], *blueprint.needed()])
        write_folder(Path(folder), blueprint, results.read, about | manifest.provenance, reads)
    except (OSError, ValueError) as error:
        raise BadInput(f"cannot export {chosen.name}: {error}") from None
    changed = [str(read.path) for read in reads.paths if examine(read.aspect, read.path) != read.found]
    if changed or not present.items() <= manifest.fingerprints.items():
        message = "warning: %s changed since %s ran, so its results may not describe this export"
        logging.getLogger("shieldbench").warning(message, ", ".join(changed) or "code or files have", chosen.name)
    return Path(folder)


def _reads(results: Results, nodes: list[str]) -> Reads:
    """The files and libraries that the finished jobs among the nodes read, where they are now."""
    paths = []
    libraries: dict[str, str] = {}
    for job in (node for node in nodes if node in results.manifest.keys):
        reads = results.record(job).reads
        moves = {}
        with contextlib.suppress(ValueError):  # the files that a product was made from may be gone
            moves = dict(zip(reads.folders, folders_of(results.plan.graph, job), strict=False)) if reads else {}
        paths += [_moved(read, moves) for read in reads.paths if read.aspect == "content" and read.found]
        libraries |= reads.libraries
    return Reads(paths=list(dict.fromkeys(paths)), libraries=libraries)


def _moved(read: Read, moves: dict[Path, Path]) -> Read:
    """A stored result stays valid when the folder of its plugin files moves."""
    for old, new in moves.items():
        if read.path.is_relative_to(old):
            return read.model_copy(update={"path": new / read.path.relative_to(old)})
    return read
