import math

import numpy as np
import pytest
from scipy import stats

from shieldbench import Status, Unsupported
from shieldbench_plugins.filters.adaptive import Adaptive
from shieldbench_plugins.filters.adaptive_robust import AdaptiveRobust
from shieldbench_plugins.filters.value import RiskSensitive
from shieldbench_plugins.uncertainty.hostile import HeavyTails


def true_risks(p, filter, rng, n=20):
    """Of the feasible decisions after a warm-up. The distance from the centre has a Rice distribution."""
    x = rng.uniform(0.5, 0.7, (n, 2))
    for _ in range(2):
        decision = filter.decide(x, p.nominal(x))
    centres = np.linalg.norm(p.exact.step(x, decision.action), axis=1)
    return stats.rice(centres / 0.03, scale=0.03).sf(1)[decision.status != Status.INFEASIBLE]


@pytest.mark.parametrize("integration", ["quadrature", "bound"])
@pytest.mark.parametrize("delta", [1e-1, 1e-4])
def test_every_decision_keeps_to_delta(plateau, rng, integration, delta):
    p = plateau
    risks = true_risks(p, Adaptive(delta=delta, integration=integration).build(p.task, p.noisy(), p.value, rng), rng)
    assert len(risks) == 20
    assert risks.max() <= delta
    if integration == "quadrature":  # and it gives away little more than Chernoff's bound does
        assert risks.max() > stats.norm.sf(math.sqrt(-2 * math.log(delta))) / 2


def test_fresh_samples_catch_what_the_search_lets_through(plateau, rng):
    p, risks = plateau, []
    for _ in range(100):
        filter = Adaptive(delta=0.05).build(p.task, p.noisy(), p.value, rng)
        filter.search = RiskSensitive(risk="mean", margin=0.04).build(p.task, p.noisy(), p.value, rng)
        risks.append(true_risks(p, filter, rng, 1))
    assert true_risks(p, filter.search, rng).max() > 0.05
    assert len(np.concatenate(risks)) > 90
    assert (np.concatenate(risks) > 0.05).sum() <= 5


def test_a_hopeless_state_is_infeasible(plateau, rng):
    p, x = plateau, np.array([[3.0, 0.0]])
    for plugin in (Adaptive(), Adaptive(integration="quadrature")):
        decision = plugin.build(p.task, p.noisy(), p.value, rng).decide(x, p.nominal(x))
        assert decision.status == Status.INFEASIBLE
        assert decision.action[0, 0] == pytest.approx(-0.5)


def test_no_row_depends_on_its_batch(plateau, rng):
    p, x = plateau, rng.uniform(-0.7, 0.7, (8, 2))
    filter = Adaptive().build(p.task, p.noisy(), p.value, rng)
    together = filter.decide(x, p.nominal(x)).action
    for state, action in zip(x, together, strict=True):
        filter.reset()
        assert filter(state, p.nominal(state[None])[0]).action == pytest.approx(action)


def test_the_sampled_robust_filter_leaves_room_for_the_disturbance(plateau, rng):
    p, x = plateau, rng.uniform(0.5, 0.7, (20, 2))
    decision = AdaptiveRobust().build(p.task, p.bounded(), p.value, rng).decide(x, p.nominal(x))
    assert (decision.status == Status.MODIFIED).all()
    assert p.value(p.exact.step(x, decision.action)).max() < -0.15 - 0.01


def test_a_large_beta_claims_no_more_than_its_sample_supports(plateau, rng):
    p = plateau
    claim = RiskSensitive(beta=1e4, margin=0.1).build(p.task, p.noisy(), p.value, rng).claim()
    assert claim.delta == pytest.approx(1 - 0.05**0.01)
    assert "estimate" in claim.basis


def test_what_cannot_be_supported_is_refused(plateau):
    with pytest.raises(ValueError, match="40,942 are needed"):
        Adaptive(delta=1e-4)
    with pytest.raises(ValueError, match="32 are needed"):
        Adaptive(delta=1e-9, integration="quadrature")
    with pytest.raises(ValueError, match="forever needs integration"):
        AdaptiveRobust(forever=True)
    for integration in ("quadrature", "bound"):
        with pytest.raises(Unsupported, match="Gaussian"):
            Adaptive(integration=integration).check_belief(HeavyTails().build(plateau.task, plateau.exact))
