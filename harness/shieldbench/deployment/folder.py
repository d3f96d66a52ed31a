"""A filter as a folder: filter.json says how to build it from products/ and from the user's own files/."""

import contextlib
import json
import logging
import sys
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from shieldbench.deployment.exported import ExportedFilter
from shieldbench.deployment.packing import CURRENT_FOLDER, libraries_of, users_files
from shieldbench.deployment.warming import warmed
from shieldbench.digests import digest
from shieldbench.errors import BadInput
from shieldbench.planning.graph import Builder, Graph, Node, ancestors, stored_inputs
from shieldbench.simulation.checked import CheckedFilter
from shieldbench.simulation.controller import EstimatingFilter
from shieldbench.sources.code import library_version
from shieldbench.sources.reads import Reads
from shieldbench.sources.shipping import relocated
from shieldbench.usercode.namespace import Namespace

RECIPE = "filter.json"
FORMAT = 2


class Blueprint(BaseModel):
    """A filter within a graph. `filter`, `task` and `estimator` are ids of its nodes."""

    filter: str
    task: str
    estimator: str | None = None
    delay: int = 0
    graph: dict[str, Node]

    def needed(self) -> dict[str, Node]:
        """The nodes that the three rest on."""
        nodes: dict[str, Node] = {}
        for root in filter(None, (self.task, self.filter, self.estimator)):
            nodes |= ancestors(self.graph, root)
        return nodes

    def products(self) -> set[str]:
        """The jobs whose products are opened to build them."""
        jobs = set()
        for root in filter(None, (self.filter, self.estimator)):
            jobs |= {root} if self.graph[root].stored else set(stored_inputs(self.graph, root))
        return jobs


class Recipe(Blueprint):
    """The content of filter.json. Format 1 had no estimator and no libraries, and named classes by their modules."""

    format: Literal[1, 2] = 2
    about: dict[str, Any]
    """For people: where the filter comes from."""
    libraries: dict[str, str] = {}
    """The versions of those that the plugins import."""
    places: list[str]
    """The paths in the graph that are relative to the folder."""
    digests: dict[str, str]
    """Of every other file in the folder."""


def write_folder(
    folder: Path,
    blueprint: Blueprint,
    read: Callable[[str], bytes],
    about: Mapping[str, Any] = {},
    reads: Reads | None = None,
) -> None:
    """Write a filter with all that it rests on. The folder appears whole or not at all.

    Args:
        folder: New or empty.
        blueprint: Says which filter.
        read: Gives a node's product.
        about: Notes for people.
        reads: What the filter's jobs read from disk.
    """
    is_empty = folder.is_dir() and not any(folder.iterdir())
    if folder.is_symlink() or (folder.exists() and not is_empty):
        raise BadInput(f"{folder} exists already, and stays as it is; name a new folder")
    nodes = blueprint.needed()
    reads = reads or Reads()
    packed = users_files(nodes.values(), reads.files())
    libraries = reads.libraries | libraries_of(nodes.values())
    files = packed.files | {_product(job): read(job) for job in sorted(blueprint.products())}
    recipe = Recipe(
        **blueprint.model_dump(exclude={"graph"}),
        graph=_relocated(nodes, packed.places),
        about=dict(about),
        libraries=dict(sorted(libraries.items())),
        places=sorted(set(packed.places.values())),
        digests={name: digest(content) for name, content in files.items()},
    )
    files[RECIPE] = recipe.model_dump_json(indent=2).encode()
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".partial-") as scratch:
        draft = Path(scratch, "new")
        for name, content in files.items():
            (draft / name).parent.mkdir(parents=True, exist_ok=True)
            (draft / name).write_bytes(content)
        draft.replace(folder)


def load_filter(folder: str | Path) -> ExportedFilter:
    """A new filter from an exported folder, warmed up. This runs the plugin code that the folder holds or names."""
    folder = Path(folder).resolve()
    if not (folder / RECIPE).is_file():
        raise BadInput(f"{folder} has no {RECIPE}; `shieldbench export` writes such a folder")
    try:
        recipe = _read_recipe(folder)
        try:
            return ExportedFilter(_build(recipe, folder), recipe.about)
        finally:  # another version may also be why it fails
            _warn_of_other_versions(recipe, folder)
    except (ImportError, OSError, ValueError) as error:
        raise BadInput(f"cannot load the filter in {folder}: {error}") from error


def _read_recipe(folder: Path) -> Recipe:
    fields = json.loads((folder / RECIPE).read_bytes())
    if isinstance(fields, dict) and fields.get("format") not in range(1, FORMAT + 1):
        raise ValueError(f"it has format {fields.get('format')}, and this shieldbench reads up to {FORMAT}; upgrade it")
    recipe = Recipe.model_validate(fields)
    for name, expected in recipe.digests.items():
        if digest((folder / name).read_bytes()) != expected:
            raise ValueError(f"{name} has changed since the export")
    return recipe


def _build(recipe: Recipe, folder: Path) -> CheckedFilter:
    """The filter has its own task and modules, so that it cannot move the bounds that it is held to."""
    graph = _relocated(recipe.graph, {place: str(folder / place) for place in recipe.places})

    def read(job: str) -> bytes:
        return (folder / _product(job)).read_bytes()

    for_checks = Builder(graph, read, Namespace(private=True))

    def checked() -> CheckedFilter:
        task = for_checks.obtain(recipe.task)
        inner = Builder(graph, read).apart.obtain(recipe.filter)  # anew, since modules too may remember a warm-up
        if recipe.estimator is None:
            return CheckedFilter(inner, task)
        return EstimatingFilter(inner, task, for_checks.obtain(recipe.estimator), recipe.delay)

    current = folder / CURRENT_FOLDER
    with contextlib.chdir(current) if current.is_dir() else contextlib.nullcontext():
        return warmed(checked)


def _warn_of_other_versions(recipe: Recipe, folder: Path) -> None:
    """Only of libraries that are in use: one that trained a product need not be there."""
    found = {name: library_version(name) for name in recipe.libraries if sys.modules.get(name)}
    differences = [
        f"{name} {recipe.libraries[name]} (here {version or 'unknown'})"
        for name, version in found.items()
        if version != recipe.libraries[name]
    ]
    if differences:
        message = "warning: the filter in %s was exported with %s, so it may decide otherwise than in the benchmark"
        logging.getLogger("shieldbench").warning(message, folder, ", ".join(differences))


def _product(job: str) -> str:
    return f"products/{job}.safetensors"


def _relocated(graph: Graph, places: Mapping[str, str]) -> dict[str, Node]:
    return {name: Node(**node.model_dump() | {"entry": relocated(node.entry, places)}) for name, node in graph.items()}
