"""Run a suite; jobs that are stored already are skipped."""

from argparse import ArgumentParser, Namespace

from shieldbench.cli import _options


def add_arguments(parser: ArgumentParser) -> None:
    _options.suite(parser)
    _options.overrides(parser)
    _options.out(parser)
    parser.add_argument("--workers", type=int, metavar="N", help="cores to use (default: all)")
    parser.add_argument("--address", metavar="RAY", help="a Ray cluster to use instead of a private one")
    _options.tracking_uri(parser)


def main(arguments: Namespace) -> int:
    from shieldbench import api
    from shieldbench.cli._ending import conclude

    options = {name: getattr(arguments, name) for name in ("workers", "address", "tracking_uri")}
    return conclude(arguments, lambda: api.run(arguments.suite, arguments.overrides, arguments.out, **options))
