import subprocess
import sys

import pytest
import yaml

import shieldbench as sb
from shieldbench.cli import main
from shieldbench.planning.source import shipped


@pytest.mark.parametrize(
    ("override", "words"),
    [
        ("episods=3", ["episods", "'episodes'"]),
        ("filters.risk.bta=3", ["filters.risk.bta", "'beta'"]),
        ("filters.risk.type=risk_sensitve", ["filters.risk.type", "'risk_sensitive'"]),
        ("filters.risk.solver=cme", ["filters.risk.solver", "'cem'"]),
        ("filters.risk.solver.round=2", ["filters.risk.solver", "type"]),
        ("filters.risk.solver={type: cem, particle: 2}", ["filters.risk.solver.particle", "'particles'"]),
        ("filters.exact.risk=cvr", ["filters.exact.risk", "'cvar'"]),
        ("filters.risk.beta=high", ["filters.risk.beta", "number"]),
        ("filters.risk.beta=-1", ["filters.risk.beta", "greater than or equal to 0"]),
        ("filters.risk.beta=.nan", ["filters.risk.beta", "finite"]),
        ("filters.risk.beta=yes", ["filters.risk.beta", "boolean"]),
        ("filters.risk.margin=1", ["filters.risk", "either margin or threshold"]),
        ("filters.risk.value=valu", ["filters.risk.value", "'value'"]),
        ("filters.risk.value=backup", ["needs a Value", "gives a Policy", "'value'"]),
        ("filters.risk.grid.beta=[1,2]", ["filters.risk.grid.beta", "both set and swept"]),
        ("filters.risk.grid.margin=3", ["filters.risk.grid.margin", "list"]),
        ("filters.risk.episodes=0", ["filters.risk.episodes"]),
        ("filters.r={type: robust, belief: noise}", ["filters.r", "unbounded"]),
        ("filters.=x", ["filters"]),
        ("task={type: half_cheetah}", ["no parameter 'drift'"]),
        ("belief.drfit.std=1", ["drfit", "'drift'"]),
        ("belief.drift.low=2", ["belief.drift", "low <= high"]),
        ("plant={type: noise, std: [1, 2, 3]}", ["plant", "3 entries"]),
        ("learn.nominal=null", ["no product 'nominal'"]),
        ("learn.nominal={type: sac, starts: nominal}", ["depends on itself"]),
        ("learn.nominal={type: rllib, config: {gama: 1}}", ["config.gama", "'gamma'"]),
        ("seeds=0", ["seeds"]),
        ("seeds=[1,1]", ["twice"]),
        ("horizon=2.5", ["horizon", "integer"]),
        ("episodes=1000000", ["at most"]),
        ("name=../up", ["name"]),
        ("description=${oc.env:HOME}", ["description", "refused"]),
        ("horizon=${nowhere}", ["horizon", "nowhere"]),
        ("horizon=???", ["horizon", "needs a value"]),
        ("horizon", ["key=value"]),
        ("metrics=[arival]", ["metrics.0", "'arrival'"]),
    ],
)
def test_bad_input_names_file_key_and_fix(override, words, tmp_path, capsys):
    assert main(["run", "vehicle", override, "--out", str(tmp_path / "out")]) == 2
    message = capsys.readouterr().err
    assert all(word in message for word in ["vehicle.yaml", *words]), message
    assert not (tmp_path / "out").exists()


def test_all_problems_are_reported_at_once():
    with pytest.raises(sb.BadInput) as refusal:
        sb.plan("vehicle", ["task=half_cheetah", "belief=exact", "filters.risk.bta=1"])
    assert all(word in str(refusal.value) for word in ("needs a Vehicle", "bta", "two states"))


def test_a_filter_cannot_ask_for_the_plant(cart_suite):
    with pytest.raises(sb.BadInput, match="never for the plant"):
        sb.plan(cart_suite, ["filters.spy=parts.py:Peeking"])


SWEEP = "plant={type: parameters, grid: {mass.std: [0.1, 0.2]}}"


def test_a_swept_plant_needs_a_belief_and_a_reference_ties_it(cart_suite):
    with pytest.raises(sb.BadInput, match="explicit belief"):
        sb.plan(cart_suite, [SWEEP])
    tied = sb.plan(cart_suite, [SWEEP, "belief=${plant}"]).plan
    assert len(tied.cells) == 2 * 3
    assert all(setting.plant == setting.belief for setting in tied.settings.values())
    crossed = sb.plan(cart_suite, [SWEEP, "belief={type: noise, grid: {std: [0.1, 0.2]}}"]).plan
    assert len(crossed.cells) == 4 * 3


def test_overriding_a_tied_belief_leaves_the_plant_alone(cart_suite):
    for tie in ([], ["belief=${plant}"]):
        suite = sb.plan(cart_suite, [*tie, "belief.std=0.5"]).plan.suite
        assert (suite["plant"]["std"], suite["belief"]["std"]) == (0.01, 0.5)


def test_scenarios_override_and_unsupported_pairs_are_listed():
    scenarios = "scenarios={slow: {task: {max_speed: 0.005}}, cat: {task: half_cheetah, belief: exact, figures: []}}"
    plan = sb.plan("vehicle", [scenarios, "skip_unsupported=true"]).plan
    assert {cell.setting for cell in plan.cells.values()} == {"slow"}
    assert plan.suite["scenarios"]["slow"]["task"]["max_speed"] == 0.005
    assert any(skip.label == "risk" and "needs a Vehicle" in skip.reason for skip in plan.skipped)


@pytest.mark.parametrize("name", shipped())
def test_the_filled_suite_plans_the_same_jobs(name, tmp_path):
    plan = sb.plan(name).plan
    (tmp_path / "suite.yaml").write_text(yaml.safe_dump(plan.suite, sort_keys=False))
    again = sb.plan(tmp_path / "suite.yaml").plan
    assert (again.graph.keys(), again.cells, again.suite) == (plan.graph.keys(), plan.cells, plan.suite)


def test_list_and_plan_import_nothing_heavy(tmp_path):
    script = (
        "import sys; from shieldbench.cli import main; from shieldbench.planning.source import shipped\n"
        "assert main(['list']) == 0 and not any(main(['plan', name]) for name in shipped())\n"
        "assert not {'torch', 'ray', 'mlflow'} & set(sys.modules)"
    )
    shown = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True, capture_output=True, text=True)
    assert all(word in shown.stdout for word in ("risk_sensitive", "speed_limit = 2.0", "quickstart", "to run"))
    assert not list(tmp_path.iterdir())
