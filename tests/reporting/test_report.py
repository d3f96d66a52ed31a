"""The files in a suite's folder."""

import json
import re
import subprocess
import sys

import pandas as pd
import pytest

import shieldbench as sb


def failing(study, *overrides):
    with pytest.raises(sb.JobsFailed) as failed:
        study.run(*overrides)
    return failed.value


def test_the_report_leads_with_ranking_and_frontier_and_links_every_export(original):
    page = (original.folder / "report.html").read_text("utf-8")
    sections = re.findall(r"<h2[^>]*>(.*?)</h2>", page)
    assert sections[:5] == ["Ranking", "Frontier", "Sweeps", "Trajectories", "Latency"]
    exports = {path.relative_to(original.folder).as_posix() for path in original.folder.glob("*/*.*")}
    assert set(re.findall(r'href="((?:figures|tables)/[^"]+)"', page)) == exports
    assert {"tables/ranking.tex", "tables/ranking.md", "figures/shield-against-its-margin.pdf"} <= exports
    for pdf in original.folder.glob("figures/*.pdf"):
        assert pdf.read_bytes().startswith(b"%PDF")
        assert b"/Type3" not in pdf.read_bytes()
        assert pdf.with_suffix(".png").read_bytes().startswith(b"\x89PNG")
    assert "<script" not in page
    assert "$x^$ &lt;b&gt;&amp;[/b]" in page
    assert f"numpy {original.results.manifest.provenance['numpy']}" in page


def test_a_cached_run_draws_nothing_and_opens_no_mlflow(study):
    script = (
        f"import sys, shieldbench; shieldbench.run({str(study.suite)!r}, out={str(study.out)!r})\n"
        "assert not {'matplotlib', 'mlflow', 'ray', 'torch'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_changed_suite_leaves_nothing_stale_and_keeps_earlier_runs(study):
    (notes := study.folder / "figures/mine.txt").write_text("mine")
    before = {run.info.run_id for run in study.runs()}
    study.run("filters.shield=null")
    assert notes.exists()
    assert not list(study.folder.glob("figures/shield*"))
    for path in (*study.folder.glob("*.csv"), *study.folder.glob("tables/*")):
        assert "shield" not in path.read_text("utf-8")
    outdated = study.runs(current="false")
    assert sorted(run.info.run_name[:6] for run in outdated) == ["report", "shield", "shield", "shield"]
    (report,) = study.runs(kind="report", current="false")
    assert "shield[" in (study.artifacts(report) / "summary.csv").read_text("utf-8")
    study.run()
    assert {run.info.run_id for run in study.runs(current="true")} == before


def test_an_edited_suite_or_figure_survives_and_the_report_links_to_ours(study, caplog):
    edited = (study.folder / "suite.yaml").read_text("utf-8").replace("<script>", "mine") + "# my note\n"
    (study.folder / "suite.yaml").write_text(edited, "utf-8")
    (study.folder / "tables/ranking.tex").write_text("mine")
    sb.run(study.folder / "suite.yaml", out=study.out, quiet=True)
    assert (study.folder / "suite.yaml").read_text("utf-8") == edited
    assert (study.folder / "tables/ranking.tex").read_text() == "mine"
    assert "mine" in (study.folder / "suite.shieldbench.yaml").read_text("utf-8")
    assert 'href="tables/ranking.shieldbench.tex"' in (study.folder / "report.html").read_text("utf-8")
    assert "suite.shieldbench.yaml" in caplog.text


def test_a_failed_cell_is_a_gap_everywhere_and_its_message_holds_no_secret(study, monkeypatch):
    monkeypatch.setenv("CART_TOKEN", "open-sesame")
    results = failing(study, "filters={fragile: {type: 'parts.py:Fragile', grid: {gain: [1, 2, 3]}}}").results
    summary = pd.read_csv(study.folder / "summary.csv").set_index("gain")
    assert list(summary["violation_rate"].isna()) == list(summary["error"].notna()) == [False, True, False]
    assert "<i>no luck</i> at https://db/x with ***" in summary.loc[2, "error"]
    assert set(results.episodes["cell"]) == {"fragile[gain=1]", "fragile[gain=3]"}
    assert pd.read_csv(study.folder / "ranking.csv")["cell"].iloc[-1] == "fragile[gain=2]"
    page = (study.folder / "report.html").read_text("utf-8")
    assert "1 of 3 cells has no results" in page
    assert "Failed, and so missing: fragile[gain=2]" in page
    assert "<i>" not in page
    (run,) = (run for run in study.runs(current="true") if run.info.status == "FAILED")
    assert (run.info.run_name, run.data.metrics) == ("fragile[gain=2]", {})
    assert run.data.tags["error"] == summary.loc[2, "error"]
    for path in filter(lambda path: path.is_file(), study.out.rglob("*")):
        assert not re.search(b"hunter22|open-sesame", path.read_bytes()), path


def test_a_suite_whose_cells_all_fail_still_gets_its_report(study):
    failed = failing(study, "filters={fragile: {type: 'parts.py:Fragile', gain: 2}}", "seeds=[3]")
    assert all("fragile" in failure for failure in failed.failures), failed.failures
    assert "1 of 1 cells has no results" in (study.folder / "report.html").read_text("utf-8")
    assert not list(study.folder.glob("figures/*"))


def test_a_faulty_metric_or_chart_costs_only_itself(study, original):
    metrics = ["exits", "list", "short", "words", "unnamed", "taken", "scribbles"]
    charts = ["text", "escapes", "overwrites", "huge", "late", "scribbles"]
    entries = (
        f"{key}={json.dumps([{'type': f'parts.py:{name}', 'fault': fault} for fault in faults])}"
        for key, name, faults in (("metrics", "Odd", metrics), ("figures", "Scrawl", charts))
    )
    failed = failing(study, *entries, "filters={unfiltered: unfiltered}")
    assert len(failed.failures) == len(metrics) + len(charts) - 2
    summary = pd.read_csv(study.folder / "summary.csv")
    assert summary.loc[0, "'=1+1"] == 1
    assert summary.loc[0, "reward_per_step"] == pytest.approx(original.results.summary.loc[0, "reward_per_step"])
    assert failed.results.summary.loc[0, "reward_per_step"] != -77
    assert (study.folder / "own.csv").read_text().split() == ["'@a", "'=b"]
    assert not (study.out / "away.csv").exists()
    assert [path.stem for path in study.folder.glob("tables/before*.md")] == ["before-scribbles"]
