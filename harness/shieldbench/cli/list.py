"""List the plugins with their parameters, and the shipped suites."""

import inspect
import json
import sys
from argparse import ArgumentParser, Namespace

from shieldbench import registry
from shieldbench.errors import BadInput, choices


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("kind", nargs="?", metavar="KIND", help="such as filter, task or suite")


def main(arguments: Namespace) -> None:
    from shieldbench.planning import source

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
    for problem in catalogue.problems:
        print(f"warning: {problem}", file=sys.stderr)
