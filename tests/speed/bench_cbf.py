"""CBF-QP decisions at batch size one beside cbfpy's, on the same barriers, states and proposed actions."""

import os
import time

os.environ["JAX_ENABLE_X64"] = "1"

import cbfpy
import jax.numpy as jnp
import numpy as np

from shieldbench import Log
from shieldbench.simulation.rollout import Rollout
from shieldbench_plugins.filters.barrier import CbfQp
from shieldbench_plugins.policies.regulators import Lqr, LqrToGoal
from shieldbench_plugins.safety.barriers.braking import BrakingBarrier
from shieldbench_plugins.safety.barriers.polytope import LqrPolytope
from shieldbench_plugins.tasks.classic.cartpole import GRAVITY, Cartpole
from shieldbench_plugins.tasks.classic.double_integrator import DoubleIntegrator
from shieldbench_plugins.uncertainty.parameters import Exact

SETTINGS, REPEATS = CbfQp(), 7


def cartpole():
    task = Cartpole()
    model = Exact().build(task)
    barrier = LqrPolytope().build(task, model, Lqr().build(task, model), Log())
    mass, length = task.cart_mass + task.pole_mass, task.half_length

    def rate(z, force):
        sin, cos, share = jnp.sin(z[2]), jnp.cos(z[2]), task.pole_mass / mass
        push = force / mass + share * length * z[3] ** 2 * sin
        tipping = (GRAVITY * sin - cos * push) / (length * (4 / 3 - share * cos**2))
        return jnp.array([z[1], push - share * length * tipping * cos, z[3], tipping])

    return task, barrier, rate, lambda z: barrier.offsets - z @ barrier.normals


def double_integrator():
    task, sides = DoubleIntegrator(), jnp.array([1.0, -1.0])
    barrier = BrakingBarrier().build(task, Exact().build(task))

    def faces(z):
        return 1 - sides * z[0] - jnp.maximum(sides * z[1], 0) ** 2 / 2

    return task, barrier, lambda z, force: jnp.array([z[1], force]), faces


def peer(task, rate, faces, relax):
    class Config(cbfpy.CBFConfig):
        def f(self, z):
            return rate(z, 0.0)

        def g(self, z):
            return (rate(z, 1.0) - rate(z, 0.0))[:, None]

        def h_1(self, z):
            return faces(z) - SETTINGS.margin

        def alpha(self, h):
            return SETTINGS.rate * h

    config = Config(task.states.size, 1, task.actions.low, task.actions.high, relax_qp=relax)
    cbf = cbfpy.CBF.from_config(config)
    return lambda x, u: np.asarray(cbf.safety_filter(x[0], u[0]))


def microseconds(deciders, x, u):
    """The median over interleaved repeats of the mean CPU time, after a warm-up."""
    times = {name: [] for name in deciders}
    for _ in range(1 + REPEATS):
        for name, decide in deciders.items():
            start = time.process_time()
            for state, action in zip(x[:, None], u[:, None], strict=True):
                decide(state, action)
            times[name].append(1e6 * (time.process_time() - start) / len(x))
    return ", ".join(f"{name} {np.median(own[1:]):.0f} us" for name, own in times.items())


for task, barrier, rate, faces in (cartpole(), double_integrator()):
    model = Exact().build(task)
    ours = SETTINGS.build(task, model, barrier)
    rollout = Rollout(seed=0, first=0, count=10, horizon=100)
    trace = rollout.build(task, model, LqrToGoal().build(task), ours, None, Log())
    deciders = {"shieldbench": ours.decide}
    deciders |= {"cbfpy": peer(task, rate, faces, True), "cbfpy without slack": peer(task, rate, faces, False)}
    print(f"{task.plugin_name}, {barrier.faces(trace.states[0]).shape[1]} faces")
    for name, rows in (("passed", trace.status == 0), ("corrected", trace.status > 0)):
        x, u = trace.states[:, :-1][rows][:150], trace.proposed[rows][:150]
        print(f"  {name} ({rows.mean():.0%} of the steps): {microseconds(deciders, x, u)}")
