"""Run the speed benchmarks: `python tests/speed [NAME ...]`. Each gets its own process and one thread."""

import os
import subprocess
import sys
from pathlib import Path

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"), "1")
ONE_THREAD["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1"

benchmarks = {path.stem.removeprefix("bench_"): path for path in sorted(Path(__file__).parent.glob("bench_*.py"))}
names = sys.argv[1:] or list(benchmarks)
if unknown := set(names) - set(benchmarks):
    sys.exit(f"unknown: {', '.join(unknown)}; choose from {', '.join(benchmarks)}")
failed = False
for name in names:
    print(f"== {name}", flush=True)
    failed |= subprocess.run([sys.executable, benchmarks[name]], env=os.environ | ONE_THREAD).returncode != 0
sys.exit(failed)
