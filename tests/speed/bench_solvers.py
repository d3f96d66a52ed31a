"""Screen against cross-entropy on Half-Cheetah: the same value, 100 models, states and batch size one.

It uses the products of the `quickstart` suite, and runs that suite if needed. To use others, set
SHIELDBENCH_RESULTS to `DIR:SUITE:CELL`, naming a cell whose filter is `risk_sensitive`.
"""

import os
import time

import numpy as np

import shieldbench as sb
from shieldbench_plugins.solvers.cem import Cem
from shieldbench_plugins.solvers.screen import Screen

STEPS = 300

if given := os.environ.get("SHIELDBENCH_RESULTS"):
    out, suite, cell = given.split(":")
    results = sb.report(suite, out)
else:
    results, cell = sb.run("quickstart"), "risk[margin=0.05]"
problem, (trace,) = results.filter(cell).problem, results.traces(cell)
task, belief = problem.task, problem.belief
filters = {
    name: solver.filter(problem, np.random.default_rng(0)) for name, solver in (("screen", Screen()), ("cem", Cem()))
}
rows = {name: [] for name in filters}
for episode, step in np.argwhere(trace.live)[:STEPS]:
    x, u = trace.states[episode, step, None], trace.proposed[episode, step, None]
    for name, shield in filters.items():
        calls, cpu, wall = belief.calls, time.thread_time(), time.perf_counter()
        decision = shield(x, u)
        cpu, wall, calls = time.thread_time() - cpu, time.perf_counter() - wall, belief.calls - calls
        solved = decision.status[0] != sb.Status.INFEASIBLE
        assert not solved or problem.excess(x, decision.action[:, None])[0, 0] <= 0, "accepted but not verified"
        rows[name].append((1e3 * cpu, 1e3 * wall, calls, solved, task.distance(decision.action, u)[0]))

screen, cem = (np.array(rows[name]).T for name in filters)
both = (screen[3] * cem[3]).astype(bool)
for name, (cpu, wall, calls, solved, correction) in zip(filters, (screen, cem), strict=True):
    print(
        f"{name}: {cpu.mean():.2f} CPU ms per decision (wall p99 {np.percentile(wall, 99):.1f}), "
        f"{calls.mean():.0f} simulations, "
        f"{int((1 - solved).sum())} of {len(solved)} infeasible, "
        f"correction {correction[both].mean():.3f} where both solve"
    )
print(f"screen takes {cem[0].mean() / screen[0].mean():.1f}x less time")
