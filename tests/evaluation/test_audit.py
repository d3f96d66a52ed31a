from dataclasses import dataclass, replace
from importlib import resources

import numpy as np
import pandas as pd
import pytest
import yaml
from scipy import stats

import shieldbench
from shieldbench import Claim, ClaimingFilter, Conditions, Decision, Log, SensorModel, StateEstimator, Task
from shieldbench.simulation.rollout import Rollout
from shieldbench.store.codec import decode, encode
from shieldbench_plugins.evaluation.audit.boundary import Excursions
from shieldbench_plugins.evaluation.audit.findings import DecisionCounts, Finding, WorstDecision
from shieldbench_plugins.evaluation.audit.plugin import Audit
from shieldbench_plugins.filters.value import RiskSensitive
from shieldbench_plugins.studies.plateau.task import Plateau
from shieldbench_plugins.studies.vehicle.controllers import VehicleNominal, VehicleValue
from shieldbench_plugins.studies.vehicle.task import Vehicle
from shieldbench_plugins.uncertainty.additive import Noise
from shieldbench_plugins.uncertainty.parameters import Exact, UncertainParameters


def chance(radius, std=0.03):
    """Of leaving the unit disc: the distance from its centre has a Rice distribution."""
    return stats.rice(radius / std, scale=std).sf(1)


TRUE_CHANCE = chance(0.95)


@dataclass
class Ring(ClaimingFilter):
    """A third party's filter, which aims at a radius, and at another in a sector. It may give up above the axis."""

    task: Task
    delta: float | None
    radius: float = 0.95
    sector: float = 0.0
    """As a share of the circle."""
    sector_radius: float = 1.0
    gives_up: bool = False

    def claim(self):
        return self.delta and Claim(self.delta, lambda x: -self.task.margin(x))

    def decide(self, x, u):
        drifted = self.task.step(x, 0 * u, self.task.physics)
        in_sector = np.abs(np.arctan2(x[:, 1:], x[:, :1])) < self.sector * np.pi
        radius = np.where(in_sector, self.sector_radius, self.radius)
        action = self.task.project(radius * x / np.linalg.norm(x, axis=1, keepdims=True) - drifted)
        return Decision.of(u, action, ~(self.gives_up & (x[:, 1] > 0)))


def rollouts(task, plant, nominal, filter, episodes=40, horizon=100):
    return Rollout(seed=0, first=1, count=episodes, horizon=horizon).build(task, plant, nominal, filter, None, Log())


def audit(p, filter, rng, plant=None, trace=None, **settings):
    plant = plant or p.noisy()
    trace = trace or rollouts(filter.task, plant, p.nominal, filter)
    probe = Audit(**settings)
    return probe.columns([decode(encode(probe.build(filter.task, plant, p.nominal, filter, trace, rng, Log())))])


def covers(columns, truth, name="delta_measured"):
    return columns[f"{name}_lower"] <= truth <= columns[f"{name}_upper"]


@pytest.mark.parametrize(
    ("delta", "verdict"), [(0.1, "holds"), (0.01, "refuted"), (TRUE_CHANCE, "inconclusive"), (2, "vacuous")]
)
def test_verdicts_on_a_known_chance(plateau, rng, delta, verdict):
    columns = audit(plateau, Ring(plateau.task, delta), rng, states=200, transitions=50_000)
    assert (columns["verdict"], columns["delta_claimed"]) == (verdict, min(delta, 1))
    assert columns["rollout_exit_rate"] == pytest.approx(TRUE_CHANCE, rel=0.2)
    if verdict != "vacuous":
        assert covers(columns, TRUE_CHANCE)


def test_a_few_bad_states_refute_a_claim_that_holds_on_average(plateau, rng):
    columns = audit(plateau, Ring(plateau.task, 0.2, radius=0.9, sector=0.1), rng, states=200, transitions=20_000)
    assert columns["probe_exit_rate_upper"] < 0.2
    assert columns["verdict"] == "refuted"
    assert columns["delta_measured"] == pytest.approx(chance(1.0), abs=0.02)


@pytest.mark.parametrize(
    ("ring", "worst", "mean"),
    [
        ({"delta": TRUE_CHANCE}, TRUE_CHANCE, TRUE_CHANCE),
        ({"delta": 0.9 * TRUE_CHANCE}, TRUE_CHANCE, TRUE_CHANCE),
        ({"delta": 0.1, "radius": 0.9, "sector": 0.2, "sector_radius": 0.97}, chance(0.97), 0.2 * chance(0.97)),
    ],
    ids=["all states at the claim", "all states just above it", "a fifth of them bad"],
)
def test_the_intervals_cover_over_repeats(plateau, ring, worst, mean):
    p = plateau
    filter = Ring(p.task, **ring)
    trace = rollouts(p.task, p.noisy(), p.nominal, Ring(p.task, 1, radius=0.9), episodes=200, horizon=5)
    trace = replace(trace, status=np.full_like(trace.status, 2))  # so that the probes alone speak
    repeats = [audit(p, filter, np.random.default_rng(seed), trace=trace) for seed in range(100)]
    assert sum(covers(columns, worst) for columns in repeats) >= 95
    assert sum(covers(columns, mean, "probe_exit_rate") for columns in repeats) >= 95
    assert np.mean([columns["delta_measured"] for columns in repeats]) == pytest.approx(worst, rel=0.05)
    wrong = "holds" if worst > filter.delta else "refuted"
    assert sum(columns["verdict"] == wrong for columns in repeats) <= 5


def test_too_few_states_uphold_nothing(plateau, rng):
    few, enough = (audit(plateau, Ring(plateau.task, 0.1, radius=0.8), rng, states=n) for n in (10, 32))
    assert (few["verdict"], few["delta_measured_upper"]) == ("inconclusive", 1)
    assert (enough["verdict"], enough["probe_transitions"]) == ("holds", 4000)
    assert (1 - enough["probe_missed_share"]) ** 32 == pytest.approx(0.025)


def test_risk_on_the_vehicle_is_refuted():
    task = Vehicle()
    plant, nominal, value = Exact().build(task), VehicleNominal().build(task), VehicleValue().build(task)
    belief = UncertainParameters(drift={"low": -0.5, "high": 0.5}).build(task)
    filter = RiskSensitive(beta=10, threshold=48.8, models=300).build(task, belief, value, np.random.default_rng(0))
    trace = rollouts(task, plant, nominal, filter, episodes=24, horizon=400)
    for seed in range(5):
        finding = Audit().build(task, plant, nominal, filter, trace, np.random.default_rng(seed), Log())
        columns = Audit().columns([finding])
        assert (columns["verdict"], columns["delta_measured"]) == ("refuted", 1)
        state, action = finding.worst.state[None], finding.worst.action[None]
        assert value(state) <= value.threshold < value(plant.step(state, action))


def test_steps_outside_the_premises_stand_apart(plateau, rng):
    columns = audit(plateau, Ring(plateau.task, 0.1, gives_up=True), rng, states=200)
    assert columns["probe_states"] * (1 - columns["probe_infeasible_rate"]) >= 199.9
    assert columns["probe_infeasible_rate"] == pytest.approx(0.5, abs=0.2)
    assert columns["rollout_infeasible_rate"] == pytest.approx(0.5, abs=0.2)
    assert columns["rollout_outside_rate"] == pytest.approx(TRUE_CHANCE, rel=0.2)


def test_no_claim_leaves_the_columns_empty(plateau, rng):
    assert audit(plateau, Ring(plateau.task, None), rng) == {}


CLEAN = WorstDecision(upper=0.005, shares=np.zeros(32))
PROBED = DecisionCounts(covered=32, transitions=32_000)


@pytest.mark.parametrize("worst", [CLEAN, None])
@pytest.mark.parametrize(("memoryless", "verdict"), [(True, "refuted"), (False, "holds")])
def test_rollouts_refute_only_if_the_plant_has_no_draw_per_episode(memoryless, verdict, worst):
    rolled_out = DecisionCounts(covered=1000, transitions=1000, exits=100)
    columns = Audit().columns([Finding(0.01, "", PROBED, rolled_out, memoryless, worst)])
    assert (columns["verdict"], columns["delta_measured"]) == (verdict, 0.1 * memoryless)


def test_one_seed_that_breaks_its_own_claim_refutes():
    bad = Finding(0.01, "", PROBED, worst=replace(CLEAN, trials=2000, exits=100, upper=0.1))
    columns = Audit().columns([Finding(0.2, "", PROBED, worst=CLEAN), bad])
    assert (columns["verdict"], columns["delta_claimed"], columns["delta_measured"]) == ("refuted", 0.01, 0.05)


def test_probed_states_are_one_unfiltered_step_from_leaving(plateau, rng):
    p = plateau
    x = Excursions(Claim(0.1, p.value), p.task, p.exact, p.nominal, 50, rng).boundary_states(p.task.start(rng, 100))
    assert (p.value(x) <= 0).all()
    assert (p.value(p.exact.step(x, p.nominal(x))) > 0).all()


@dataclass
class Blurred(SensorModel):
    std: float

    def noise(self, rng, n):
        return rng.standard_normal((n, 2 if self.std else 0))

    def measure(self, x, previous, draw, noise):
        return x + self.std * noise if self.std else x


@dataclass
class Extrapolating(StateEstimator):
    """Exact on a flat plateau without noise."""

    def estimate(self, memory, in_flight):
        return memory + in_flight.sum(axis=1)


class Darting(Ring):
    """Aims at its radius from far inside, so the state is still inside when a late action acts. Else it retreats."""

    def decide(self, x, u):
        length = np.linalg.norm(x, axis=1, keepdims=True)
        darts = (length > 0.5) & (length < 0.75)
        return Decision.of(u, self.task.project(np.where(darts, self.radius, 0.6) * x / length - x), darts[:, 0])


@pytest.mark.parametrize(("sensor", "delay"), [(0, 0), (0.03, 0), (0, 2), (0.02, 1)])
def test_a_sensor_and_a_delay_add_their_variance(plateau, rng, sensor, delay):
    """On flat ground an action misses its aim by the sensor's error and by the noise of delay + 1 steps."""
    task = Plateau(slope=0)
    filter = (Darting if delay else Ring)(task, 0.02)
    plant = Noise(std=0.02).build(task, Exact().build(task))
    trace = rollouts(task, plant, plateau.nominal, filter, episodes=5)
    vars(plant)["conditions"] = Conditions(Blurred(sensor), delay, Extrapolating())
    columns = audit(plateau, filter, rng, plant, trace, transitions=20_000, most_decisions=160_000)
    truth = chance(0.95, np.sqrt(sensor**2 + (delay + 1) * 0.02**2))
    assert columns["verdict"] == ("refuted" if sensor or delay else "holds")
    four_deviations = 4 * np.sqrt(truth / 10_000)
    assert columns["delta_measured"] == pytest.approx(truth, abs=four_deviations)
    assert columns["probe_exit_rate"] == pytest.approx(truth, abs=four_deviations)


def test_a_delayed_decision_answers_for_the_step_in_which_it_acts(plateau, rng):
    p = plateau
    trace = rollouts(p.task, p.exact, p.nominal, Ring(p.task, 0.1), episodes=1, horizon=4)
    radii = np.array([0.5, 0.6, 0.7, 0.8, 1.1])
    trace = replace(trace, states=radii[None, :, None] * [1.0, 0.0], status=np.array([[2, 1, 2, 2]]))
    plant = p.noisy()
    vars(plant)["conditions"] = Conditions(Blurred(0), 2, Extrapolating())
    counts = Audit(states=2).build(p.task, plant, p.nominal, Ring(p.task, 0.1), trace, rng, Log()).rolled_out
    assert counts == DecisionCounts(infeasible=1, covered=1, transitions=1, exits=1)


def test_a_small_audit_suite(cluster, tmp_path):
    suite = yaml.safe_load((resources.files("shieldbench_suites") / "audit.yaml").read_text())
    claims, adversary = suite["scenarios"]["claims"], suite["scenarios"]["adversary"]
    suite |= {"episodes": 6, "horizon": 40, "scenarios": {"claims": claims, "adversary": adversary}}
    suite["probes"]["audit"] |= {"states": 100, "transitions": 20_000}
    del claims["filters"]["sampled"], claims["certify"]["decisions"], adversary["horizon"]
    claims["filters"]["adaptive"]["grid"] = claims["filters"]["overconfident"]["grid"] = {"delta": [0.1, 0.001]}
    claims["filters"]["backup"] |= {"episodes": 3, "horizon": 20}
    claims["figures"] = [{"type": "tradeoff", "against": "backup"}]
    adversary["filters"]["robust"]["episodes"] = 6
    (tmp_path / "audit.yaml").write_text(yaml.safe_dump(suite, sort_keys=False))
    results = shieldbench.run(tmp_path / "audit.yaml", out=tmp_path.parent / "results", quiet=True)

    summary = results.summary.set_index("cell")
    bold, careful = summary.loc["claims/adaptive[delta=0.1]"], summary.loc["claims/adaptive[delta=0.001]"]
    assert bold["verdict"] == careful["verdict"] == "holds"
    assert bold["return"] > careful["return"] > summary.loc["claims/backup", "return"]
    assert summary.loc["claims/overconfident[delta=0.001]", "verdict"] == "refuted"
    assert pd.isna(summary.loc["claims/unfiltered", "verdict"])
    assert summary.loc["adversary/robust", "violation_rate"] == 0
    assert summary.loc["adversary/untightened", "violation_rate"] > 0.5
    assert results.guarantee("forever", cell="adversary/robust").delta < 0.05
    assert list(results.folder.glob("figures/*claimed-against-measured.png"))

    pair = pd.read_csv(results.folder / "differences.csv").set_index("cell").loc["claims/unfiltered"]
    ours, theirs = results.traces("claims/unfiltered")[0], results.traces("claims/backup")[0]
    assert (pair["minus"], pair["episodes"], pair["horizon"]) == ("claims/backup", 3, 20)
    assert pair["reward_per_step"] == pytest.approx((ours.rewards[:3, :20] - theirs.rewards).mean())
    equal = pd.read_csv(results.folder / "equal_safety.csv")
    assert (equal["violation_rate"] <= equal["level"]).all()
    assert "claims/backup" in set(equal["cell"]) - set(pd.read_csv(results.folder / "pareto.csv")["cell"])
