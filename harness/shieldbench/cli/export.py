"""Write a filter and its products to a folder that loads without Ray or MLflow."""

from argparse import ArgumentParser, Namespace

from shieldbench.cli import _options


def add_arguments(parser: ArgumentParser) -> None:
    _options.suite(parser)
    parser.add_argument("cell", metavar="FILTER", help="a label, or a cell's name if the label has a grid")
    parser.add_argument("folder", metavar="FOLDER", help="a new folder")
    parser.add_argument("--seed", type=int, metavar="N", help="whose products to take (default: the first)")
    parser.add_argument("--scenario", metavar="NAME", help="if the suite has several")
    _options.out(parser)
    _options.store(parser)
    _options.run(parser)


def main(arguments: Namespace) -> None:
    from shieldbench import api
    from shieldbench.deployment.export import export_filter

    results = api.load(arguments.suite, arguments.out, store=arguments.store, run=arguments.run)
    export_filter(results, arguments.cell, arguments.folder, seed=arguments.seed, scenario=arguments.scenario)
    print(f"Exported. Load it with shieldbench.load_filter({arguments.folder!r}),")
    print(f"or wrap an environment: shieldbench.FilterWrapper(env, {arguments.folder!r})")
