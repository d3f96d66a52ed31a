"""The runs that a store remembers, what they take up, and pruning."""

import contextlib
import time
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from pydantic import ValidationError

from shieldbench.errors import BadInput
from shieldbench.execution.keys import Keys
from shieldbench.results.manifest import Manifest
from shieldbench.store.store import Record, Store, checkpoint_file, job_file, product_file

FOLDERS = ("runs", "jobs", "products", "checkpoints")
"""Nothing else is ever deleted."""
SECONDS_TO_WRITE = 3600
"""A younger file without a record may be one that a run is just writing."""


def remember(store: Store, manifest: Manifest) -> None:
    """A run that starts again leaves the results of its last ending in place."""
    if manifest.ended or not store.get(_file(manifest)):
        store.put(_file(manifest), manifest.model_dump_json().encode())


def runs(store: Store) -> list[Manifest]:
    """The latest first."""
    found = []
    for name in store.sizes("runs"):
        if name.endswith(".json") and (content := store.get(name)) is not None:
            found.append(read_manifest(content, f"{store.address}/{name}"))
    return sorted(found, key=lambda manifest: manifest.time, reverse=True)


def read_manifest(content: bytes, place: object) -> Manifest:
    try:
        return Manifest.model_validate_json(content)
    except ValidationError:
        raise BadInput(f"{place} is damaged; run its suite again, which repeats no job, or delete it") from None


@dataclass(frozen=True)
class Use:
    manifest: Manifest
    files: frozenset[str]


class Inventory:
    """Files are listed before runs are read, so whatever a run adds meanwhile is safe from `prune`."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.sizes = {name: size for folder in FOLDERS for name, size in store.sizes(folder).items()}
        self.uses = [Use(manifest, frozenset(self._files_of(manifest))) for manifest in runs(store)]

    def size(self, files: Collection[str]) -> int:
        return sum(self.sizes.get(name, 0) for name in files)

    def spare(self, keep: int | None = None, suite: str | None = None) -> list[str]:
        """The files that no run needs, once a suite, or each, has only its `keep` latest runs and any begun since."""
        needed: set[str] = set()
        ended: dict[str, int] = {}
        for use in self.uses:
            name = use.manifest.plan.name
            if keep is None or suite not in (None, name) or ended.get(name, 0) < keep:
                needed |= use.files
            ended[name] = ended.get(name, 0) + use.manifest.ended
        unneeded = [name for name in self.sizes if name not in needed]
        recorded = {name for use in self.uses for name in use.files}
        return [name for name in unneeded if name in recorded or self._settled(name)]

    def prune(self, keep: int | None = None, suite: str | None = None) -> int:
        """Gives the bytes freed. Runs go first and products last, so an interruption leaves nothing dangling."""
        spare = self.spare(keep, suite)
        for name in spare:
            self.store.remove(name)
        return self.size(spare)

    def _files_of(self, manifest: Manifest) -> Iterator[str]:
        keys = Keys(manifest.plan.graph, self.store, manifest.fingerprints)
        found: dict[str, Record | None] = {key: keys.records[node] for node, key in keys.finished().items()}
        found |= {key: self.store.record(key) for key in manifest.keys.values() if key not in found}
        yield _file(manifest)
        yield from map(job_file, found)
        yield from (product_file(record) for record in found.values() if record)
        yield from (checkpoint_file(key) for node in keys.missing() if (key := keys.key(node)))

    def _settled(self, name: str) -> bool:
        with contextlib.suppress(FileNotFoundError):
            return self.store.modified(name) < time.time() - SECONDS_TO_WRITE
        return False


def _file(manifest: Manifest) -> str:
    return f"runs/{manifest.plan.name}/{manifest.id}.json"
