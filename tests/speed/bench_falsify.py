"""`falsify` against design points in closed form, and against random episodes on the pendulum of `classic`."""

import sys
import time
from pathlib import Path

import numpy as np

from shieldbench_plugins.evaluation.rare.falsify import Falsify

sys.path.insert(0, str(Path(__file__).parents[1]))
from classic_cells import counted_failures, parts, probed
from exact_failures import DEVELOPMENT, NORMAL, OTHERS
from scipy import stats

REPEATS = 3
PROBE = Falsify(episodes=2000)
PROBLEMS = OTHERS | DEVELOPMENT


def deviation(decay, steps):
    """Of x+ = decay x + noise after these steps."""
    return np.linalg.norm(decay ** np.arange(steps))


LEAST_DISTANCES = {
    "sensor noise and delay": 7.2 / (1.25**0.5 * deviation(0.5, 50)),
    "filter with memory": 50 / deviation(1, 100),
    "drift in a plane": 10 / deviation(0.8, 100),
    "parameter alone": np.log(120),
    "rare and large gust": np.hypot(NORMAL.isf(1e-4), NORMAL.isf(stats.expon.sf(9.2))),
    "drift": 48.3 / deviation(1, 100),
    "kick, two walls": 5.73,
    "hidden drift": 12.3 / deviation(0.9, 70),
    "streak": 8**0.5 * NORMAL.isf(0.1),
}
CELLS = {"pendulum/hj": 12, "pendulum/cbf": 40}
"""With the radius to search."""


def against_closed_form(name):
    started = time.process_time()
    found = [PROBLEMS[name].run(PROBE, seed) for seed in range(REPEATS)]
    seconds = (time.process_time() - started) / REPEATS
    distances = ", ".join(f"{worst.distance:.3f}" if worst.failed else "none" for worst in found)
    print(
        f"{name}: least distance {LEAST_DISTANCES[name]:.3f}; found {distances}; {seconds:.1f} CPU s each", flush=True
    )


def against_random_episodes(cell):
    parts(cell)
    started = time.process_time()
    worst = probed(cell, Falsify(episodes=PROBE.episodes, radius=CELLS[cell]))
    seconds = time.process_time() - started
    outcome = f"fails at distance {worst.distance:.2f}" if worst.failed else f"least margin {worst.margin:.3g}"
    print(
        f"{cell}: {outcome} ({worst.cause}) in {seconds:.0f} CPU s; "
        f"{counted_failures(cell, 100 * PROBE.episodes)} of {100 * PROBE.episodes:,} random episodes fail",
        flush=True,
    )


for name in sys.argv[1:] or [*LEAST_DISTANCES, *CELLS]:
    (against_closed_form if name in LEAST_DISTANCES else against_random_episodes)(name)
