"""A job's fault costs its own cell, and a killed worker costs nothing."""

import pandas as pd
import pytest
from comparing import assert_same_tables

import shieldbench as sb

REASONS = {
    "raises": "RuntimeError: out of luck",
    "nan": "ValueError: the filter returned [nan]",
    "hangs": "it hung: no progress for 8 s",
    "segfaults": "its process crashed: Segmentation fault",
}


def troubled(*troubles):
    return f"filters={{bad: {{type: 'troubles.py:Trouble', grid: {{trouble: [none, {', '.join(troubles)}]}}}}}}"


def test_each_fault_names_its_cell_seed_and_step(study):
    with pytest.raises(sb.JobsFailed) as failed:
        study.run("seeds=[3]", troubled(*REASONS), patience=8)
    assert len(failed.value.failures) == len(REASONS)
    for trouble, reason in REASONS.items():
        assert f"bad[trouble={trouble}] (seed 3): at step 7: {reason}" in str(failed.value)
    summary = pd.read_csv(study.out / "study/summary.csv").set_index("trouble")
    assert list(summary.index[summary["return"].notna()]) == ["none"]
    page, tracebacks = ((study.out / "study" / name).read_text() for name in ("report.html", "failures.log"))
    assert all(reason in page for reason in REASONS.values())
    assert tracebacks.count("troubles.py") >= 3
    assert len(study.missing("seeds=[3]", troubled(*REASONS))) == len(REASONS)


@pytest.mark.slow
def test_a_process_that_always_exits_is_given_up(study):
    with pytest.raises(sb.JobsFailed, match=r"exits\] \(seed 3\): at step 7: its process crashed, exited") as failed:
        study.run("seeds=[3]", troubled("exits"))
    assert list(failed.value.results.cells) == ["bad[trouble=none]"]


def test_a_diverging_plant_fails_only_its_scenario(study):
    with pytest.raises(sb.JobsFailed, match=r"wild.* \(seed 3\): at step \d+: .*diverged") as failed:
        study.run("seeds=[3]", "scenarios={tame: {}, wild: {task: {type: 'troubles.py:Diverging'}}}")
    assert {cell.setting for cell in failed.value.results.cells.values()} == {"tame"}


def test_a_killed_learner_resumes_from_its_checkpoint(study):
    results = study.run("seeds=[3]", "learn.nominal.steps=80", "learn.nominal.killed_at=75")
    first, second = (int(line.split()[-1]) for line in study.starts if line.startswith("walk"))
    assert first == 0 < second <= 75
    (node,) = results.setting().products["nominal"].values()
    assert [step for step, _ in results.record(node).curves["place"]] == list(range(80))
    assert not list(study.out.glob("_store/checkpoints/*"))


@pytest.mark.slow
def test_a_killed_rollout_starts_again(study, undisturbed):
    study.run("filters.calm.trouble=killed")
    assert study.starts.count("filter") == 5
    assert_same_tables(study.out / "study", undisturbed.out / "study")


def test_a_job_that_no_machine_fits_is_refused_before_any_starts(study):
    with pytest.raises(sb.BadInput, match=r"learn.greedy .* needs 100 cores"):
        study.run("learn.greedy={type: rllib, env_runners: 99}")
    assert not study.starts
