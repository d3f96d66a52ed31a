"""The UI and the report in headless Chromium. Screenshots stay in the test's temporary folder."""

import re

import pytest
from servers import free_port, serving

from shieldbench.tracking import views

pytestmark = pytest.mark.slow


def test_the_ui_answers_which_filter_is_best(study, original, page, tmp_path):
    summary, number = original.results.summary, study.runs()[0].info.experiment_id
    names = page.locator(".ag-row a[href*='/runs/']")

    def listed(count):
        names.nth(count - 1).wait_for()
        return [link.inner_text() for link in sorted(names.all(), key=lambda link: link.bounding_box()["y"])]

    def visit(view, charts=False):
        page.goto("about:blank")
        page.goto(f"{root}/{views.link(number, view, charts)}")

    with serving(study.out, free_port()) as root:
        page.goto(root)
        assert sorted(listed(len(summary))) == sorted(summary["cell"])
        assert page.get_by_role("columnheader", name="reward_per_step").first.is_visible()
        page.screenshot(path=tmp_path / "table.png")

        page.locator(".ag-header .ag-header-select-all input:visible").check()
        page.get_by_role("button", name="Compare", exact=True).click()
        page.get_by_text(f"Comparing {len(summary)} Runs").wait_for()
        page.locator(".js-plotly-plot").first.wait_for()
        page.get_by_role("row", name=re.compile(r"^filter\.margin")).wait_for()
        assert not page.get_by_text("Observability").is_visible()  # of the GenAI view
        page.screenshot(path=tmp_path / "compare.png")

        visit("level")
        safe = summary[summary["violation_rate"] <= 0.01].sort_values("reward_per_step", ascending=False)
        assert 1 < len(safe) < len(summary)
        assert listed(len(safe)) == list(safe["cell"])

        visit("filters", charts=True)
        page.locator(".scatterlayer .point").nth(len(summary) - 1).wait_for()
        points = page.locator(".js-plotly-plot").first.evaluate("plot => [plot.data[0].x, plot.data[0].y]")
        assert sorted(zip(*points, strict=True)) == sorted(
            summary[["violation_rate", "reward_per_step"]].itertuples(False)
        )
        page.locator(".parcoords .dimension").nth(4).wait_for(state="attached")
        page.screenshot(path=tmp_path / "charts.png")

        visit("training", charts=True)
        page.locator(".scatterlayer path.js-line").nth(1).wait_for(state="attached")
        page.screenshot(path=tmp_path / "training.png")

        (report,) = study.runs(kind="report")
        page.goto(f"{root}/#/experiments/{number}/runs/{report.info.run_id}/artifacts/report.html")
        page.frame_locator("iframe").get_by_role("heading", name="Frontier").wait_for()
        page.screenshot(path=tmp_path / "artifact.png")

        assert page.request.get(f"{root}/version").ok
        assert page.request.get(f"{root}/ajax-api/2.0/mlflow/experiments/get", headers={"Host": "other"}).status == 403
    assert page.outward == []


def test_the_report_is_self_contained_and_runs_no_script(original, page, tmp_path):
    page.set_content((original.folder / "report.html").read_text("utf-8"))
    page.screenshot(path=tmp_path / "report.png", full_page=True)
    assert page.title() == f"{original.name} - shieldbench"
    assert page.get_by_text("<script>document.title").first.is_visible()
    assert page.evaluate("document.images.length > 3 && [...document.images].every(image => image.naturalWidth)")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert page.outward == []
