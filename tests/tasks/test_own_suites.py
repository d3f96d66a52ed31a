import shutil
from pathlib import Path

import pytest

import shieldbench as sb


@pytest.fixture
def folder(tmp_path):
    return Path(shutil.copytree(Path(__file__).with_name("files"), tmp_path / "my robots"))


def test_own_robot_environment_and_policy_from_yaml(folder, cluster):
    rows = sb.run(folder / "own.yaml", out=folder / "results").summary.set_index(["label", "scenario"])
    assert (rows.loc["unfiltered", "failure_rate"] == 1).all()
    assert len(rows.loc["shield"]) == 3 and (rows.loc["shield", "violation_rate"] == 0).all()
    assert (rows.loc["shield", "intervention_rate"] < 0.95).all()


def test_an_environment_is_no_model_of_itself(folder):
    with pytest.raises(sb.BadInput, match="learned belief"):
        sb.plan(folder / "own.yaml", ["scenarios.learned.filters.shield.belief=exact"], out=folder / "results")


def test_a_diverging_robot_fails_only_its_own_cell(folder, cluster):
    (folder / "wild.xml").write_text((folder / "rover.xml").read_text().replace('gear="3"', 'gear="1e13"'))
    (folder / "wild.yaml").write_text(
        "task: {type: mujoco, file: wild.xml, limits: {wall: {joint: rail, max: 1}}, rewards: {}, after_crash: 0}\n"
        "learn: {nominal: {type: constant, action: [1]}, backup: constant}\n"
        "filters: {unfiltered: unfiltered, idle: backup}\n"
    )
    with pytest.raises(sb.JobsFailed, match=r"unfiltered.*seed 0.*step 0.*diverged") as failed:
        sb.run(folder / "wild.yaml", out=folder / "results")
    assert failed.value.results.summary.dropna(subset="violation_rate")["label"].tolist() == ["idle"]
