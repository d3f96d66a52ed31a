"""From a suite's results to a filter's folder."""

from __future__ import annotations

import logging
from pathlib import Path
from typing import TYPE_CHECKING

from shieldbench.deployment.folder import write_folder
from shieldbench.errors import BadInput
from shieldbench.execution.graph import ancestors
from shieldbench.execution.keys import fingerprints
from shieldbench.execution.store import Store

if TYPE_CHECKING:
    from shieldbench.reporting.results import Results


def export_filter(
    results: Results, cell: str, folder: str | Path, *, seed: int | None = None, scenario: str | None = None
) -> Path:
    """Write a filter, by label or cell name, with all it rests on to a new folder. The seed defaults to the first."""
    chosen, graph = results.cell(cell, scenario), results.plan.graph
    if (seed := next(iter(chosen.filter)) if seed is None else seed) not in chosen.filter:
        raise BadInput(f"there is no seed {seed}; the suite has {', '.join(map(str, chosen.filter))}")
    node, task, manifest = chosen.filter[seed], results.settings[chosen.setting].task, results.manifest
    about = {"suite": results.plan.name, "cell": chosen.name, "seed": seed} | manifest.provenance
    try:
        present = fingerprints({name: part for name, part in ancestors(graph, node).items() if not part.stored})
        store = Store(results.out, manifest.store)
        write_folder(Path(folder), graph, node, task, lambda job: store.read(manifest.keys[job]), about)
    except (OSError, ValueError) as error:
        raise BadInput(f"cannot export {chosen.name}: {error}") from None
    if not present.items() <= manifest.fingerprints.items():
        message = "warning: code or files have changed since %s ran, so its results may not describe this export"
        logging.getLogger("shieldbench").warning(message, chosen.name)
    return Path(folder)
