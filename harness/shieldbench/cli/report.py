"""Make the tables and figures again, from stored traces."""

from argparse import ArgumentParser, Namespace

from shieldbench.cli import _options


def add_arguments(parser: ArgumentParser) -> None:
    _options.suite(parser)
    _options.out(parser)
    _options.store(parser)
    _options.run(parser)
    _options.tracking_uri(parser)


def main(arguments: Namespace) -> int:
    from shieldbench import api
    from shieldbench.cli._ending import conclude

    options = {name: getattr(arguments, name) for name in ("store", "run", "tracking_uri")}
    return conclude(arguments, lambda: api.report(arguments.suite, arguments.out, **options))
