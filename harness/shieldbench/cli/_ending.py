"""What a run or a report prints when it ends."""

import shlex
import sys
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import Console

from shieldbench.api import JobsFailed
from shieldbench.planning.plan import Plan

if TYPE_CHECKING:
    from shieldbench.results.results import Results

MOST_SHOWN = 10


def conclude(arguments: Namespace, work: Callable[[], Results]) -> int:
    """Do the work, print its summary and where its files are, and return the exit status."""
    failures: list[str] = []
    try:
        results = work()
    except JobsFailed as failed:
        results = failed.results
        failures = failed.failures
    from shieldbench.reporting.folder import TRACEBACKS, Folder
    from shieldbench.reporting.formats import printable
    from shieldbench.reporting.terminal import print_summary
    from shieldbench.tracking.tracking import Tracking

    print_summary(Console(), results.summary)
    print_skipped(results.plan, MOST_SHOWN)
    folder = Folder(Path(arguments.out, results.folder.relative_to(results.out)))
    print(f"\nReport: {folder.find('report.html')}")
    if results.folder.parent != results.out:
        print("This is an earlier run, so MLflow was left as it is.")
    elif arguments.tracking_uri:
        print(f"MLflow: {Tracking(results.out, arguments.tracking_uri).address}")
    else:
        print(f"MLflow: {shlex.join(['shieldbench', 'ui', results.plan.name, '--out', arguments.out])}")
    for failure in failures[:MOST_SHOWN]:
        print(f"failed: {printable(failure)}", file=sys.stderr)
    if len(failures) > MOST_SHOWN:
        print(f"and {len(failures) - MOST_SHOWN} more, listed in the report", file=sys.stderr)
    tracebacks = folder.find(TRACEBACKS)
    if tracebacks:
        print(f"Tracebacks: {tracebacks}", file=sys.stderr)
    return 1 if failures else 0


def print_skipped(plan: Plan, most: int | None = None) -> None:
    """The parts of the suite that do not run, and why."""
    shown = plan.skipped[:most]
    for skipped in shown:
        print(f"refused  {skipped.setting}/{skipped.label}: {skipped.reason}")
    if len(shown) < len(plan.skipped):
        print(f"and {len(plan.skipped) - len(shown)} more, listed in the report")
