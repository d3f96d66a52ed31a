"""Show the runs in the store and its size, and prune it."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from shieldbench.cli import _options
from shieldbench.errors import BadInput, choices


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("suite", nargs="?", metavar="NAME", help="the name of one suite (default: all)")
    _options.out(parser)
    _options.store(parser)
    parser.add_argument("--prune", action="store_true", help="delete the files that no run needs")
    parser.add_argument("--keep", type=int, metavar="N", help="forget the runs before the N latest complete ones")


def main(arguments: Namespace) -> None:
    from rich.filesize import decimal

    from shieldbench.results.history import StoreUsage
    from shieldbench.store.store import Store

    suite = arguments.suite
    keep = arguments.keep
    if keep is not None and keep < (0 if suite else 1):
        raise BadInput("--keep must be at least 1, or 0 to forget the one suite that you name")
    store = Store(Path(arguments.out), arguments.store)
    if not store.exists:
        raise BadInput(f"there is no store at {store.address}; give --out or --store")
    usage = StoreUsage(store)
    names = {use.manifest.plan.name for use in usage.uses}
    if suite and suite not in names:
        raise BadInput(f"the store holds no suite '{suite}'; {choices(suite, names)}")
    if arguments.prune:
        print(f"Freed {decimal(usage.prune(keep, suite))}.")
        usage = StoreUsage(store)
    for use in sorted(usage.uses, key=lambda use: use.manifest.plan.name):
        run = use.manifest
        if suite in (None, run.plan.name):
            ending = f"{len(run.failures)} jobs failed" if run.failures else "done"
            state = ending if run.ended else "unfinished"
            when = run.time.astimezone().strftime("%Y-%m-%d %H:%M")
            size = decimal(usage.size(use.files))
            print(f"{run.id}  {when}  {size:>9}  {run.plan.name}: {len(run.plan.cells)} cells, {state}")
    print(f"{store.address}: {decimal(usage.size(usage.sizes))} in all; runs share the jobs they have in common")
    for kept in [None, 1] if keep is None else [keep]:
        freed = usage.size(usage.spare(kept, suite))
        if freed:
            print(f"--prune{'' if kept is None else f' --keep {kept}'} would free {decimal(freed)}")
