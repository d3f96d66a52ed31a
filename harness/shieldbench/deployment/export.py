"""From a suite's results to a filter's folder."""

from __future__ import annotations

import logging
from pathlib import Path
from typing import TYPE_CHECKING

from shieldbench.deployment.folder import write_folder
from shieldbench.errors import BadInput
from shieldbench.execution.keys import fingerprints
from shieldbench.planning.graph import ancestors
from shieldbench.results.stored import chosen_seed

if TYPE_CHECKING:
    from shieldbench.results.results import Results


def export_filter(
    results: Results, cell: str, folder: str | Path, *, seed: int | None = None, scenario: str | None = None
) -> Path:
    """Write a filter, by label or cell name, with all it rests on to a new folder. The seed defaults to the first."""
    chosen, graph = results.cell(cell, scenario), results.plan.graph
    seed = chosen_seed(chosen.filter, seed)
    node, task, manifest = chosen.filter[seed], results.settings[chosen.setting].task, results.manifest
    about = {"suite": results.plan.name, "cell": chosen.name, "seed": seed} | manifest.provenance
    try:
        present = fingerprints({name: part for name, part in ancestors(graph, node).items() if not part.stored})
        write_folder(Path(folder), graph, node, task, results.read, about)
    except (OSError, ValueError) as error:
        raise BadInput(f"cannot export {chosen.name}: {error}") from None
    if not present.items() <= manifest.fingerprints.items():
        message = "warning: code or files have changed since %s ran, so its results may not describe this export"
        logging.getLogger("shieldbench").warning(message, chosen.name)
    return Path(folder)
