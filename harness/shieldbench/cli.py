"""The command line. Exit status: 0 all done, 1 some job failed, 2 bad input."""

import argparse
import inspect
import json
import shlex
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import Console

from shieldbench import api, registry
from shieldbench.errors import BadInput, choices
from shieldbench.planning import source
from shieldbench.planning.plan import Plan

if TYPE_CHECKING:
    from shieldbench.reporting.results import Results

MOST_FAILURES_SHOWN = 10


def main(argv: Sequence[str] | None = None) -> int:
    parser = _parser()
    arguments, rest = parser.parse_known_args(argv)  # overrides may also follow the options
    if rest and ("overrides" not in arguments or any(word.startswith("-") for word in rest)):
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    if rest:
        arguments.overrides += rest
    try:
        status: int = arguments.command(arguments) or 0
    except BadInput as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("Interrupted. Finished jobs are kept: the same command resumes.", file=sys.stderr)
        return 130
    return status


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("shieldbench", description="Compare safety filters on identical episodes.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    run, plan, listing, report, ui = made = [
        commands.add_parser(name, help=command.__doc__, description=command.__doc__)
        for name, command in _COMMANDS.items()
    ]
    for subparser, command in zip(made, _COMMANDS.values(), strict=True):
        subparser.set_defaults(command=command)
    for subparser in (run, plan, report):
        subparser.add_argument("suite", metavar="SUITE", help="a shipped name or the path of a YAML file")
    for subparser in (run, plan):
        subparser.add_argument("overrides", nargs="*", default=[], metavar="key=value", help="such as seeds=1")
    for subparser in (run, plan, report, ui):
        subparser.add_argument("--out", default="results", metavar="DIR", help="the results folder (default: results)")
    run.add_argument("--workers", type=int, metavar="N", help="jobs at a time (default: one per core)")
    run.add_argument("--address", metavar="RAY", help="a Ray cluster to use instead of a private one")
    for subparser in (run, report):
        subparser.add_argument("--tracking-uri", metavar="URI", help="an MLflow server to use instead of DIR/mlflow.db")
    listing.add_argument("kind", nargs="?", metavar="KIND", help="such as filter, task or suite")
    ui.add_argument("--port", type=int, default=5000, metavar="P", help="(default: 5000)")
    return parser


def _run(arguments: argparse.Namespace) -> int:
    """Run a suite; jobs that are stored already are skipped."""
    return _conclude(
        arguments,
        lambda: api.run(
            arguments.suite,
            arguments.overrides,
            arguments.out,
            workers=arguments.workers,
            address=arguments.address,
            tracking_uri=arguments.tracking_uri,
        ),
    )


def _report(arguments: argparse.Namespace) -> int:
    """Make the tables and figures again, from stored traces."""
    return _conclude(arguments, lambda: api.report(arguments.suite, arguments.out, tracking_uri=arguments.tracking_uri))


def _conclude(arguments: argparse.Namespace, work: "Callable[[], Results]") -> int:
    try:
        results, failures = work(), []
    except api.JobsFailed as failed:
        results, failures = failed.results, failed.failures
    from shieldbench.reporting.terminal import print_summary
    from shieldbench.reporting.tracking import Tracking

    print_summary(Console(), results.summary)
    _print_skipped(results.plan)
    folder = Path(arguments.out, results.plan.name)
    print(f"\nReport: {folder / 'report.html'}")
    if arguments.tracking_uri:
        print(f"MLflow: {Tracking(results.out, arguments.tracking_uri).address}")
    else:
        print(f"MLflow: shieldbench ui --out {shlex.quote(arguments.out)}")
    for failure in failures[:MOST_FAILURES_SHOWN]:
        print(f"failed: {failure}", file=sys.stderr)
    if len(failures) > MOST_FAILURES_SHOWN:
        print(f"and {len(failures) - MOST_FAILURES_SHOWN} more, listed in the report", file=sys.stderr)
    if (folder / "failures.log").exists():
        print(f"Tracebacks: {folder / 'failures.log'}", file=sys.stderr)
    return 1 if failures else 0


def _print_skipped(plan: Plan) -> None:
    for skipped in plan.skipped:
        print(f"refused  {skipped.setting}/{skipped.label}: {skipped.reason}")


def _plan(arguments: argparse.Namespace) -> None:
    """Show a suite's jobs, what is cached, and what is refused and why."""
    forecast = api.plan(arguments.suite, arguments.overrides, arguments.out)
    for state, jobs in (("cached", forecast.cached), ("to run", forecast.missing)):
        for job in jobs:
            print(f"{state}   {job}")
    _print_skipped(forecast.plan)
    counts = f"{len(forecast.missing)} jobs to run, {len(forecast.cached)} cached"
    print(f"{forecast.plan.name}: {len(forecast.plan.cells)} cells, {counts}")


def _list(arguments: argparse.Namespace) -> None:
    """List the plugins with their parameters, and the shipped suites."""
    catalogue = registry.catalogue()
    kinds = [*sorted(catalogue.plugins), "suite"]
    wanted = [kind for kind in kinds if arguments.kind in (None, kind, f"{kind}s")]
    if not wanted:
        raise BadInput(f"unknown kind '{arguments.kind}'; {choices(arguments.kind, kinds)}")
    for kind in wanted:
        print(f"{kind}:")
        for name, classes in sorted(catalogue.of_kind(kind).items()):
            for cls in classes:
                print(f"  {name}: {(inspect.getdoc(cls) or '').partition(chr(10))[0]}")
                for parameter, field in cls.model_fields.items():
                    default = (
                        "(required)"
                        if field.is_required()
                        else json.dumps(registry.describe(field.get_default(call_default_factory=True)))
                    )
                    print(f"      {parameter} = {default}{f'  # {field.description}' if field.description else ''}")
        for name in source.shipped() if kind == "suite" else ():
            print(f"  {name}: {source.read(name).tree.get('description', '')}")
    for problem in catalogue.broken:
        print(f"warning: {problem}", file=sys.stderr)


def _ui(arguments: argparse.Namespace) -> None:
    """Serve MLflow's UI on the results."""
    from shieldbench.reporting.tracking import Tracking

    Tracking(Path(arguments.out)).serve(arguments.port)


_COMMANDS = {"run": _run, "plan": _plan, "list": _list, "report": _report, "ui": _ui}
