"""Serve MLflow's UI on the results."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from shieldbench.cli import _options


def add_arguments(parser: ArgumentParser) -> None:
    _options.out(parser)
    parser.add_argument("--port", type=int, default=5000, metavar="P", help="(default: 5000)")


def main(arguments: Namespace) -> None:
    from shieldbench.reporting.tracking import Tracking

    Tracking(Path(arguments.out)).serve(arguments.port)
