"""A filter as a folder: filter.json says how to build it from products/ and from the user's own files/."""

import tempfile
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from shieldbench import registry
from shieldbench.contracts.arrays import Array
from shieldbench.contracts.filter import Decision, Filter
from shieldbench.contracts.plugin import Parameters
from shieldbench.contracts.task import Task
from shieldbench.digests import digest
from shieldbench.errors import BadInput
from shieldbench.planning.graph import Builder, Graph, Node, ancestors, stored_inputs
from shieldbench.sources.shipping import bundle_digest, origin, pack, relocated, within

RECIPE = "filter.json"


class Recipe(BaseModel):
    format: Literal[1] = 1
    about: dict[str, Any]
    """For people: where the filter comes from."""
    filter: str
    task: str
    graph: dict[str, Node]
    places: list[str]
    """The paths in the graph that are relative to the folder."""
    digests: dict[str, str]
    """Of every other file in the folder."""


@dataclass
class ExportedFilter(Filter):
    """A filter, with the task that gives its states and actions their meaning."""

    inner: Filter
    task: Task
    about: dict[str, Any]

    def decide(self, x: Array, u: Array) -> Decision:
        sizes = self.task.states.size, self.task.actions.size
        if (x.shape, u.shape) != tuple((len(x), size) for size in sizes):
            raise ValueError(
                f"expected states (n, {sizes[0]}) and actions (n, {sizes[1]}), not {x.shape} and {u.shape}; "
                "the filter's task.state_of(env, observation, info, previous) reads a state from an environment"
            )
        return self.inner.decide(x, u)

    def reset(self) -> None:
        self.inner.reset()

    def safe_set(self, x: Array) -> Array | None:
        return self.inner.safe_set(x)


def write_folder(
    folder: Path, graph: Graph, filter: str, task: str, read: Callable[[str], bytes], about: Mapping[str, Any] = {}
) -> None:
    """`filter` and `task` are nodes, and `read` gives a node's product. The folder appears whole or not at all."""
    if folder.is_symlink() or (folder.exists() and not (folder.is_dir() and not any(folder.iterdir()))):
        raise BadInput(f"{folder} exists already, and stays as it is; name a new folder")
    nodes = ancestors(graph, task) | ancestors(graph, filter)
    files, places = {_product(job): read(job) for job in stored_inputs(graph, filter)}, {}
    for node in nodes.values():
        for part in _parts(node):
            if path := origin(part):
                main, bundle = pack(part)
                root = f"files/{bundle_digest(bundle)[:12]}"
                places[str(path)] = f"{root}/{main}"
                files |= {f"{root}/{name}": content for name, content in bundle.items()}
    digests = {name: digest(content) for name, content in files.items()}
    moved = _relocated(nodes, places)
    recipe = Recipe(
        about=dict(about), filter=filter, task=task, graph=moved, places=[*places.values()], digests=digests
    )
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".partial-") as scratch:
        for name, content in (files | {RECIPE: recipe.model_dump_json(indent=2).encode()}).items():
            (path := Path(scratch, "new", name)).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        Path(scratch, "new").replace(folder)


def load_filter(folder: str | Path) -> ExportedFilter:
    """A new filter from an exported folder. This runs the plugin code that the folder holds or names."""
    folder = Path(folder).resolve()
    if not (folder / RECIPE).is_file():
        raise BadInput(f"{folder} has no {RECIPE}; `shieldbench export` writes such a folder")
    try:
        recipe = Recipe.model_validate_json((folder / RECIPE).read_bytes())
        for name, expected in recipe.digests.items():
            if digest((folder / name).read_bytes()) != expected:
                raise ValueError(f"{name} has changed since the export")
        graph = _relocated(recipe.graph, {place: str(folder / place) for place in recipe.places})
        builder = Builder(graph, lambda job: (folder / _product(job)).read_bytes())
        loaded = ExportedFilter(builder.obtain(recipe.filter), builder.obtain(recipe.task), recipe.about)
    except (ImportError, OSError, ValueError) as error:
        raise BadInput(f"cannot load the filter in {folder}: {error}") from error
    loaded.reset()
    return loaded


def _parts(node: Node) -> Iterable[Parameters]:
    """Those whose files are needed. A product holds its own, but its class may stand in its maker's file."""
    return [registry.find(node.kind, node.entry["type"]).model_construct()] if node.stored else within(node.plugin)


def _product(job: str) -> str:
    return f"products/{job}.safetensors"


def _relocated(graph: Graph, places: Mapping[str, str]) -> dict[str, Node]:
    return {name: Node(**node.model_dump() | {"entry": relocated(node.entry, places)}) for name, node in graph.items()}
