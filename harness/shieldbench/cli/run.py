"""Run a suite; jobs that are stored already are skipped."""

from argparse import ArgumentParser, Namespace

from shieldbench.cli import _options


def add_arguments(parser: ArgumentParser) -> None:
    _options.suite(parser)
    _options.overrides(parser)
    _options.selection(parser)
    _options.out(parser)
    parser.add_argument("--workers", type=int, metavar="N", help="cores to use (default: all)")
    parser.add_argument("--address", metavar="RAY", help="a Ray cluster to use instead of a private one")
    _options.store(parser)
    _options.tracking_uri(parser)
    parser.add_argument(
        "--patience",
        type=float,
        metavar="SECONDS",
        help="how long a job may show no progress (default: 10 minutes for a step of a rollout, else 6 hours)",
    )


def main(arguments: Namespace) -> int:
    from shieldbench import api
    from shieldbench.cli._ending import conclude

    names = ("scenarios", "rerun", "workers", "address", "store", "tracking_uri", "patience")
    options = {name: getattr(arguments, name) for name in names}
    return conclude(arguments, lambda: api.run(arguments.suite, arguments.overrides, arguments.out, **options))
