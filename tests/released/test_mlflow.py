"""An MLflow database that ea67cf0 wrote keeps its runs, and what a user added to them."""

import shutil
from pathlib import Path

import pytest
from released.expected import FOLDER, recorded

import shieldbench as sb

RUNS = recorded("mlflow")


def test_runs_and_a_users_note_outlast_a_report(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    out = tmp_path / "results"
    shutil.unpack_archive(FOLDER.parent / "tracked.zip", out)
    assert sb.report("tracked", out).failures == []

    from mlflow import MlflowClient

    client = MlflowClient(f"sqlite:///{out}/mlflow.db")
    active = client.search_runs([client.get_experiment_by_name("tracked").experiment_id])
    current = [run for run in active if run.data.tags["current"] == "true"]
    assert sorted(run.info.run_name for run in current) == sorted(RUNS)
    for run in current:
        expected = RUNS[run.info.run_name]
        assert run.info.status == "FINISHED"
        assert run.data.tags["kind"] == expected["kind"]
        assert run.data.params.items() >= expected["params"].items()
        assert {name: run.data.metrics.get(name) for name in expected["metrics"]} == pytest.approx(expected["metrics"])
        assert {file.path for file in client.list_artifacts(run.info.run_id)} >= set(expected["artifacts"])
        assert Path(client.download_artifacts(run.info.run_id, "suite.yaml", str(tmp_path))).stat().st_size > 0
        if expected["kind"] != "report":  # a report that looks different may take the old one's place
            assert run.info.run_id == expected["id"]
    assert client.get_run(RUNS["shield"]["id"]).data.tags["mlflow.note.content"] == "Use this one in the paper."
