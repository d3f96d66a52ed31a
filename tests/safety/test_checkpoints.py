"""A learner that goes on from a checkpoint ends exactly as an undisturbed one."""

from copy import deepcopy

import numpy as np
import pytest

from shieldbench import Log
from shieldbench.store.codec import decode, encode
from shieldbench_plugins.policies.regulators import Lqr, LqrToGoal
from shieldbench_plugins.safety.critics.binary import BinaryCritic
from shieldbench_plugins.safety.critics.discounted import DiscountedCritic
from shieldbench_plugins.safety.critics.recovery import RiskCritic
from shieldbench_plugins.safety.reachability.plugin import Reachability, ReachTarget
from shieldbench_plugins.safety.values.cost_to_go import CostToGoLearner
from shieldbench_plugins.safety.values.peak import Peak
from shieldbench_plugins.tabular.descent_ascent import DescentAscent
from shieldbench_plugins.tasks.classic.gridworld import Gridworld
from shieldbench_plugins.tasks.classic.pendulum import Pendulum
from shieldbench_plugins.uncertainty.additive import Noise
from shieldbench_plugins.uncertainty.parameters import Exact
from shieldbench_plugins.uncertainty.slips import Slips

CRITIC = {"rounds": 4, "episodes": 10, "horizon": 10, "hidden": (8,), "memory": 200}
VALUE = {"states": 1000, "hidden": (8,), "horizon": 5}
CASES = [
    (DiscountedCritic(**CRITIC, updates=5), Pendulum()),
    (RiskCritic(**CRITIC, updates=5), Pendulum(torques=5)),
    (BinaryCritic(**CRITIC, passes=1, safe_horizon=5), Pendulum(torques=5)),
    (Peak(**VALUE), Pendulum()),
    (CostToGoLearner(**VALUE, discount=0.8), Pendulum()),
    (Reachability(points=21, horizon=0.5), Pendulum()),
    (ReachTarget(points=21, horizon=0.5, problem="reach_stay", radius=1), Pendulum()),
    (DescentAscent(steps=60, samples=50), Gridworld()),
]


def learn(learner, task, log):
    given = {"task": task, "rng": np.random.default_rng(0), "log": log, "reference": None}
    if isinstance(task, Gridworld):
        given["belief"] = Slips().build(task)
    else:
        given["belief"] = belief = Noise(std=0.001).build(task, Exact().build(task))
        given |= dict.fromkeys(("backup", "policy"), Lqr().build(task, belief)) | {"nominal": LqrToGoal().build(task)}
    return encode(learner.build(**{name: given[name] for name in learner.signature()[0]}))


@pytest.mark.parametrize(("learner", "task"), CASES, ids=[learner.plugin_name for learner, _ in CASES])
def test_a_resumed_learner_repeats_no_work_and_ends_the_same(learner, task):
    saved = []
    whole = Log(checkpoint=lambda make: saved.append((encode(make()), deepcopy(whole.curves), dict(whole.facts))))
    product = learn(learner, task, whole)
    for index in {(len(saved) - 1) // 2, len(saved) - 1}:
        (state, curves, facts), later = saved[index], []
        resumed = Log(checkpoint=later.append, resumed=decode(state), curves=curves, facts=facts)
        assert learn(learner, task, resumed) == product
        assert (resumed.curves, resumed.facts) == (whole.curves, whole.facts)
        assert len(later) < len(saved)
