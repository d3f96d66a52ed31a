"""Whole runs on real Ray and MLflow."""

import shutil

import numpy as np
import pandas as pd
import pytest

import shieldbench as sb
from shieldbench.cli import main
from shieldbench.tracking.tracking import Tracking

pytestmark = pytest.mark.usefixtures("cluster")


@pytest.fixture
def run(cart_suite, tmp_path):
    return lambda *overrides: sb.run(cart_suite, overrides, tmp_path / "out", quiet=True)


def mlflow_runs(out):
    with Tracking(out)._client() as client:
        return client, client.search_runs([client.get_experiment_by_name("cart").experiment_id])


def test_cells_meet_the_same_episodes_and_short_ones_are_prefixes(run):
    results = run("horizon=300", "filters={long: unfiltered, short: {type: unfiltered, episodes: 2, horizon: 9}}")
    (long,), (short,), (other,) = results.traces("long", 7), results.traces("short", 7), results.traces("long", 3)
    np.testing.assert_array_equal(short.states, long.states[:2, :10])
    assert len(np.unique(np.concatenate([long.states[:, 0, 0], other.states[:, 0, 0]]))) == 8


def test_tables_agree_with_the_traces_and_the_files(run):
    results = run("metrics=[chatter]")
    row = results.summary.set_index("cell").loc["unfiltered"]
    positions = np.concatenate([results.traces("unfiltered", seed)[0].states[:, 1:, 0] for seed in (3, 7)])
    assert (row["episodes"], row["steps"], row["failure_rate"], row["chatter"]) == (8, 240, 1, 0)
    assert row["violation_rate"] == pytest.approx((positions > 1).mean())
    assert row["reward_per_step"] == pytest.approx(positions.mean())
    assert row[["model_calls", "margin", "delta_claimed", "verdict"]].isna().all()
    shielded = results.summary[results.summary["label"] == "shield"]
    assert list(shielded["margin"]) == [0.1, 0.2]
    assert shielded["model_calls"].between(75, 150).all()
    for name in ("summary", "episodes"):
        pd.testing.assert_frame_equal(
            pd.read_csv(results.folder / f"{name}.csv"), getattr(results, name), check_dtype=False
        )
    logged = {one.info.run_name: one.data for one in mlflow_runs(results.out)[1]}
    assert logged["unfiltered"].metrics["return"] == row["return"]
    assert "model_calls" not in logged["unfiltered"].metrics
    assert logged["shield[margin=0.2]"].params["filter.margin"] == "0.2"
    assert results.filter("shield[margin=0.1]", seed=7)([0.9, 1.0], [1.0]).action == -1
    assert results.product("backup", seed=3)(np.zeros((5, 2))).shape == (5, 1)
    with pytest.raises(sb.BadInput, match="several cells"):
        results.filter("shield")


def test_the_runner_applies_the_action_of_an_infeasible_step(run):
    results = run("filters={quitter: {type: 'parts.py:Faulty', fault: gives up}}")
    assert (results.traces("quitter")[0].actions == -0.5).all()
    assert results.summary.loc[0, "infeasible_rate"] == 1


def test_crashing_early_does_not_pay(run):
    lasting, crashing = (run(f"task.crash_at={at}").summary.loc[0] for at in (1e9, 1.0))
    assert crashing["steps"] == lasting["steps"]
    assert crashing["violation_rate"] >= lasting["violation_rate"]
    assert crashing["return"] < lasting["return"]


def test_a_failure_blocks_only_its_dependants(run, cart_suite, tmp_path, capsys):
    faults = "filters.faulty={type: 'parts.py:Faulty', grid: {fault: [nan, bounds, crash]}}"
    overrides = ["learn.backup.fails=true", "seeds=1", faults]
    assert main(["run", str(cart_suite), *overrides, "--out", str(tmp_path / "out")]) == 1
    message = capsys.readouterr().err
    assert all(word in message for word in ("out of luck", "blocked by", "[nan]", "1.000000001", "crashed"))
    assert list(pd.read_csv(tmp_path / "out/cart/summary.csv").dropna(subset="steps")["label"]) == ["unfiltered"]
    assert "Traceback" in (tmp_path / "out/cart/failures.log").read_text()
    assert sorted(sb.plan(cart_suite, overrides, tmp_path / "out").cached) == [
        "learn.nominal (seed 0)",
        "roll out unfiltered (seed 0)",
    ]


def test_keys_follow_content_and_source_but_not_labels(run, cart_suite, tmp_path):
    def missing(*overrides):
        return sb.plan(cart_suite, overrides, tmp_path / "out").missing

    parts, helper = tmp_path / "parts.py", tmp_path / "cart_helper.py"
    helper.write_text("GAIN = 1\n")
    parts.write_text(parts.read_text() + "\ndef unused():\n    import cart_helper\n")
    results = run()
    assert missing("name=other", "filters={renamed: unfiltered}", "metrics=[chatter]") == []
    assert missing("learn.brake=${learn.backup}", "filters.shield.backup=brake") == []
    assert missing("filters.new=backup") == ["roll out new (seed 3)", "roll out new (seed 7)"]
    assert len(missing("plant.std=0.02")) == 6
    parts.write_text("# a comment\n" + parts.read_text())
    assert missing() == []

    damaged = results.record(results.cell("unfiltered").rollouts[3][0]).digest
    (tmp_path / f"out/_store/products/{damaged}.safetensors").write_bytes(b"cut short")
    assert missing() == ["roll out unfiltered (seed 3)"]
    helper.write_text("GAIN = 2\n")
    assert len(missing()) == 8


def test_report_needs_no_plugin_file_and_survives_a_move(run, tmp_path):
    before = run("description=<script>alert(1)</script> $x^$")
    summary, count = before.summary, len(mlflow_runs(tmp_path / "out")[1])
    moved = shutil.move(tmp_path / "out", tmp_path / "moved here 100%")
    (tmp_path / "parts.py").unlink()
    pd.testing.assert_frame_equal(sb.report("cart", moved).summary, summary)
    assert "<script>" not in (moved / "cart/report.html").read_text()
    client, runs = mlflow_runs(moved)
    assert len(runs) == count
    (report,) = (one for one in runs if one.data.tags["kind"] == "report")
    assert "report.html" in [file.path for file in client.list_artifacts(report.info.run_id)]


def test_an_unknown_store_format_is_refused(tmp_path):
    (tmp_path / "_store").mkdir()
    (tmp_path / "_store/FORMAT").write_text("99")
    with pytest.raises(sb.BadInput, match="format 99"):
        sb.run("vehicle", out=tmp_path)


def test_code_edited_during_a_run_is_not_stored_under_the_old_key(run, tmp_path):
    (tmp_path / "restless.py").write_text(
        "import pathlib, numpy as np, shieldbench as sb\nfrom toys import Constant\n"
        "class Edits(sb.Learner):\n"
        "    def build(self) -> sb.Policy:\n"
        "        parts = pathlib.Path(__file__).with_name('parts.py')\n"
        "        parts.write_text(parts.read_text().replace('0.1 * np', '0.2 * np'))\n"
        "        return Constant(np.ones(1))\n"
    )
    shutil.copy(tmp_path / "parts.py", tmp_path / "toys.py")
    with pytest.raises(sb.JobsFailed, match="code changed") as failed:
        run("learn={nominal: 'restless.py:Edits'}", "filters.shield=null")
    assert not failed.value.results.cells
