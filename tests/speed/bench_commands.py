"""How long the commands that run no job take, from a cold start: the least of several tries."""

import os
import resource
import subprocess
import sys
import tempfile
import time

TRIES = 3
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode


def swept(cells: int) -> str:
    return f"filters={{risk: {{type: risk_sensitive, grid: {{margin: {list(range(cells))}}}}}}}"


COMMANDS = {
    "--help": ["--help"],
    "list": ["list"],
    "plan vehicle": ["plan", "vehicle"],
    "plan, 50 cells of 10 seeds": ["plan", "vehicle", "seeds=10", swept(50)],
    "plan, 500 cells of 10 seeds": ["plan", "vehicle", "seeds=10", swept(500)],
    "plan, 5 cells of 1,000 seeds": ["plan", "vehicle", "seeds=1000", swept(5)],
    "plan, 1,000 tasks": ["plan", "vehicle", f"task.grid.max_speed={[0.01 + n / 1e6 for n in range(1000)]}"],
    "check shielding": ["check", "shielding"],
}


def cpu_seconds() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def measure(arguments: list[str], folder: str) -> tuple[float, float, str]:
    cpu, wall = cpu_seconds(), time.perf_counter()
    shown = subprocess.check_output([sys.executable, "-m", "shieldbench", *arguments], cwd=folder, text=True)
    return cpu_seconds() - cpu, time.perf_counter() - wall, shown.splitlines()[-1]


with tempfile.TemporaryDirectory() as empty:
    for name, arguments in COMMANDS.items():
        cpu, wall, last = map(min, zip(*(measure(arguments, empty) for _ in range(TRIES)), strict=True))
        print(f"{name:32} {cpu:5.2f} s CPU {wall:5.2f} s wall  {last if arguments[0] == 'plan' else ''}", flush=True)
