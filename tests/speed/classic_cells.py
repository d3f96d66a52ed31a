"""The parts of a cell of `classic`, for its first seed, built in this process."""

import functools

import numpy as np

import shieldbench as sb
from shieldbench.planning.graph import Builder
from shieldbench.store.codec import encode


@functools.cache
def _plan():
    return sb.plan("classic").plan


@functools.cache
def _product(node):
    return encode(Builder(_plan().graph, _product).build(node, sb.Log()))


@functools.cache
def parts(cell):
    """By the names of a probe's arguments."""
    plan = _plan()
    rollout = plan.graph[plan.cells[cell].rollouts[0][0]]
    builder = Builder(plan.graph, _product)
    names = ("task", "plant", "nominal", "filter")
    built = {name: builder.obtain(rollout.needs[name], as_plant=name == "plant") for name in names}
    return built | {"horizon": sb.Horizon(steps=rollout.entry["horizon"])}


def probed(cell, probe):
    return probe.build(**parts(cell), rng=np.random.default_rng(0), log=sb.Log())


def counted_failures(cell, episodes):
    """Among ordinary episodes, in thousands, with NumPy's own generator."""
    task, plant, nominal, filter, horizon = parts(cell).values()
    rng = np.random.default_rng(1)
    failures = 0
    for _ in range(episodes // 1000):
        loop = sb.ClosedLoop(task, plant, task.start(rng, 1000), rng, policy=nominal, filter=filter)
        failures += int(sb.record(loop, horizon.steps).violations.any(axis=1).sum())
    return failures
