"""What a run leaves behind to find its results again."""

import importlib.metadata
import platform
import subprocess
from datetime import UTC, datetime
from pathlib import Path
from typing import Self

from pydantic import BaseModel, Field, ValidationInfo, model_validator

from shieldbench.digests import digest_data
from shieldbench.planning.plan import Plan
from shieldbench.store.store import is_variant

FILE = "manifest.json"
LIBRARIES = ("shieldbench", "numpy", "scipy", "torch", "ray", "gymnasium", "mujoco", "mlflow")


class Manifest(BaseModel):
    """The plan of one run of a suite, and where its jobs are in the store."""

    plan: Plan
    keys: dict[str, str]
    """By node, for the jobs that finished."""
    failures: dict[str, str] = {}
    store: str | None = None
    """The store's URL; None for the one in the results folder."""
    provenance: dict[str, str] = {}
    fingerprints: dict[str, str] = {}
    """By node. From them follow the keys of jobs that finished after this was written."""
    ended: bool = True
    """False while the run lasts, and after it was interrupted."""
    time: datetime = Field(default_factory=lambda: datetime.now(UTC))
    durations: dict[str, float] = {}
    """What its jobs took, for the next run's order and progress."""
    id: str = ""
    """The same for every run of the same jobs and cells that read the same files."""

    @model_validator(mode="after")
    def _identify(self, info: ValidationInfo) -> Self:
        """Format 1 stored no id. It follows from the fields that the file has, whatever was added since."""
        if not self.id:
            graph = self.plan.graph
            jobs = [(name, node.needs, node.seed, self.fingerprints.get(name)) for name, node in graph.items()]
            cells = self.plan.model_dump_json(exclude={"graph"}, exclude_unset=info.mode == "json")
            variants = sorted(key for key in self.keys.values() if is_variant(key)) if self.ended else []
            self.id = digest_data([jobs, cells, *variants])[:8]
        return self


def provenance(suite: Path) -> dict[str, str]:
    """Versions, and the commit of the repository that holds the suite or else the current folder."""
    found = {"python": platform.python_version()} | {name: importlib.metadata.version(name) for name in LIBRARIES}
    for folder in (suite.parent, Path()):
        command = ["git", "-C", str(folder), "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
        try:
            return found | {"commit": subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL).strip()}
        except OSError, subprocess.CalledProcessError:
            continue
    return found
