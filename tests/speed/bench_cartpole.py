"""Cartpole through the harness: filtered steps per CPU second under the CBF-QP, and certification's decisions."""

import tempfile
import time
from pathlib import Path

import numpy as np

import shieldbench

SUITE = """
name: speed
task: {type: cartpole}
plant: {type: noise, std: [0, 0.01, 0, 0.02]}
episodes: 4000
horizon: 250
learn: {nominal: lqr_to_goal, backup: lqr, barrier: lqr_polytope}
filters:
  cbf: {type: cbf_qp}
  certification: {type: certification, lookahead: 20, episodes: 10, horizon: 100}
"""

with tempfile.TemporaryDirectory() as folder:
    (suite := Path(folder, "speed.yaml")).write_text(SUITE)
    results = shieldbench.run(suite, out=folder, workers=1)
    seconds = sum(results.record(job).cpu_seconds for job in results.cell("cbf").rollouts[0])
    row = results.summary.set_index("label").loc["cbf"]
    print(f"cbf_qp: {row['steps'] / seconds:,.0f} steps per CPU s; it changed {row['intervention_rate']:.0%} of them")

    certification, (trace,), times = results.filter("certification"), results.traces("certification"), []
    for states, proposed in zip(trace.states[:, :-1, None], trace.proposed[:, :, None], strict=True):
        certification.reset()
        for x, u in zip(states, proposed, strict=True):
            start = time.process_time()
            certification.decide(x, u)
            times.append(1e3 * (time.process_time() - start))
    mean, p99, changed = np.mean(times), np.percentile(times, 99), np.mean(times, where=trace.status.ravel() > 0)
    print(f"certification: mean {mean:.2f} ms, p99 {p99:.2f} ms; {changed:.2f} ms where it changed the action")
