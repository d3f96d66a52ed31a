"""Write a working plugin package, with a test."""

from argparse import ArgumentParser, Namespace

from shieldbench.authoring import scaffold


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("kind", metavar="KIND", help=", ".join(scaffold.RUNS))
    parser.add_argument("name", metavar="NAME", help="of the new folder, the package and the plugin")


def main(arguments: Namespace) -> None:
    kind = arguments.kind
    name = arguments.name
    print("Wrote", *scaffold.create(kind, name), sep="\n  ")
    steps = [f"pip install -e ./{name}", f"shieldbench check {name}", f"shieldbench run {scaffold.RUNS[kind]}"]
    print("Next", *(step.format(name=name) for step in steps), sep="\n  ")
