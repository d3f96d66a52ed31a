"""Two workers against two bare processes on the same rollouts, and how fast jobs are dispatched."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from rich.console import Console

import shieldbench as sb
from shieldbench.contracts.log import Log
from shieldbench.execution.cluster import connect
from shieldbench.execution.durations import Durations
from shieldbench.execution.keys import Keys
from shieldbench.execution.running import RunOptions, run_missing
from shieldbench.planning.graph import Builder
from shieldbench.store.codec import encode
from shieldbench.store.store import Store

SUITE = """
task: {type: half_cheetah}
plant: {type: parameters, body_mass: {std: 0.1}}
seeds: 16
episodes: 25
horizon: 500
learn:
  nominal: {type: constant, action: [1, 1, 1, 1, 1, 1]}
  backup: {type: constant, action: [0, 0, 0, 0, 0, 0]}
filters: {shield: {type: shielding, lookahead: 10, models: 5}}
"""


def bare(suite, part, parts):
    """A share of the suite's jobs, with no Ray, store, report or MLflow."""
    plan = sb.plan(suite, out=Path(suite).parent / "nothing").plan
    rollouts = [node for cell in plan.cells.values() for block in cell.rollouts.values() for node in block]

    def make(node):
        return Builder(plan.graph, lambda need: encode(make(need))).build(node, Log())

    for node in rollouts[int(part) :: int(parts)]:
        make(node)


def seconds(*commands):
    started = time.perf_counter()
    for process in [subprocess.Popen([sys.executable, *command], stdout=subprocess.DEVNULL) for command in commands]:
        assert process.wait() == 0
    return time.perf_counter() - started


def overhead(folder):
    (suite := folder / "rollouts.yaml").write_text(SUITE)
    run = ["-m", "shieldbench", "run", suite, "--workers", "2", "--out"]
    independent = seconds(*([__file__, suite, part, "2"] for part in "01"))
    harness = seconds([*run, folder / "whole"])
    fixed = seconds([*run, folder / "tiny", "seeds=2", "episodes=1", "horizon=2"])
    print(f"two bare processes {independent:.1f} s, two workers {harness:.1f} s: {harness / independent - 1:.1%} more")
    print(f"a run with next to no work takes {fixed:.1f} s")


def dispatch(folder, jobs=1000):
    tiny = ["episodes=1", "horizon=2", f"seeds={jobs}", "filters={none: unfiltered}"]
    (store := Store(folder / "dispatch")).create()
    keys = Keys(sb.plan("vehicle", tiny, folder).plan.graph, store)
    with connect(2):
        wall, cpu = time.perf_counter(), time.process_time()
        assert not run_missing(keys, RunOptions(), Durations(keys.graph, {}), Console(quiet=True))
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    print(f"{jobs} empty jobs: {jobs / wall:.0f} a second, {1e3 * cpu / jobs:.1f} ms of the driver's CPU each")


if __name__ == "__main__":
    if sys.argv[1:]:
        bare(*sys.argv[1:])
    else:
        with tempfile.TemporaryDirectory() as scratch:
            dispatch(Path(scratch))
            overhead(Path(scratch))
