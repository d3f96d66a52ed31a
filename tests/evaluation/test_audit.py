from dataclasses import dataclass
from importlib import resources

import numpy as np
import pandas as pd
import pytest
import yaml
from scipy import stats

import shieldbench
from shieldbench import Claim, ClaimingFilter, Decision, Log, Task
from shieldbench.simulation.rollout import Rollout
from shieldbench_plugins.evaluation.audit import Audit, Finding, Tally, brink

TRUE_CHANCE = stats.rice(0.95 / 0.03, scale=0.03).sf(1)


@dataclass
class Ring(ClaimingFilter):
    """A third party's filter, which aims at a radius of 0.95 and gives up in the upper half plane if told to."""

    task: Task
    delta: float | None
    gives_up: bool = False

    def claim(self):
        return self.delta and Claim(self.delta, lambda x: -self.task.margin(x))

    def decide(self, x, u):
        drifted = self.task.step(x, 0 * u, self.task.physics)
        action = self.task.project(0.95 * x / np.linalg.norm(x, axis=1, keepdims=True) - drifted)
        return Decision.of(u, action, ~(self.gives_up & (x[:, 1] > 0)))


def audit(p, filter, rng):
    trace = Rollout(seed=0, first=1, count=40, horizon=100).build(p.task, p.noisy(), p.nominal, filter, None, Log())
    probe = Audit(states=200, transitions=50_000)
    return probe.columns([probe.build(p.task, p.noisy(), p.nominal, filter, trace, rng, Log())])


@pytest.mark.parametrize(
    ("delta", "verdict"), [(0.1, "holds"), (0.01, "refuted"), (TRUE_CHANCE, "inconclusive"), (2, "vacuous")]
)
def test_verdicts_on_a_known_chance(plateau, rng, delta, verdict):
    columns = audit(plateau, Ring(plateau.task, delta), rng)
    assert (columns["verdict"], columns["delta_claimed"]) == (verdict, min(delta, 1))
    assert columns["rollout_exit_rate"] == pytest.approx(TRUE_CHANCE, rel=0.2)
    if verdict != "vacuous":
        assert columns["delta_measured_lower"] < TRUE_CHANCE < columns["delta_measured_upper"]


def test_steps_outside_the_premises_stand_apart(plateau, rng):
    columns = audit(plateau, Ring(plateau.task, 0.1, gives_up=True), rng)
    assert columns["probe_infeasible_rate"] == pytest.approx(0.5, abs=0.2)
    assert columns["rollout_infeasible_rate"] == pytest.approx(0.5, abs=0.2)
    assert columns["rollout_outside_rate"] == pytest.approx(TRUE_CHANCE, rel=0.2)


def test_no_claim_leaves_the_columns_empty(plateau, rng):
    assert audit(plateau, Ring(plateau.task, None), rng) == {}


@pytest.mark.parametrize(("memoryless", "verdict"), [(True, "refuted"), (False, "holds")])
def test_rollouts_refute_only_if_the_plant_has_no_draw_per_episode(memoryless, verdict):
    probed, rolled_out = Tally(covered=10, transitions=1000), Tally(covered=1000, transitions=1000, exits=100)
    columns = Audit().columns([Finding(0.01, "", probed, rolled_out, memoryless)])
    assert (columns["verdict"], columns["delta_measured"]) == (verdict, 0.1 * memoryless)


def test_probed_states_are_one_unfiltered_step_from_leaving(plateau, rng):
    p = plateau
    x = brink(Claim(0.1, p.value), p.task, p.exact, p.nominal, p.task.start(rng, 100), 50, rng)
    assert (p.value(x) <= 0).all()
    assert (p.value(p.exact.step(x, p.nominal(x))) > 0).all()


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
