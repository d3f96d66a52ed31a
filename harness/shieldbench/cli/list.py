"""List the plugins with their parameters, and the shipped suites."""

import inspect
import json
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

from shieldbench import registry
from shieldbench.contracts.plugin import Plugin
from shieldbench.contracts.products import Product
from shieldbench.errors import BadInput, choices
from shieldbench.planning.needs import accepted_types, checked_signature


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
                summary = (inspect.getdoc(cls) or "").partition("\n")[0]
                print(f"  {name}: {summary}", *_products(cls), *_parameters(cls), sep="\n      ")
        for name in source.shipped() if kind == "suite" else ():
            print(f"  {name}: {source.read(name).tree.get('description', '')}")
    for problem in catalogue.problems:
        print(f"warning: {problem}", file=sys.stderr)


def _products(cls: type[Plugin]) -> Iterator[str]:
    try:
        needs, offer = checked_signature(cls)
    except TypeError as error:
        yield f"unusable: {error}"
        return
    for argument, annotation in needs.items():
        accepted = accepted_types(annotation)
        if issubclass(accepted[0], Product):
            yield f"needs {argument}: {' or '.join(one.__name__ for one in accepted)}".replace("NoneType", "none")
    if issubclass(offer, Product):
        yield f"gives {offer.__name__}"


def _parameters(cls: type[Plugin]) -> Iterator[str]:
    for name, field in cls.model_fields.items():
        if field.is_required():
            default = "(required)"
        else:
            default = json.dumps(registry.describe(field.get_default(call_default_factory=True)))
        note = f"  # {field.description}" if field.description else ""
        yield f"{name} = {default}{note}"
