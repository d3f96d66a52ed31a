"""Serve MLflow's UI on the results."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from shieldbench.cli import _options


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("suite", nargs="?", metavar="NAME", help="the suite to open on (default: the latest)")
    _options.out(parser)
    parser.add_argument("--port", type=int, default=5000, metavar="P", help="(default: 5000)")
    parser.add_argument("--open", action="store_true", help="also open it in the browser")


def main(arguments: Namespace) -> None:
    from shieldbench.tracking.ui import serve

    serve(Path(arguments.out), arguments.port, arguments.suite, arguments.open)
