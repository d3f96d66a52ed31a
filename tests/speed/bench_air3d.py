"""CPU time to solve Air3D to a fixed accuracy, beside hj-reachability.

The accuracy: every sign right where |V| > 0.25, and an error under 0.2 where |V| < 1. Each solver climbs several
ladders of grids, and its cheapest accurate one counts. The reference is a CSV of x, y, psi and value given as the
argument, or else 200 random states on a fine run of hj-reachability, which takes another minute.
"""

import sys
import time
from functools import partial

import hj_reachability as hj
import jax
import jax.numpy as jnp
import numpy as np

from shieldbench import Log
from shieldbench_plugins.safety.reachability.plugin import Reachability
from shieldbench_plugins.tasks.classic.air3d import Air3d
from shieldbench_plugins.uncertainty.parameters import Exact

TASK, DYNAMICS, HORIZON = Air3d(), hj.systems.Air3d(), 2.8
SCALES = (0.8, 1.0, 1.2, 1.4, 1.7, 2.0)
"""Grid points per unit of length."""


def ours(hold, shape):
    learner = Reachability(points=shape, hold=hold, horizon=HORIZON)
    return learner.build(TASK, Exact().build(TASK), Log())


def peer(accuracy, shape):
    domain = hj.sets.Box(TASK.states.low, TASK.states.high)
    grid = hj.Grid.from_lattice_parameters_and_boundary_conditions(domain, shape, periodic_dims=2)
    settings = hj.SolverSettings.with_accuracy(accuracy, hamiltonian_postprocessor=hj.solver.backwards_reachable_tube)
    margin = jnp.linalg.norm(grid.states[..., :2], axis=-1) - TASK.capture_radius
    values = hj.step(settings, DYNAMICS, grid, 0.0, margin, -HORIZON, progress_bar=False).block_until_ready()
    return lambda x: np.asarray(jax.vmap(partial(grid.interpolate, values))(x))


def timed(solve):
    start = time.process_time()
    return solve(), time.process_time() - start


def cheapest(solver, ladders):
    """The seconds of a repeated solve, which leave out compilation and imports."""
    best = np.inf
    for setting, headings in ladders:
        for scale in SCALES:
            shape = (round(26 * scale), round(20 * scale), round(headings * scale))
            value, first = timed(partial(solver, setting, shape))
            seconds = timed(partial(solver, setting, shape))[1]
            found = value(states)
            error = np.abs(found - truth)[np.abs(truth) < 1].max()
            accurate = error < 0.2 and ((found < 0) == (truth < 0))[np.abs(truth) > 0.25].all()
            print(f"  {setting} {shape}: error {error:.3f}, {seconds:.2f} s, first call {first:.2f} s", flush=True)
            best = min(best, seconds) if accurate else best
            if seconds >= best:
                break
    return best


if sys.argv[1:]:
    table = np.loadtxt(sys.argv[1], delimiter=",", skiprows=1)
    states, truth = table[:, :3], table[:, 3]
else:
    states = TASK.states.sample(np.random.default_rng(0), 200)
    truth = peer("very_high", (76, 60, 75))(states)
print("shieldbench")
own = cheapest(ours, [(8, 25), (8, 125), (4, 125)])
print("hj-reachability")
other = cheapest(peer, [("very_high", 25), ("very_high", 15), ("high", 25), ("medium", 25), ("low", 25)])
print(f"shieldbench {own:.2f} s, hj-reachability {other:.2f} s: {own / other:.2f} of its time")
