"""Nothing that a user wrote in MLflow is lost."""

import contextlib
import shutil
import sqlite3
from dataclasses import replace

import pytest

import shieldbench as sb
from shieldbench.cli import main
from shieldbench.tracking import library, mirror
from shieldbench.tracking.authorship import WRITTEN
from shieldbench.tracking.database import sqlite_uri
from shieldbench.tracking.experiment import Experiment
from shieldbench.tracking.runs import Run
from shieldbench.tracking.tracking import Tracking

NOTE = "mlflow.note.content"
ADDITIONS = {
    "note": lambda client, run: client.set_tag(run, NOTE, "mine"),
    "tag": lambda client, run: client.set_tag(run, "keep", "yes"),
    "edited tag": lambda client, run: client.set_tag(run, "verdict", "doubtful"),
    "name": lambda client, run: client.update_run(run, name="renamed"),
    "metric": lambda client, run: client.log_metric(run, "stars", 5),
    "parameter": lambda client, run: client.log_param(run, "robot", "left"),
    "file": lambda client, run: client.log_text(run, "mine", "notes.txt"),
    "unknown author": lambda client, run: client.delete_tag(run, WRITTEN),  # as in a database of release 0.1.0
}


def annotate(study):
    client = study.client()
    for run in study.runs():
        client.set_tag(run.info.run_id, NOTE, f"on {run.info.run_name}")
        client.set_tag(run.info.run_id, "verdict", "doubtful")
        client.update_run(run.info.run_id, name=f"my {run.info.run_name}")
    return annotations(study)


def annotations(study):
    return {
        run.info.run_id: (run.info.run_name, *map(run.data.tags.get, (NOTE, "verdict", "current")))
        for run in study.runs()
    }


def test_a_new_description_and_lost_files_amend_the_same_runs(study):
    before = annotate(study)
    shutil.rmtree(study.out / "_artifacts")
    study.run("description=Reworded")
    assert annotations(study) == before
    study.run("description=Worded anew")
    assert annotations(study) == before
    (report,) = study.runs(kind="report")
    assert "Worded anew" in (study.artifacts(report) / "report.html").read_text("utf-8")


@pytest.mark.parametrize("change", ["other numbers", "a mended failure", "a restarted training", "a twin"])
def test_a_replaced_run_is_deleted_only_if_nothing_was_added_to_it(experiment, change):
    def case(name):
        run = Run("training", name, {"a": "1"}, change, tags={"verdict": "done"}, curves={"loss": [(1, 2.0)]})
        other = replace(run, curves={"loss": [(1, 3.0)]})
        return {
            "other numbers": (run, other),
            "a mended failure": (replace(run, status="FAILED"), replace(run, jobs="mended")),
            "a restarted training": (replace(run, status="RUNNING"), other),
            "a twin": (run, run),
        }[change]

    cases = {name: case(name) for name in [*ADDITIONS, "untouched"]}
    mirror.mirror(experiment, [before for before, _ in cases.values()], ())
    replaced = {run.info.run_name: run.info.run_id for run in experiment.runs()}
    if change == "a twin":
        replaced = {name: experiment.create(before).info.run_id for name, (before, _) in cases.items()}
    for name, add in ADDITIONS.items():
        add(experiment.client, replaced[name])
    for _ in range(2):
        mirror.mirror(experiment, [after for _, after in cases.values()], ())
    retired = {run.info.run_id for run in experiment.runs() if run.data.tags["current"] == "false"}
    assert retired == {replaced[name] for name in ADDITIONS}
    current = {run.info.run_name: run.data.metrics for run in experiment.runs() if run.info.run_id not in retired}
    assert current == {name: {"loss": after.curves["loss"][0][1]} for name, (_, after) in cases.items()}
    assert len(list(experiment.runs())) == len(retired) + len(current)


def test_saved_views_follow_the_suite_unless_the_user_has_changed_them(experiment, original):
    def views():
        tags = experiment.client.get_experiment(experiment.id).tags
        return tags["mlflow.sharedViewState.filters"], tags["mlflow.sharedViewState.level"]

    assert "filter.margin" in views()[1]
    experiment.client.set_experiment_tag(experiment.id, "mlflow.sharedViewState.filters", "mine")
    Experiment(experiment.client, None, original.results.plan.model_copy(update={"name": "other", "cells": {}}), {})
    assert views()[0] == "mine"
    assert "filter.margin" not in views()[1]


def schema(path):
    with contextlib.closing(sqlite3.connect(path)) as database:
        return database.execute("SELECT version_num FROM alembic_version").fetchone()[0]


@pytest.mark.parametrize("command", ["run", "report", "ui"])
def test_an_older_database_is_backed_up_and_upgraded(study, command):
    from alembic.command import downgrade
    from mlflow.store.db.utils import _get_alembic_config

    before = annotate(study)
    path = study.out / "mlflow.db"
    older = library.schemas()[2]
    downgrade(_get_alembic_config(sqlite_uri(path)), older)
    shutil.rmtree(study.out / "_artifacts")  # so that there is something to write
    if command == "ui":
        assert study.name in Tracking(study.out).experiments()
    else:
        assert main([command, str(study.suite), "--out", str(study.out)]) == 0
    assert schema(path) == library.schemas()[0]
    assert [schema(backup) for backup in study.out.glob("mlflow.backup-*.db")] == [older]
    assert annotations(study) == before


def test_a_newer_database_is_named_and_left_alone(study, capsys):
    study.client()
    path = study.out / "mlflow.db"
    with contextlib.closing(sqlite3.connect(path)) as database, database:
        database.execute("UPDATE alembic_version SET version_num = 'ffffffffffff'")
    before = path.read_bytes()
    with pytest.raises(sb.JobsFailed, match=r"newer MLflow .*pip install --upgrade mlflow"):
        study.run("description=Reworded")
    assert main(["ui", "--out", str(study.out), "--port", "0"]) == 2
    assert "newer MLflow" in capsys.readouterr().err
    assert path.read_bytes() == before
