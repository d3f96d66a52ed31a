"""Show a suite's jobs, what is cached, and what is refused and why."""

from argparse import ArgumentParser, Namespace

from shieldbench.cli import _options


def add_arguments(parser: ArgumentParser) -> None:
    _options.suite(parser)
    _options.overrides(parser)
    _options.selection(parser)
    _options.out(parser)
    _options.store(parser)


def main(arguments: Namespace) -> None:
    from shieldbench import api
    from shieldbench.cli._ending import print_skipped

    options = {name: getattr(arguments, name) for name in ("scenarios", "rerun", "store")}
    forecast = api.plan(arguments.suite, arguments.overrides, arguments.out, **options)
    for state, jobs in (("cached", forecast.cached), ("to run", forecast.missing)):
        for job in jobs:
            print(f"{state}   {job}")
    print_skipped(forecast.plan)
    counts = f"{len(forecast.missing)} jobs to run, {len(forecast.cached)} cached"
    print(f"{forecast.plan.name}: {len(forecast.plan.cells)} cells, {counts}")
