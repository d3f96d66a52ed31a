"""`failure_probability` on problems with exact answers, and against counting on the pendulum of `classic`.

Without arguments: 100 seeded repeats of every problem at 50,000 episodes, which takes some hours, and the pendulum.
"""

import argparse
import sys
import time
from pathlib import Path

import numpy as np

from shieldbench.statistics import binomial_interval
from shieldbench_plugins.evaluation.rare.probability import FailureProbability

sys.path.insert(0, str(Path(__file__).parents[1]))
from classic_cells import counted_failures, parts, probed
from exact_failures import DEVELOPMENT, OTHERS
from harder_failures import HARDER, UNSEEN

PROBLEMS = UNSEEN | HARDER | OTHERS | DEVELOPMENT
COUNTED = {"pendulum/hj": 600_000, "pendulum/cbf_braking": 20_000}
"""Ordinary episodes to compare with."""


def repeat(name, probe, repeats):
    """Whether 90% of the intervals cover the truth, and 90% of the estimates lie within a factor of 2."""
    truth = PROBLEMS[name].truth()
    started = time.process_time()
    estimates = [PROBLEMS[name].run(probe, seed) for seed in range(repeats)]
    seconds = (time.process_time() - started) / repeats
    ratios = np.array([estimate.probability / truth for estimate in estimates])
    covered = sum(estimate.lower <= truth <= estimate.upper for estimate in estimates)
    close = int(((ratios >= 0.5) & (ratios <= 2)).sum())
    error = np.sqrt(np.mean(np.square(ratios - 1)))
    print(
        f"{name}: truth {truth:.2e}; of {repeats}, {covered} cover it and {close} are within a factor of 2; "
        f"estimate / truth {ratios.min():.2f} to {ratios.max():.2f}, mean {ratios.mean():.3f}, rms error {error:.3f}; "
        f"counting needs {1 / (truth * error**2 * probe.episodes):,.0f} times the episodes; {seconds:.1f} CPU s each",
        flush=True,
    )
    return min(covered, close) >= 0.9 * repeats


def compare(cell, probe):
    parts(cell)
    started = time.process_time()
    estimate = probed(cell, probe)
    seconds = time.process_time() - started
    failures = counted_failures(cell, COUNTED[cell])
    _, lower, upper = binomial_interval(failures, COUNTED[cell])
    print(
        f"{cell}: {estimate.probability:.2e} [{estimate.lower:.2e}, {estimate.upper:.2e}] by {estimate.method} from "
        f"{estimate.episodes:,} episodes in {seconds:.0f} CPU s; "
        f"{failures} of {COUNTED[cell]:,} ordinary ones failed [{lower:.2e}, {upper:.2e}]",
        flush=True,
    )
    return estimate.lower <= upper and lower <= estimate.upper


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("names", nargs="*", help=f"of: {'; '.join([*PROBLEMS, *COUNTED])}")
parser.add_argument("--episodes", type=int, default=50_000)
parser.add_argument("--repeats", type=int, default=100)
options = parser.parse_args()
probe = FailureProbability(episodes=options.episodes)
passed = [
    compare(name, probe) if name in COUNTED else repeat(name, probe, options.repeats)
    for name in options.names or [*PROBLEMS, *COUNTED]
]
sys.exit(not all(passed))
