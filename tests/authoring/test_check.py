"""`check` finds each flaw, under its topic, and no flaw in a sound plugin."""

from pathlib import Path

import pytest

import shieldbench as sb
from shieldbench.cli import main

FLAWED = Path(__file__).with_name("flawed.py")


@pytest.mark.parametrize("cls", ["Filter", "Task", "Learner", "Uncertainty", "Metric", "Sensor", "Estimator"])
def test_sound_plugins_pass_every_topic(cls):
    exam = sb.check(f"{FLAWED}:{cls}")
    assert exam.faults == []
    assert {"shapes", "bounds", "seeding", "batch consistency", "untouched inputs", "save/load"} <= exam.topics


@pytest.mark.parametrize(
    ("cls", "flaw", "topic", "words"),
    [
        ("Filter", "flat", "shapes", "(23, 1)"),
        ("Filter", "bare", "shapes", "sb.Decision.of"),
        ("Filter", "overshoots", "bounds", "task.project"),
        ("Filter", "nan", "bounds", "NaN"),
        ("Filter", "lies", "bounds", "status"),
        ("Filter", "global generator", "seeding", "sb.Rng"),
        ("Filter", "remembers", "seeding", "reset()"),
        ("Filter", "mixes rows", "batch consistency", "axis"),
        ("Filter", "writes", "untouched inputs", "copy"),
        ("Filter", "raises", "running", "flawed.py, line"),
        ("Task", "own generator", "seeding", "start"),
        ("Task", "one mass", "batch consistency", "physics"),
        ("Task", "writes", "untouched inputs", "step"),
        ("Task", "writes to physics", "untouched inputs", "step"),
        ("Task", "crashing pays", "bounds", "crash_reward"),
        ("Task", "flat", "shapes", "margins"),
        ("Task", "mixes rows", "batch consistency", "reward"),
        ("Learner", "own generator", "seeding", "two builds"),
        ("Learner", "closure", "save/load", "dataclass"),
        ("Learner", "forgets", "save/load", "constructor"),
        ("Learner", "overshoots", "bounds", "allows only"),
        ("Uncertainty", "false bound", "bounds", "disturbance_bound"),
        ("Uncertainty", "impure", "seeding", "transition"),
        ("Sensor", "global generator", "seeding", "np.random"),
        ("Estimator", "mixes rows", "batch consistency", "estimate"),
        ("Metric", "scalar", "shapes", "per episode"),
        ("Metric", "mixes rows", "batch consistency", "measure"),
        ("Metric", "taken", "shapes", "return"),
    ],
)
def test_a_flaw_is_found_and_explained(cls, flaw, topic, words):
    faults = sb.check(f"{FLAWED}:{cls}", [f"flaw={flaw}"]).faults
    assert {fault.topic for fault in faults} == {topic}
    assert words in str(faults[0])


@pytest.fixture
def field(tmp_path):
    suite = tmp_path / "field.yaml"
    suite.write_text(f"task: '{FLAWED}:Field'\nlearn: {{nominal: '{FLAWED}:Regulator'}}\nhorizon: 20")
    return suite


@pytest.mark.parametrize(
    ("cls", "flaw", "topic", "words"),
    [
        ("Trespasser", "limits", "untouched inputs", "changed task.radii"),
        ("Trespasser", "limits in build", "untouched inputs", "changed task.radii"),
        ("Trespasser", "bounds", "untouched inputs", "changed task.actions.high"),
        ("Trespasser", "gain", "untouched inputs", "changed nominal.gain"),
        ("Trespasser", "module", "untouched inputs", "LIMIT"),
        ("Trespasser", "module's array", "untouched inputs", "WEIGHTS"),
        ("Trespasser", "class", "untouched inputs", "Trespassing.seen"),
        ("Trespasser", "numpy", "seeding", "decide used a global generator"),
        ("Trespasser", "numpy in build", "seeding", "build used a global generator"),
        ("Trespasser", "random", "seeding", "decide used a global generator"),
        ("Trespasser", "torch", "seeding", "decide used a global generator"),
        ("Trespasser", "closure", "batch consistency", "share memory"),
        ("Budget", "shared", "batch consistency", "self.spent"),
        ("Budget", "never reset", "seeding", "reset()"),
    ],
)
def test_a_flaw_is_found_although_the_first_decisions_are_right(field, cls, flaw, topic, words):
    for _ in range(2):  # the first check must leave no constant changed
        faults = sb.check(f"{FLAWED}:{cls}", [f"flaw={flaw}"], suite=field).faults
        assert words in "".join(str(fault) for fault in faults if fault.topic == topic)


@pytest.mark.parametrize(("cls", "flaw"), [("Trespasser", "none"), ("Budget", "none"), ("Budget", "only counted")])
def test_an_episodes_own_counter_and_generator_are_no_fault(field, cls, flaw):
    assert sb.check(f"{FLAWED}:{cls}", [f"flaw={flaw}"], suite=field).faults == []


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["unfiltered"], 0, "ok      batch consistency"),
        ([f"{FLAWED}:Filter", "flaw=writes"], 1, "To mend"),
        ([f"{FLAWED}:Unannotated"], 1, "must be annotated"),
        (["broken.py:Any"], 1, "No module named 'absent'"),
        ([str(FLAWED.parents[2] / "examples/brake.py")], 0, "ok      seeding"),
        ([str(FLAWED)], 2, "'Unannotated'"),
        (["unfilterd"], 2, "'unfiltered'"),
        (["shielding", "lookahed=2"], 2, "'lookahead'"),
        (["slips", "--suite", "vehicle"], 2, "no setting suits"),
        (["risk_sensitive", "--suite", "vehicle"], 0, "Tried on: vehicle"),
    ],
)
def test_the_command(arguments, status, words, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("broken.py").write_text("import absent")
    assert main(["check", *arguments]) == status
    assert words in "".join(capsys.readouterr())
