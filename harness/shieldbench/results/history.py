"""The runs that a store remembers, what they take up, and pruning."""

import contextlib
import time
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from pydantic import ValidationError

from shieldbench.errors import BadInput
from shieldbench.execution.keys import Keys
from shieldbench.results.manifest import Manifest
from shieldbench.store.store import Store, checkpoint_file, job_file, product_file

FOLDERS = ("runs", "jobs", "products", "checkpoints")
"""Nothing else is ever deleted."""
SECONDS_TO_WRITE = 3600
"""A younger file may belong to a run that is under way."""
SECONDS_BETWEEN_HEARTBEATS = 600
UNFINISHED = ".unfinished"
FAILED = ".failed"
DONE = ""
"""Each state of a run has a file of its own, so that a worse attempt never replaces a better one."""


class RunUnderWay:
    """Tells the store which jobs a run needs, so that pruning spares them."""

    def __init__(self, store: Store, manifest: Manifest) -> None:
        self.store = store
        self.manifest = manifest
        self._next_heartbeat = 0.0

    def heartbeat(self) -> None:
        """Call it often. It writes rarely."""
        if time.monotonic() >= self._next_heartbeat:
            self._next_heartbeat = time.monotonic() + SECONDS_BETWEEN_HEARTBEATS
            self.store.put(_file(self.manifest, UNFINISHED), self.manifest.model_dump_json().encode())

    def end(self, manifest: Manifest) -> None:
        self.store.put(_file(manifest, FAILED if manifest.failures else DONE), manifest.model_dump_json().encode())
        self.store.remove(_file(self.manifest, UNFINISHED))
        if not manifest.failures:
            self.store.remove(_file(manifest, FAILED))


def runs(store: Store) -> dict[str, Manifest]:
    """By file, the latest first."""
    found = {}
    for name in store.sizes("runs"):
        content = store.get(name) if name.endswith(".json") else None
        if content is not None:
            found[name] = read_manifest(content, f"{store.address}/{name}")
    return dict(sorted(found.items(), key=lambda item: item[1].time, reverse=True))


def read_manifest(content: bytes, place: object) -> Manifest:
    try:
        return Manifest.model_validate_json(content)
    except ValidationError:
        raise BadInput(f"{place} is damaged; run its suite again, which repeats no job, or delete it") from None


@dataclass(frozen=True)
class Use:
    """A run, and the files that it needs."""

    manifest: Manifest
    files: frozenset[str]
    under_way: bool


class StoreUsage:
    """Files are listed before runs are read, so whatever a run adds meanwhile is safe from `prune`."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.sizes = {name: size for folder in FOLDERS for name, size in store.sizes(folder).items()}
        self.uses = [
            Use(manifest, frozenset([file, *self._files_of(manifest)]), not (manifest.ended or self._settled(file)))
            for file, manifest in runs(store).items()
        ]

    def size(self, files: Collection[str]) -> int:
        return sum(self.sizes.get(name, 0) for name in files)

    def spare(self, keep: int | None = None, suite: str | None = None) -> list[str]:
        """The files that no run needs.

        Args:
            keep: Forget the runs before this many that ended without a failure. None forgets no run.
            suite: Forget only runs of this suite.
        """
        needed: set[str] = set()
        complete: Counter[str] = Counter()
        for use in self.uses:
            name = use.manifest.plan.name
            if keep is None or suite not in (None, name) or complete[name] < keep or use.under_way:
                needed |= use.files
            complete[name] += use.manifest.ended and not use.manifest.failures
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
        """With those of the jobs that finished after the manifest was written."""
        wanted = set(manifest.keys.values())
        if manifest.failures or not manifest.ended:
            keys = Keys(manifest.plan.graph, self.store, manifest.fingerprints)
            wanted |= set(keys.finished().values())
            begun = [keys.base_key(node) for node in manifest.plan.graph if node not in manifest.keys]
            yield from map(checkpoint_file, filter(None, begun))
        for key in wanted:
            yield job_file(key)
            record = self.store.record(key)
            if record:
                yield product_file(record)

    def _settled(self, name: str) -> bool:
        with contextlib.suppress(FileNotFoundError):
            return self.store.modified(name) < time.time() - SECONDS_TO_WRITE
        return False


def _file(manifest: Manifest, state: str) -> str:
    return f"runs/{manifest.plan.name}/{manifest.id}{state}.json"
