"""From a suite's results to a filter's folder."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING

from shieldbench.deployment.folder import Blueprint, write_folder
from shieldbench.errors import BadInput
from shieldbench.execution.keys import fingerprints
from shieldbench.results.stored import chosen_seed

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
        write_folder(Path(folder), blueprint, results.read, about | manifest.provenance)
    except (OSError, ValueError) as error:
        raise BadInput(f"cannot export {chosen.name}: {error}") from None
    if not present.items() <= manifest.fingerprints.items():
        message = "warning: code or files have changed since %s ran, so its results may not describe this export"
        logging.getLogger("shieldbench").warning(message, chosen.name)
    return Path(folder)
