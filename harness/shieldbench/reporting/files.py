"""The files in a suite's folder."""

import re
from pathlib import Path
from typing import Any

import matplotlib
import pandas as pd
import yaml

from shieldbench import registry
from shieldbench.execution.store import write_atomically
from shieldbench.reporting.page import STYLE, Page, render
from shieldbench.reporting.results import Results
from shieldbench.reporting.tables import SUMMARY_COLUMNS

HEADLINE = [
    "cell",
    "episodes",
    "violation_rate",
    "violation_rate_upper",
    "failure_rate",
    "reward_per_step",
    "intervention_rate",
    "correction",
    "infeasible_rate",
    "model_calls",
    "latency_p50_ms",
    "latency_p99_ms",
    "delta_claimed",
    "delta_measured",
    "verdict",
]
SUMMARY_CAPTION = (
    "Rates are shares of steps; the failure rate is the share of episodes with a violation. "
    "The upper bound ends a 95% interval that is clustered by seed and episode. Model calls are per step."
)


def write_files(results: Results) -> list[Path]:
    """Write the tables, figures and report."""
    suite = yaml.safe_dump(results.plan.suite, sort_keys=False, allow_unicode=True, default_flow_style=None, width=110)
    contents = {
        "suite.yaml": suite.encode(),
        "summary.csv": _csv(results.summary),
        "episodes.csv": _csv(results.episodes),
    }
    scenarios = list(dict.fromkeys(setting.scenario for setting in results.settings.values()))
    with matplotlib.rc_context(STYLE):
        pages = {name: _draw(results.of_scenario(name)) for name in scenarios}
    tables = [item for page in pages.values() for item in page.items if item.file]
    for file in dict.fromkeys(item.file for item in tables):
        contents[file] = _csv(pd.concat([item.table for item in tables if item.file == file]))
    figures = [(name, item) for name, page in pages.items() for item in page.items if item.png]
    for index, (scenario, item) in enumerate(figures, start=1):
        words = re.findall(r"[^\W_]+", f"{scenario if len(pages) > 1 else ''} {item.title}".lower())
        contents[f"figures/{index:02}-{'-'.join(words)[:60]}.png"] = item.png

    notices = Page()
    failures = [(results.plan.graph[node].name, reason) for node, reason in results.manifest.failures.items()]
    failures += [("report", error) for error in results.errors]
    notices.table(
        "Failed", pd.DataFrame(failures, columns=["job", "reason"]), "Cells that depend on these are missing."
    )
    sections = pages if len(pages) > 1 else {"": pages[scenarios[0]]}
    contents["report.html"] = render(results.plan.name, results.plan.description, {" ": notices} | sections).encode()

    listing = results.folder / ".files"  # so that the outdated ones go, and no file of the user's
    outdated = set(listing.read_text("utf-8").splitlines()) - contents.keys() if listing.exists() else set()
    for name, content in contents.items():
        write_atomically(results.folder / name, content)
    for name in outdated:
        (results.folder / name).unlink(missing_ok=True)
    write_atomically(listing, "\n".join(contents).encode())
    return [results.folder / name for name in contents]


def _draw(results: Results) -> Page:
    page, summary = Page(), results.summary
    page.table("Summary", summary[HEADLINE], SUMMARY_CAPTION)
    skipped = [skip.model_dump() for skip in results.plan.skipped if skip.setting in results.settings]
    page.table("Not run", pd.DataFrame(skipped), "These parts do not suit the task or the belief.", "skipped.csv")
    page.table("Guarantees", results.guarantees, file="guarantees.csv")
    for entry in next(iter(results.settings.values())).figures:
        with results.isolating(f"figure {entry['type']}"):
            part = Page()
            registry.instantiate("figure", entry).draw(results, part)
            part.rasterise()
            page.items += part.items
    further = list(summary.columns)[list(summary.columns).index(SUMMARY_COLUMNS[-1]) + 1 :]
    if summary[further].notna().any(axis=None):
        page.table("Further columns", summary[["cell", *further]])
    page.table("Learned products", results.products, file="products.csv")
    return page


def _csv(table: pd.DataFrame) -> bytes:
    texts = {str(name): column.map(_as_text) for name, column in table.items() if column.dtype.kind not in "fiub"}
    return table.assign(**texts).to_csv(index=False).encode()


def _as_text(value: Any) -> Any:
    """Keep a spreadsheet from reading text as a formula."""
    return f"'{value}" if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")) else value
