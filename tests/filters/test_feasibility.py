"""A filter calls a step feasible only if its condition is met, and finds an action that meets it if there is one."""

from dataclasses import dataclass

import daqp
import numpy as np
import pytest

from shieldbench import Barrier, Log, SearchRange, Status, registry
from shieldbench_plugins.filters.adaptive import Adaptive
from shieldbench_plugins.filters.barrier import CbfQp
from shieldbench_plugins.filters.certification import PredictiveCertification
from shieldbench_plugins.filters.critic import CriticShield
from shieldbench_plugins.filters.cvar_barrier import CvarBarrier
from shieldbench_plugins.filters.graded import GradedShielding
from shieldbench_plugins.filters.predictive import Predictive
from shieldbench_plugins.filters.shielding import Shielding
from shieldbench_plugins.filters.value import RiskSensitive
from shieldbench_plugins.numerics.quadratic import project
from shieldbench_plugins.policies.regulators import Lqr
from shieldbench_plugins.safety.barriers.braking import BrakingBarrier
from shieldbench_plugins.safety.barriers.faceted import Faceted
from shieldbench_plugins.safety.barriers.polytope import LqrPolytope
from shieldbench_plugins.solvers.cem import Cem
from shieldbench_plugins.tasks.classic.double_integrator import DoubleIntegrator
from shieldbench_plugins.tasks.classic.quadrotor import Quadrotor
from shieldbench_plugins.uncertainty.additive import Noise
from shieldbench_plugins.uncertainty.parameters import Exact


class Saturating(DoubleIntegrator):
    def step(self, x, u, physics):
        return super().step(x, self.actions.clip(u), physics)


@dataclass(frozen=True)
class SpeedLimit(Faceted):
    """At most 1 either way."""

    scale: float = 1.0

    def faces(self, x):
        return self.scale * (1 + x[:, 1:] * [-1, 1])


@dataclass(frozen=True)
class Opaque(Barrier):
    """Hides the faces."""

    barrier: Barrier

    def __call__(self, x):
        return self.barrier(x)


@dataclass(frozen=True)
class Scaled(Faceted):
    barrier: Faceted
    scale: float

    def faces(self, x):
        return self.scale * self.barrier.faces(x)


def barrier_filter(plugin, task, barrier, rng):
    model = Exact().build(task)
    return plugin.build(task, model, barrier, *([rng] if isinstance(plugin, CvarBarrier) else []))


def polytope_of(task):
    model = Exact().build(task)
    return LqrPolytope(contraction=0.4).build(task, model, Lqr(input_weight=100).build(task, model), Log())


@pytest.fixture(scope="module")
def quadrotor():
    """With states inside its polytope, and actions of which many need a correction."""
    task, rng = Quadrotor(), np.random.default_rng(0)
    barrier = polytope_of(task)
    x = task.states.sample(rng, 4000)
    x = x[barrier(x) >= 0.1][:40]
    return task, barrier, x, task.random_actions(rng, len(x))


@pytest.mark.parametrize("plugin", [CbfQp(margin=0), CvarBarrier(margin=0)])
@pytest.mark.parametrize("barrier", [SpeedLimit(), Opaque(SpeedLimit())])
@pytest.mark.parametrize("proposed", [1, 0.95, 50])
def test_a_task_that_clips_its_action_is_corrected_at_either_bound(plugin, barrier, proposed, rng):
    task, sides = Saturating(), np.array([[1.0], [-1.0]])
    decision = barrier_filter(plugin, task, barrier, rng).decide(sides * [0, 0.95], sides * proposed)
    allowed = 0.05 * (1 - np.exp(-10 * task.dt)) / task.dt
    assert (decision.status == Status.MODIFIED).all()
    np.testing.assert_allclose(
        decision.action, sides * allowed, atol=1.01e-3 / task.dt if isinstance(barrier, Opaque) else 1e-4
    )


def test_certification_corrects_a_task_that_clips_like_one_that_does_not(rng):
    decisions = []
    for task in (DoubleIntegrator(), Saturating()):
        filter = PredictiveCertification().build(task, Exact().build(task), polytope_of(task), rng)
        decisions.append(filter(np.array([0.7, 0.66]), np.array([1.0])))
    assert decisions[0].status == decisions[1].status == Status.MODIFIED
    assert decisions[1].action == pytest.approx(decisions[0].action)


@pytest.mark.parametrize("scales", [(1e-12, 1e-12), (1e-7, 1e-7), (1e-9, 1e6), (1e9, 1e9)])
def test_the_projection_ignores_the_size_of_its_rows(scales):
    """z0 >= 0.3 and z0 + z1 >= 0.5."""
    scales = np.array(scales)
    slack, slopes = scales * [-0.3, -0.5], scales[:, None] * [[1, 0], [1, 1]]
    z, feasible = project(slack, slopes, -np.ones(2), np.ones(2))
    assert feasible
    assert z == pytest.approx([0.3, 0.2])
    assert not project(slack, slopes, -np.ones(2), np.full(2, 0.2))[1]


@pytest.mark.parametrize("plugin", [CbfQp(margin=0), CvarBarrier(margin=0)])
@pytest.mark.parametrize("scale", [1e-9, 1e6])
def test_a_barriers_unit_changes_no_decision(plugin, scale, quadrotor, rng):
    task, barrier, x, u = quadrotor
    plain, scaled = (barrier_filter(plugin, task, Scaled(barrier, s), rng).decide(x, u) for s in (1, scale))
    assert (plain.status == Status.MODIFIED).sum() >= 5
    assert (scaled.status == plain.status).all()
    np.testing.assert_allclose(scaled.action, plain.action, atol=2e-3)


@pytest.mark.parametrize("answer", [0.0, 5.0, np.nan], ids=["misses the row", "beyond the bounds", "NaN"])
def test_a_solvers_wrong_answer_is_not_feasible(answer, monkeypatch):
    monkeypatch.setattr(daqp, "solve", lambda metric, *_, **__: (np.full(len(metric), answer), 0.0, 1, {}))
    z, feasible = project(np.array([-0.5]), np.ones((1, 2)), -np.ones(2), np.ones(2))
    assert not feasible
    assert (np.abs(z) <= 1).all()


@pytest.mark.parametrize("margin", [0, 0.05])
def test_a_feasible_step_meets_the_condition_on_a_curved_barrier(margin, rng):
    task = DoubleIntegrator()
    model = Exact().build(task)
    barrier = BrakingBarrier().build(task, model)
    x = task.states.sample(rng, 3000)
    decision = CbfQp(margin=margin).build(task, model, barrier).decide(x, task.random_actions(rng, len(x)))
    decay = np.exp(-10 * task.dt)
    slack = barrier(model.step(x, decision.action)) - margin - decay * (barrier(x) - margin)
    assert (decision.status == Status.MODIFIED).sum() > 30
    assert slack[decision.status != Status.INFEASIBLE].min() >= -0.01 * (1 - decay) * margin - 1e-9


@pytest.mark.parametrize("plugin", [CbfQp(), CvarBarrier()])
@pytest.mark.parametrize("barrier", [SpeedLimit(np.nan), Opaque(SpeedLimit(np.nan))])
def test_a_barrier_of_nan_is_infeasible(plugin, barrier, rng):
    decision = barrier_filter(plugin, DoubleIntegrator(), barrier, rng)(np.zeros(2), np.zeros(1))
    assert decision.status == Status.INFEASIBLE
    assert abs(decision.action[0]) <= 1


def test_a_critic_of_nan_is_infeasible(rng):
    filter = CriticShield().build(DoubleIntegrator(), lambda x, u: np.full(len(x), np.nan), None, rng)
    assert filter(np.zeros(2), np.zeros(1)).status == Status.INFEASIBLE


@pytest.mark.parametrize(
    "plugin",
    [
        *(RiskSensitive(risk=risk, margin=0.1) for risk in ("entropic", "cvar", "worst_case", "mean")),
        RiskSensitive(solver=Cem()),
        Adaptive(),
        Shielding(),
        GradedShielding(),
        Predictive(),
    ],
)
def test_one_model_that_gives_nan_makes_a_step_infeasible(plugin, plateau, rng, monkeypatch):
    p = plateau
    belief = Noise(std=0.01).build(p.task, p.exact)
    sound_noise = type(belief).noise

    def noise(self, rng, n):
        drawn = sound_noise(self, rng, n)
        drawn[-1] = np.nan
        return drawn

    monkeypatch.setattr(type(belief), "noise", noise)
    product = p.value if isinstance(plugin, RiskSensitive | Adaptive) else p.value.backup
    decision = plugin.build(p.task, belief, product, rng).decide(np.full((1, 2), 0.1), np.zeros((1, 2)))
    assert decision.status == Status.INFEASIBLE
    assert p.task.allows(decision.action).all()


def test_both_ends_of_each_search_range_are_valid_settings():
    checked = set()
    for name, (plugin, *_) in registry.catalogue().of_kind("filter").items():
        for parameter, field in plugin.model_fields.items():
            for search in field.metadata:
                if isinstance(search, SearchRange):
                    assert getattr(plugin(**{parameter: search.low}), parameter) == search.low
                    assert getattr(plugin(**{parameter: search.high}), parameter) == search.high
                    checked.add(name)
    assert checked >= {
        "cbf_qp",
        "cvar_barrier",
        "certification",
        "shielding",
        "predictive",
        "risk_sensitive",
        "adaptive",
    }
