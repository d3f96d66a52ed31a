"""Runs a suite's jobs and opens their traces, without the tables, the report and MLflow, which take the time."""

import shutil
import textwrap
from pathlib import Path

from rich.console import Console

from shieldbench.execution.durations import Durations
from shieldbench.execution.keys import Keys
from shieldbench.execution.running import RunOptions, run_missing
from shieldbench.planning import source
from shieldbench.planning.planner import make_plan
from shieldbench.results.manifest import Manifest
from shieldbench.results.results import Results
from shieldbench.store.store import Store

HEADER = "import numpy as np\nimport shieldbench as sb\nfrom toys import Cart, Constant\n"


class Project:
    """A user's folder, in which a cart is pushed towards its wall."""

    def __init__(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(Path(__file__).with_name("toys.py"), folder)
        self.folder = folder
        self.out = folder / "results"
        self.suite = folder / "study.yaml"
        self.suite.write_text(
            "task: 'toys.py:Cart'\nepisodes: 6\nhorizon: 25\nlearn: {nominal: 'toys.py:Push'}\n"
            "filters: {unfiltered: unfiltered}\n"
        )

    def write(self, name, text, header=""):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(header + textwrap.dedent(text))

    def plugin(self, name, text):
        self.write(name, text, HEADER)

    def keys(self, *overrides):
        return Keys(make_plan(source.read(self.suite, overrides)).graph, Store(self.out))

    def run(self, *overrides, workers=None):
        """`results.ran` holds the names of the jobs that were missing."""
        plan = make_plan(source.read(self.suite, overrides))
        keys = Keys(plan.graph, Store(self.out))
        ran = [plan.graph[job].name for job in keys.missing()]
        durations = Durations(plan.graph, {})
        failures = run_missing(keys, RunOptions(workers), durations, Console(quiet=True)) if ran else {}
        reasons = {job: f"{failure}\n{failure.details}" for job, failure in failures.items()}
        results = Results(Manifest(plan=plan, keys=keys.finished(), failures=reasons), self.out)
        results.ran = ran
        return results


def failed_share(results, cell):
    (trace,) = results.traces(cell)
    return trace.violations.any(axis=1).mean()
