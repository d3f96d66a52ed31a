"""Puts the report together from the charts of each scenario."""

import base64
import itertools
import re
import typing
import warnings
from collections.abc import Iterator
from pathlib import Path

import jinja2
import matplotlib.style
import pandas as pd

from shieldbench import registry
from shieldbench.contracts.evaluation import Section
from shieldbench.reporting import formats
from shieldbench.reporting.page import STYLE, Item, Page
from shieldbench.results.results import Results
from shieldbench.results.tables import SUMMARY_COLUMNS

SECTIONS: tuple[Section, ...] = typing.get_args(Section)
HEADLINE = [
    "cell",
    "episodes",
    "violation_rate",
    "violation_rate_upper",
    "failure_rate",
    "return",
    "reward_per_step",
    "intervention_rate",
    "correction",
    "infeasible_rate",
    "unsafe_start_rate",
    "model_calls",
]
SUMMARY_CAPTION = (
    "Rates are shares of steps; the failure rate is the share of episodes with a violation. "
    "The upper bound ends a 95% interval that is clustered by seed and episode. Model calls are per step."
)


def compose(results: Results, suite: str) -> dict[str, bytes]:
    """By file name: the report, and each of its figures and tables."""
    scenarios = list(dict.fromkeys(setting.scenario for setting in results.settings.values()))
    sections: dict[Section, list[Item]] = {section: [] for section in SECTIONS}
    with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        for scenario in scenarios:
            for section, page in _pages(results, scenario):
                for item in page.items:
                    item.title = f"{scenario}: {item.title}" if len(scenarios) > 1 else item.title
                    sections[section].append(item)

    items = [item for section in sections.values() for item in section]
    contents = {
        file: formats.csv(pd.concat([item.rows for item in items if item.file == file], ignore_index=True))
        for file in dict.fromkeys(item.file for item in items if item.file)
    }
    stems: dict[str, Item] = {}
    for item in items:
        words = "-".join(re.findall(r"[^\W_]+", item.title.lower()))[:60] or "untitled"
        stem = f"{'tables' if item.table else 'figures'}/{words}"
        numbered = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
        item.stem = next(free for free in numbered if free not in stems)
        stems[item.stem] = item
        contents |= {f"{item.stem}.{suffix}": content for suffix, content in item.exports.items()}
    return contents | {"report.html": _html(results, sections, suite).encode()}


def _pages(results: Results, scenario: str) -> Iterator[tuple[Section, Page]]:
    part, shown = results.of_scenario(scenario), set[str]()
    for entry in next(iter(part.settings.values())).figures:
        with results.isolating(f"figure {entry['type']}"):
            chart, page = registry.instantiate("figure", entry), Page()
            if chart.section not in SECTIONS:
                raise ValueError(f"its section must be one of: {', '.join(SECTIONS)}")
            chart.draw(results.of_scenario(scenario), page)
            page.export()
            shown.update(name for item in page.items if item.rows is not None for name in item.rows.columns)
            yield chart.section, page

    audits, learning, rest, summary = Page(), Page(), Page(), part.summary
    audits.table("Guarantees", part.guarantees, file="guarantees.csv")
    learning.table("Learned products", part.products, file="products.csv")
    rest.table("Summary", summary[HEADLINE], SUMMARY_CAPTION)
    further = list(summary.columns)[list(summary.columns).index(SUMMARY_COLUMNS[-1]) + 1 :]
    further = [name for name in further if name not in shown]
    rest.table("Further columns", summary[["cell", *further]].dropna(how="all", subset=further))
    skipped = [skip.model_dump() for skip in part.plan.skipped if skip.setting in part.settings]
    rest.table("Not run", pd.DataFrame(skipped), "These parts do not suit the task or the belief.", "skipped.csv")
    own: dict[Section, Page] = {"Audits": audits, "Learning": learning, "Further results": rest}
    for section, page in own.items():
        page.export()
        yield section, page


def _html(results: Results, sections: dict[Section, list[Item]], suite: str) -> str:
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters["base64"] = lambda png: base64.b64encode(png).decode()
    return environment.from_string(Path(__file__).with_name("report.html").read_text("utf-8")).render(
        plan=results.plan,
        missing=len(results.failed),
        failures=results.failures,
        sections={name: items for name, items in sections.items() if items},
        provenance=results.manifest.provenance,
        suite=suite,
    )
