"""MLflow as a view of the store."""

import contextlib
import itertools
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml
from servers import free_port, listening, wait_until

import shieldbench as sb
from shieldbench.cli import main
from shieldbench.digests import digest
from shieldbench.store.store import Record, Store, is_variant
from shieldbench.tracking import library, mirror, runs, tracking
from shieldbench.tracking.live import Feed
from shieldbench.tracking.tracking import Tracking


def contents(study, uri=None):
    """All that the runs hold but ids and times."""
    client = study.client(uri)
    return sorted(
        (
            run.info.run_name,
            run.info.status,
            sorted(run.data.params.items()),
            sorted(run.data.tags.items()),
            sorted((point.step, point.value) for point in client.get_metric_history(run.info.run_id, "loss")),
            sorted(run.data.metrics.items()),
            sorted(file.path for file in client.list_artifacts(run.info.run_id)),
        )
        for run in study.runs(uri)
    )


def test_runs_have_readable_names_tidy_parameters_and_their_provenance(original):
    cells = {run.info.run_name: run for run in original.runs(kind="cell")}
    assert cells.keys() == set(original.results.summary["cell"])
    shield = cells["shield[margin=0.2]"]
    expected = {"label": "shield", "filter": "shielding", "filter.margin": "0.2", "task": "toys.py:Cart"}
    assert shield.data.params.items() >= (expected | {"plant.base.mass.std": "0.1", "seeds": "[3, 7]"}).items()
    assert all({"violation_rate", "reward_per_step", "return"} <= run.data.metrics.keys() for run in cells.values())
    assert shield.data.tags["version.ray"] == original.results.manifest.provenance["ray"]
    assert shield.data.tags.get("mlflow.source.git.commit") == original.results.manifest.provenance.get("commit")
    recorded = yaml.safe_load((original.artifacts(shield) / "suite.yaml").read_text("utf-8"))
    assert recorded == original.results.plan.suite
    assert "learn nominal (seed 7)" in [run.info.run_name for run in original.runs(kind="training")]


def test_curves_appear_while_training_runs_and_the_run_stays_the_same(study, tmp_path):
    def loss(run):
        return [point.step for point in study.client().get_metric_history(run.info.run_id, "loss")]

    gate = tmp_path / "gate"
    live = []
    with ThreadPoolExecutor() as pool:
        running = pool.submit(study.run, f"learn.nominal.gate={gate}", "seeds=[3]", "filters={unfiltered: unfiltered}")
        try:
            for _ in range(600):
                live = [run for run in study.runs() if run.info.status == "RUNNING" and len(loss(run)) == 5]
                if live or running.done():
                    break
                time.sleep(0.5)
        finally:
            gate.touch()
        results = running.result()
    assert is_variant(results.manifest.keys[results.setting().products["nominal"][3]])  # the learner looked at the gate
    (finished,) = (run for run in study.runs(current="true") if "loss" in run.data.metrics)
    assert [run.info.run_id for run in live] == [finished.info.run_id]
    assert (finished.info.status, finished.data.tags["verdict"]) == ("FINISHED", "done")
    assert sorted(loss(finished)) == list(range(100, 1001, 100))


def test_a_rerun_shows_live_in_a_run_of_its_own_and_the_earlier_result_stays(experiment, original, tmp_path):
    """The job's key is BASE/VARIANT, which is known only when it ends."""
    store = Store(tmp_path)
    plan = original.results.plan
    node, training = next(iter(runs.training_runs(plan).items()))

    def train(key, loss):
        feed = Feed(plan, store, lambda news: mirror.update(experiment, *news))
        feed.listen(node, "base", {"loss": [(1, loss)]})
        feed._send_news()
        (live,) = (run.info.run_id for run in experiment.runs() if run.info.status == "RUNNING")
        curves = {"loss": [(1, loss), (2, 0.0)]}
        record = Record(digest=digest(b"1"), size=1, cpu_seconds=1, curves=curves, facts={}, time=time.time())
        store.write(key, b"1", record)
        feed._send_news()
        assert experiment.client.get_run(live).info.status == "FINISHED"
        mirror.mirror(experiment, [runs.ended(training, key, record)], ())
        return live

    trained = [train("base", 3.0), train("base/first", 2.0), train("base/second", 1.0)]
    found = {run.info.run_id: (run.info.status, run.data.tags["current"]) for run in experiment.runs()}
    assert found == dict(zip(trained, [("FINISHED", "false")] * 2 + [("FINISHED", "true")], strict=True))
    assert not any(map(experiment.has_additions, experiment.runs()))


def test_a_write_may_be_cut_off_after_any_request(experiment):
    client = experiment.client

    class Failing:
        def __getattr__(self, name):
            def request(*arguments, **options):
                answer = getattr(client, name)(*arguments, **options)
                if next(count) == last:
                    raise ConnectionError
                return answer

            return request

    for last in itertools.count():
        run = runs.Run("training", "run", {"a": "1"}, last, curves={"loss": [(1, 2.0), (2, 1.0)]})
        count = itertools.count()
        experiment.client = Failing()
        with contextlib.suppress(ConnectionError):
            mirror.update(experiment, run)
            break
        experiment.client = client
        mirror.update(experiment, run)
        (one,) = experiment.runs(run.key)
        assert (one.info.status, one.data.params, one.data.tags[runs.CONTENT]) == ("FINISHED", {"a": "1"}, run.content)
        assert len(client.get_metric_history(one.info.run_id, "loss")) == 2
        assert [file.path for file in client.list_artifacts(one.info.run_id)] == ["suite.yaml"]
    assert last >= 6


def test_a_resumed_training_continues_its_run_and_a_restarted_one_replaces_it(experiment):
    def send(*values):
        training = runs.Run("training", "run", {}, None)
        running = runs.running(training, "key", {"loss": list(enumerate(values))})
        mirror.update(experiment, running)
        (run,) = experiment.runs()
        return run.info.run_id, [point.value for point in sorted(experiment.points(run, running))]

    first, _ = send(5.0, 4.0, 3.0)
    assert send(5.0) == (first, [5, 4, 3])
    assert send(5.0, 4.0, 3.0, 2.0) == (first, [5, 4, 3, 2])
    assert send(6.0, 1.0)[1] == [6, 1]
    mirror.mirror(experiment, [], ())
    assert [(run.info.status, run.data.tags["current"]) for run in experiment.runs()] == [("KILLED", "false")]


def test_a_moved_folder_keeps_its_runs_and_lost_artifacts_come_back(study, original):
    before = contents(original)
    assert contents(study) == before
    assert all(study.artifacts(run).is_relative_to(study.out) for run in study.runs(kind="report"))
    shutil.rmtree(study.out / "_artifacts")
    study.run()
    assert contents(study) == before
    assert [path.name for path in study.root.iterdir()] == ["out"]


def test_a_damaged_database_is_named(study):
    (study.out / "mlflow.db").write_bytes(b"cut short" * 200)
    with pytest.raises(sb.JobsFailed, match=r"mlflow\.db is damaged; delete it"):
        study.run()


@pytest.mark.parametrize("silent", [False, True])
def test_a_dead_or_silent_server_costs_no_result_and_shows_no_password(study, silent, capfd, monkeypatch):
    monkeypatch.setattr(tracking, "SECONDS_TO_ANSWER", 0.2)
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        if silent:
            server.listen()
        address = "{}:{}".format(*server.getsockname())
        uri = f"http://me:hunter22@{address}"
        assert main(["run", str(study.suite), "--out", str(study.out), "--tracking-uri", uri]) == 1
    printed = "".join(capfd.readouterr())
    assert f"MLflow: cannot use http://{address}" in printed
    assert "unfiltered" in printed
    assert "hunter22" not in printed


@pytest.mark.parametrize("scheme", ["", "file://", "htp://", "mssql+pymssql://"])
def test_a_uri_that_cannot_work_is_refused(scheme, tmp_path):
    with pytest.raises(sb.BadInput, match="--tracking-uri") as refused:
        Tracking(tmp_path, f"{scheme}me:hunter22@127.0.0.1:{free_port()}").check()
    assert "hunter22" not in str(refused.value)


def start(study, *command):
    return subprocess.Popen([sys.executable, *command, "run", study.suite, "--out", study.out])


KILLED_AT_STATEMENT = """
import itertools, os, signal, sys, sqlalchemy
from shieldbench.cli import main
count, last = itertools.count(), int(sys.argv[1])
@sqlalchemy.event.listens_for(sqlalchemy.Engine, "after_cursor_execute")
def kill(connection, cursor, statement, *_):
    if statement.lstrip().startswith(("CREATE", "INSERT", "UPDATE")) and next(count) == last:
        os.kill(os.getpid(), signal.SIGKILL)
sys.exit(main(sys.argv[2:]))
"""


@pytest.mark.slow
def test_sigkill_inside_any_transaction_duplicates_nothing(study, original):
    """First while the database is made, then ever later in what remains to be written."""
    (study.out / "mlflow.db").unlink()
    shutil.rmtree(study.out / "_artifacts")
    assert start(study, "-c", KILLED_AT_STATEMENT, "30").wait() == -signal.SIGKILL
    assert study.runs() == []
    for kills in itertools.count():
        status = start(study, "-c", KILLED_AT_STATEMENT, str(2 + 3 * kills)).wait()
        if status != -signal.SIGKILL:
            break
    assert (status, kills > 5) == (0, True)
    assert contents(study) == contents(original)


@pytest.mark.slow
def test_two_runs_at_once_make_one_database(study, original):
    (study.out / "mlflow.db").unlink()
    assert [process.wait() for process in [start(study, "-m", "shieldbench") for _ in range(2)]] == [0, 0]
    assert contents(study) == contents(original)


@pytest.mark.slow
def test_a_server_that_was_down_catches_up(study, original, tmp_path):
    port = free_port()
    uri = f"http://127.0.0.1:{port}"
    with pytest.raises(sb.JobsFailed, match="MLflow"):
        study.run(tracking_uri=uri)
    command = ["mlflow", "server", "--backend-store-uri", "sqlite:///server.db", "--workers", "1", "--port", str(port)]
    environment = os.environ | library.ENVIRONMENT
    server = subprocess.Popen([sys.executable, "-m", *command], cwd=tmp_path, env=environment, start_new_session=True)
    try:
        wait_until(lambda: listening(port) and Tracking(study.out, uri).check() is None, server)
        for _ in range(2):
            study.run(tracking_uri=uri)
        assert contents(study, uri) == contents(original)
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()
