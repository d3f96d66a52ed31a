"""SAC and its variants go on from a checkpoint exactly as if nothing had happened."""

import copy

import numpy as np
import pytest
from toys import Cart, Constant

import shieldbench as sb
from shieldbench.simulation.setup import UnderConditions
from shieldbench.store.codec import decode, encode
from shieldbench_plugins.conditions.kalman import Kalman
from shieldbench_plugins.conditions.sensors import BiasSensor, GaussianSensor, TrueState
from shieldbench_plugins.filters.predictive import Predictive
from shieldbench_plugins.policies.sac.filtered import FilteredSac
from shieldbench_plugins.policies.sac.lagrangian import LagrangianSac
from shieldbench_plugins.policies.sac.plugin import Sac
from shieldbench_plugins.uncertainty.parameters import UncertainParameters

TASK = Cart(crash_at=3)
SMALL = {"steps": 2400, "warmup": 400, "replay": 1000, "hidden": (16,), "batch": 32, "horizon": 14}


def model():
    return UncertainParameters(mass={"std": 0.1}).build(TASK)


def plain(rng, log):
    return Sac(**SMALL).build(TASK, model(), Constant(np.ones(1)), rng, log)


def lagrangian(rng, log):
    return LagrangianSac(**SMALL | {"horizon": 28}, multiplier_rate=1).build(TASK, model(), rng, log)


def filtered(rng, log):
    """This filter remembers its last plan, and draws random numbers."""
    plugin, belief = Predictive(lookahead=10, simulations=1600), model()
    guard = plugin.build(TASK, belief, None, np.random.default_rng(1))
    return FilteredSac(**SMALL | {"horizon": 15}, filter=plugin).build(TASK, model(), belief, guard, rng, log)


def noisy_and_delayed(task):
    sensor = GaussianSensor(std=0.02).build(task, BiasSensor(std=0.01).build(task, TrueState()))
    return UnderConditions(delay=2).build(model(), sensor, Kalman().build(task, model(), sensor))


def lagrangian_under_conditions(rng, log):
    return LagrangianSac(**SMALL).build(TASK, noisy_and_delayed(TASK), rng, log)


class Dither(sb.SimpleFilter):
    """Has a memory and random numbers for each episode."""

    def __init__(self):
        self.rng = np.random.default_rng(5)
        self.offset = 0.0

    def choose(self, x, u):
        self.offset += self.rng.normal(0, 0.1)
        return np.clip(u + self.offset, -1, 1), True


def filtered_under_conditions(rng, log):
    """Crashes come early, so the episodes soon cease to end together."""
    task = Cart(crash_at=0.25)
    learner = FilteredSac(**SMALL | {"horizon": 10, "environments": 10}, filter=Predictive())
    return learner.build(task, noisy_and_delayed(task), model(), Dither(), rng, log)


def run(learn, **restored):
    """The policy, the log, and every checkpoint as the store would keep it, with the curves so far."""
    saved = []
    log = sb.Log(checkpoint=lambda make: saved.append((encode(make()), copy.deepcopy(log.curves))), **restored)
    return encode(learn(np.random.default_rng(0), log)), (log.curves, log.facts), saved


@pytest.mark.parametrize("learn", [plain, lagrangian, filtered, lagrangian_under_conditions, filtered_under_conditions])
def test_a_resumed_run_equals_an_undisturbed_one(learn, cluster, monkeypatch):
    monkeypatch.setattr("shieldbench_plugins.policies.sac._algorithm.STEPS_PER_ITERATION", 600)
    policy, told, saved = run(learn)
    assert len(saved) > 2
    for done in (1, len(saved)):
        content, curves = saved[done - 1]
        again = run(learn, curves=copy.deepcopy(curves), resumed=decode(content))
        assert again == (policy, told, saved[done:])
