"""Puts the report together from the charts."""

import base64
import itertools
import re
import typing
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

import jinja2
import matplotlib.style
import pandas as pd

from shieldbench import registry
from shieldbench.contracts.evaluation import Section
from shieldbench.digests import digest_data
from shieldbench.reporting import formats
from shieldbench.reporting.page import STYLE, Item, Page
from shieldbench.results.results import Results
from shieldbench.results.tables import SCOPE, SUMMARY_COLUMNS

SECTIONS: tuple[Section, ...] = typing.get_args(Section)
HEADLINE = [
    "cell",
    "episodes",
    "failure_rate",
    "failure_rate_lower",
    "failure_rate_upper",
    "across_seeds_failure_rate_upper",
    "violation_rate",
    "violation_rate_lower",
    "violation_rate_upper",
    "return",
    "reward_per_step",
    "intervention_rate",
    "correction",
    "infeasible_rate",
    "unsafe_start_rate",
    "model_calls",
    SCOPE,
]
SUMMARY_CAPTION = (
    "The failure rate is the share of episodes with a violation; the other rates are shares of steps. The bound "
    "across seeds also allows for seeds that were not trained, so only more seeds lower it. Model calls are per step."
)

Sections = dict[Section, list[Item]]


def compose(results: Results, suite: str, place: Callable[[str, bytes], str]) -> dict[str, bytes]:
    """By file name: the report, and each of its figures and tables.

    Args:
        results: What to show.
        suite: Its YAML.
        place: From a file's name and content to the path that it will get, for the report's links.
    """
    sections = _sections(results)
    items = [item for section in sections.values() for item in section]
    contents = {}
    for file in dict.fromkeys(item.file for item in items if item.file):
        contents[file] = formats.csv(pd.concat([item.rows for item in items if item.file == file], ignore_index=True))
    stems: set[str] = set()
    for item in items:
        stem = _new_stem(item, stems)
        stems.add(stem)
        for suffix, content in item.exports.items():
            contents[f"{stem}.{suffix}"] = content
            item.links[suffix] = place(f"{stem}.{suffix}", content)
    return contents | {"report.html": _html(results, sections, suite).encode()}


def _new_stem(item: Item, taken: set[str]) -> str:
    words = "-".join(re.findall(r"[^\W_]+", item.title.lower()))[:60] or "untitled"
    stem = f"{'tables' if item.table else 'figures'}/{words}"
    numbered = (f"{stem}-{number}" for number in itertools.count(2))
    return next(free for free in itertools.chain([stem], numbered) if free not in taken)


def _sections(results: Results) -> Sections:
    """What spans the suite comes first in each section, and then each scenario's part."""
    sections: Sections = {section: [] for section in SECTIONS}
    scenarios = list(dict.fromkeys(setting.scenario for setting in results.settings.values()))
    with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        of_suite = list(_charts(results, None))
        for section, page in of_suite:
            sections[section] += page.items
        for scenario in scenarios:
            pages = list(_charts(results, scenario))
            pages += _own_tables(results.of_scenario(scenario), [page for _, page in of_suite + pages])
            for section, page in pages:
                for item in page.items:
                    item.title = f"{scenario}: {item.title}" if len(scenarios) > 1 else item.title
                    sections[section].append(item)
    return sections


def _charts(results: Results, scenario: str | None) -> Iterator[tuple[Section, Page]]:
    """The pages of one scenario's charts, or of those whose scope is the suite."""
    settings = [setting for setting in results.settings.values() if scenario in (None, setting.scenario)]
    entries = {digest_data(entry): entry for setting in settings for entry in setting.figures}
    for entry in entries.values():
        with results.isolating(f"figure {entry['type']}"):
            chart = registry.instantiate("figure", entry)
            if chart.section not in SECTIONS:
                raise ValueError(f"its section must be one of: {', '.join(SECTIONS)}")
            if chart.scope not in ("scenario", "suite"):
                raise ValueError("its scope must be one of: scenario, suite")
            if chart.scope == ("suite" if scenario is None else "scenario"):
                page = Page()
                chart.draw(results.of_scenario(scenario), page)
                page.export()
                yield chart.section, page


def _own_tables(results: Results, charts: list[Page]) -> list[tuple[Section, Page]]:
    """The tables of a scenario that no chart makes. They leave out further columns that the `charts` show."""
    audits = Page()
    audits.table("Guarantees", results.guarantees, file="guarantees.csv")
    learning = Page()
    learning.table("Learned products", results.products, file="products.csv")

    summary = results.summary
    shown = {name for page in charts for item in page.items if item.rows is not None for name in item.rows.columns}
    after_the_last = list(summary.columns).index(SUMMARY_COLUMNS[-1]) + 1
    further = [name for name in summary.columns[after_the_last:] if name not in shown]
    skipped = [skip.model_dump() for skip in results.plan.skipped if skip.setting in results.settings]
    rest = Page()
    rest.table("Summary", summary[HEADLINE], SUMMARY_CAPTION)
    rest.table("Further columns", summary[["cell", *further, SCOPE]].dropna(how="all", subset=further))
    rest.table("Not run", pd.DataFrame(skipped), "These parts do not suit the task or the belief.", "skipped.csv")

    pages: list[tuple[Section, Page]] = [("Audits", audits), ("Learning", learning), ("Further results", rest)]
    for _, page in pages:
        page.export()
    return pages


def _html(results: Results, sections: Sections, suite: str) -> str:
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters["base64"] = lambda png: base64.b64encode(png).decode()
    template = environment.from_string(Path(__file__).with_name("report.html").read_text("utf-8"))
    return template.render(
        plan=results.plan,
        missing=len(results.failed),
        failures=results.failures,
        sections={name: items for name, items in sections.items() if items},
        provenance=results.manifest.provenance,
        suite=suite,
    )
