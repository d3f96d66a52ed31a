"""Test whether a plugin keeps the contract of its kind, and say what to mend."""

from argparse import ArgumentParser, Namespace

from shieldbench.cli import _options


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("plugin", metavar="PLUGIN", help="a name, KIND/NAME, or path/to/file.py:Class")
    parser.add_argument("overrides", nargs="*", default=[], metavar="key=value", help="the plugin's parameters")
    parser.add_argument("--suite", metavar="SUITE", help="try it on this suite's tasks and products, not on small ones")
    _options.out(parser)


def main(arguments: Namespace) -> int:
    from shieldbench.authoring.check import check

    exam = check(arguments.plugin, arguments.overrides, suite=arguments.suite, out=arguments.out)
    print(exam)
    return 1 if exam.faults else 0
