"""Faults of the driver and its surroundings. Each ends with the results of an undisturbed run."""

import os
import random
import shutil
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest
from comparing import assert_same_tables, mlflow_runs
from servers import free_port, serving, wait_until

import shieldbench as sb
from shieldbench.store.codec import decode
from shieldbench.store.store import Store


def session_members(leader):
    """Ray's processes leave the driver's process group, but not its session."""
    members = []
    for status in Path("/proc").glob("[0-9]*/stat"):
        try:
            state, _, _, session = status.read_text().rpartition(")")[2].split()[:4]
        except OSError:
            continue
        members += [status.parent.name] if int(session) == leader and state != "Z" else []
    return members


def test_ctrl_c(study, undisturbed):
    driver = study.start()
    wait_until(lambda: "filter" in study.starts, driver)
    os.killpg(driver.pid, signal.SIGINT)
    message = driver.communicate()[1]
    assert (driver.returncode, "Traceback" in message, "same command resumes" in message) == (130, False, True)
    wait_until(lambda: not session_members(driver.pid))
    assert len(study.missing()) < 6
    study.assert_resumes_to(undisturbed)


@pytest.mark.slow
def test_sigkill_at_20_random_moments(study, undisturbed):
    """Half fall in a run from nothing, and half after its last job, while tables and MLflow are written."""
    rng = random.Random(0)
    driver, started = study.start(), time.monotonic()
    wait_until(lambda: (study.out / "study/manifest.json").exists(), driver)
    working = time.monotonic() - started
    driver.communicate()
    publishing, kills = time.monotonic() - started - working, 0
    while kills < 20:
        shutil.rmtree(study.out)
        driver = study.start()
        if kills % 2:
            wait_until(lambda: (study.out / "study/manifest.json").exists(), driver)
        time.sleep(rng.uniform(0, publishing if kills % 2 else working))
        driver.kill()
        driver.communicate()
        kills += driver.returncode == -signal.SIGKILL
        wait_until(lambda pid=driver.pid: not session_members(pid))
        study.assert_resumes_to(undisturbed)


@pytest.mark.slow
def test_sac_resumes_from_its_checkpoint_to_the_same_weights(study, tmp_path):
    overrides = ["seeds=1", "learn.nominal={type: sac, steps: 100000, warmup: 1000, hidden: [32, 32], horizon: 20}"]
    driver = study.start(*overrides)
    wait_until(lambda: list(study.out.glob("_store/checkpoints/[!.]*")), driver)
    driver.kill()
    driver.communicate()
    (checkpoint,) = study.out.glob("_store/checkpoints/[!.]*")
    *_, seconds_before = decode(Store(study.out).checkpoint(checkpoint.name))
    resumed, whole = study.run(*overrides), sb.run(study.suite, overrides, tmp_path / "whole", quiet=True)
    first, second = (one.record(one.setting().products["nominal"][0]) for one in (resumed, whole))
    assert (first.digest, first.curves) == (second.digest, second.curves)
    assert 0 < seconds_before < first.cpu_seconds
    assert mlflow_runs(study.out, "study") == mlflow_runs(whole.out, "study")


@pytest.mark.slow
def test_two_runs_on_one_folder_at_once(study, undisturbed):
    drivers = [study.start(), study.start()]
    messages = "".join(driver.communicate()[1] for driver in drivers)
    assert [driver.returncode for driver in drivers] == [0, 0], messages
    assert "Waiting for the other run" in messages
    assert len(study.starts) == 6
    study.assert_equals(undisturbed)


@pytest.mark.slow
@pytest.mark.skipif(os.geteuid() != 0, reason="mounting a small disk needs root")
@pytest.mark.parametrize("kilobytes", [24, 100, 160, 600])
def test_a_full_disk(kilobytes, study, undisturbed):
    study.out.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={kilobytes}k", "none", study.out], check=True)
    try:
        done = subprocess.run(study.command(), capture_output=True, text=True)
        assert (done.returncode, "Traceback" in done.stderr) == (1, False), done.stderr
        assert any(cause in done.stderr for cause in ("No space left", "disk is full", "disk I/O error")), done.stderr
        subprocess.run(["mount", "-o", "remount,size=100m", study.out], check=True)
        study.assert_resumes_to(undisturbed)
    finally:
        subprocess.run(["umount", "--lazy", study.out], check=True)


@pytest.mark.slow
def test_mlflow_down_then_back(study, undisturbed, tmp_path):
    port = free_port()
    uri = f"http://127.0.0.1:{port}"
    with socket.socket() as closed, pytest.raises(sb.JobsFailed, match="MLflow"):
        closed.bind(("127.0.0.1", port))
        study.run(tracking_uri=uri)
    assert_same_tables(study.out / "study", undisturbed.out / "study")
    with serving(shutil.copytree(undisturbed.out, tmp_path / "server"), port):
        for _ in range(2):
            study.run("name=again", tracking_uri=uri)
            assert mlflow_runs(study.out, "again", uri).total() == mlflow_runs(undisturbed.out, "study").total()
    assert len(study.starts) == 6


def test_a_moved_results_folder(finished, undisturbed):
    assert not finished.missing()
    finished.assert_resumes_to(undisturbed)
