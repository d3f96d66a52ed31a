"""A fully cached `vehicle`, and how the driver's time and memory grow up to 10 million steps."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SUITE = """
name: scale
task: {type: cartpole}
plant: {type: noise, std: [0, 0.01, 0, 0.02]}
horizon: 100
learn: {nominal: lqr_to_goal, backup: lqr}
filters: {unfiltered: unfiltered, backup: backup}
"""
DRIVER = """
import json, resource, sys, time
from shieldbench import api, cli
assert cli.main(["run", *sys.argv[2:], "--out", sys.argv[1], "--workers", "1"]) == 0
driver, peak = time.process_time(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
results = api.load(sys.argv[2], sys.argv[1])
jobs = sum(results.record(job).cpu_seconds for job in results.manifest.keys)
print(json.dumps({"driver": driver, "peak": peak, "jobs": jobs}))
"""


def run(*arguments):
    started = time.monotonic()
    printed = subprocess.check_output([sys.executable, "-c", DRIVER, *map(str, arguments)], stderr=subprocess.DEVNULL)
    return json.loads(printed.splitlines()[-1]) | {"wall": time.monotonic() - started}


with tempfile.TemporaryDirectory() as folder:
    _, *cached = (run(folder, "vehicle") for _ in range(6))
    wall, cpu = (statistics.median(one[name] for one in cached) for name in ("wall", "driver"))
    print(f"cached vehicle, median of 5: {cpu:.1f} s of CPU, {wall:.1f} s of wall time", flush=True)

    (suite := Path(folder, "scale.yaml")).write_text(SUITE)
    for steps in (100_000, 1_000_000, 10_000_000):
        first, again = (run(Path(folder, str(steps)), suite, f"episodes={steps // 200}") for _ in range(2))
        print(
            f"{steps:>10,} steps: jobs {first['jobs']:.1f} s of CPU; driver {first['driver']:.1f} s and "
            f"{first['peak']:.0f} MB; cached {again['driver']:.1f} s and {again['peak']:.0f} MB",
            flush=True,
        )
