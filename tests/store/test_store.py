"""Damage, history and pruning."""

import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from comparing import assert_same_tables, mlflow_runs

import shieldbench as sb
from shieldbench.cli import main
from shieldbench.results import history
from shieldbench.store.store import Store


def files(study, pattern="**/*"):
    return {path for path in (study.out / "_store").glob(pattern) if path.is_file()}


def test_a_file_of_each_kind_cut_short(finished, undisturbed):
    results = sb.load("study", finished.out)
    policy, rollout = results.setting().products["nominal"][3], results.cell("calm[seconds=0]").rollouts[7][0]
    for path in (
        finished.out / f"_store/products/{results.record(policy).digest}.safetensors",
        finished.out / f"_store/jobs/{results.manifest.keys[rollout]}.json",
        finished.out / "_store/FORMAT",
        finished.out / "study/manifest.json",
        finished.out / "study/summary.csv",
        *files(finished, "runs/*/*"),
    ):
        os.truncate(path, path.stat().st_size // 2)
    with pytest.raises(sb.BadInput, match=r"manifest\.json is damaged"):
        sb.load("study", finished.out)
    assert main(["store", "--prune", "--out", str(finished.out)]) == 2
    before = len(finished.starts)
    finished.run()
    assert sorted(finished.starts[before:]) == ["filter", "walk from 0"]
    finished.assert_equals(undisturbed)


def test_flipped_bits_are_never_read_as_a_result_and_one_run_heals_them_all(finished, undisturbed):
    results = sb.load("study", finished.out)
    for job in (*results.setting().products["nominal"].values(), results.cell("calm[seconds=0]").rollouts[7][0]):
        path = finished.out / f"_store/products/{results.record(job).digest}.safetensors"
        path.write_bytes(path.read_bytes()[:-1] + b"!")
    with pytest.raises(OSError, match="damaged"):
        results.product("nominal", 3)
    healed = finished.run()
    finished.assert_equals(undisturbed)
    assert all(healed.read(job) for job in healed.manifest.keys)


def test_a_checkpoint_cut_short_is_ignored(tmp_path):
    store = Store(tmp_path)
    store.write_checkpoint("key", b"the whole state")
    assert store.checkpoint("key") == b"the whole state"
    os.truncate(tmp_path / "_store/checkpoints/key", 40)
    assert store.checkpoint("key") is None


def test_a_changed_suite_keeps_the_earlier_run_until_it_is_pruned(finished, undisturbed, capsys):
    earlier, out = sb.load("study", finished.out).manifest.id, ["--out", str(finished.out)]
    assert len(finished.run("episodes=2").episodes) == 8
    assert_same_tables(sb.report("study", finished.out, run=earlier).folder, undisturbed.out / "study")
    assert len(sb.load("study", finished.out).episodes) == 8

    old, young, foreign = (finished.out / "_store" / name for name in ("products/old", "products/young", "notes.txt"))
    for path in (old, young, foreign):
        path.write_text("left behind")
        if path != young:
            os.utime(path, (0, 0))
    everything = files(finished)
    assert main(["store", "--keep", "1", *out]) == 0
    assert earlier in capsys.readouterr().out
    assert files(finished) == everything
    assert main(["store", "--prune", *out]) == 0
    assert files(finished) == everything - {old}
    assert main(["store", "--prune", "--keep", "1", *out]) == 0
    assert (finished.missing("episodes=2"), len(finished.missing())) == ([], 4)
    assert main(["store", "--prune", "--keep", "0", *out]) == 2
    assert main(["store", "study", "--prune", "--keep", "0", *out]) == 0
    assert files(finished) == {young, foreign, finished.out / "_store/FORMAT"}


def test_pruning_spares_the_jobs_of_an_interrupted_run(study, monkeypatch):
    write = Store.write

    def until_the_disk_is_full(store, *arguments):
        if len(files(study, "jobs/*")) == 3:
            raise OSError(28, "No space left on device")
        write(store, *arguments)

    monkeypatch.setattr(Store, "write", until_the_disk_is_full)
    assert main(study.command()[3:]) == 1
    for path in files(study):
        os.utime(path, (0, 0))
    assert main(["store", "--prune", "--keep", "1", "--out", str(study.out)]) == 0
    assert len(study.missing()) == 3


def test_pruning_keeps_the_last_good_run_behind_a_failed_one(finished):
    good = sb.load("study", finished.out).manifest.id
    with pytest.raises(sb.JobsFailed):
        finished.run("seeds=[3]", "learn.nominal={type: 'toys.py:Push', fails: true}")
    assert main(["store", "--prune", "--keep", "1", "--out", str(finished.out)]) == 0
    assert not finished.missing()
    assert len(sb.load("study", finished.out, run=good).episodes) == 16


def test_pruning_spares_a_run_that_is_under_way_although_a_later_one_has_ended(finished):
    store = Store(finished.out)
    started = sb.load("study", finished.out).manifest.model_copy(update={"ended": False})
    history.RunUnderWay(store, started).heartbeat()
    finished.run("episodes=2")
    assert main(["store", "--prune", "--keep", "1", "--out", str(finished.out)]) == 0
    assert not finished.missing()
    for path in files(finished):
        os.utime(path, (0, 0))
    assert main(["store", "--prune", "--keep", "1", "--out", str(finished.out)]) == 0
    assert len(finished.missing()) == 4


@pytest.mark.parametrize("url", ["sftp://host/store", "ftp://host/store", "filecache::s3://bucket/store"])
def test_a_store_that_cannot_keep_the_promises_is_refused_unopened(tmp_path, url):
    with pytest.raises(sb.BadInput, match="a store is a folder or an object store"):
        sb.plan("vehicle", out=tmp_path, store=url)


def test_credentials_in_the_url_are_refused_without_repeating_them(tmp_path):
    with pytest.raises(sb.BadInput, match="environment") as refused:
        sb.plan("vehicle", out=tmp_path, store="s3://me:hunter22@bucket/store")
    assert "hunter22" not in str(refused.value)


def test_a_store_of_format_1_opens_whole(tmp_path):
    """Never write this fixture again: it stands for the results that users have."""
    fixture = Path(__file__).with_name("format_1")
    out = shutil.copytree(fixture / "results", tmp_path / "results")
    results = sb.report("kept", out)
    for name in ("summary.csv", "episodes.csv"):
        expected = pd.read_csv(fixture / "expected" / name)
        pd.testing.assert_frame_equal(pd.read_csv(results.folder / name)[expected.columns], expected, rtol=1e-9)
    assert sb.load("kept", out, run=results.manifest.id).manifest.keys == results.manifest.keys
    assert len(mlflow_runs(out, "kept")) > len(results.cells)
    for name in results.cells:
        (trace,) = results.traces(name)
        np.testing.assert_allclose(results.product("nominal")(trace.states[:, 0]), trace.proposed[:, 0], atol=1e-6)
        assert results.task().allows(results.filter(name)(trace.states[:, 0], trace.proposed[:, 0]).action).all()
    for *_, node in results.trainings():
        assert isinstance(results.open(node), sb.Product | sb.Model)
