"""The command line: each module here is a command. Exit status: 0 all done, 1 some job failed, 2 bad input."""

import argparse
import gc
import importlib
import os
import pkgutil
import sys
from collections.abc import Sequence

from shieldbench.errors import BadInput
from shieldbench.redaction import redact


def main(argv: Sequence[str] | None = None) -> int:
    gc.set_threshold(50_000)  # a large plan is millions of objects, none of them garbage
    parser = _parser()
    arguments, rest = parser.parse_known_args(argv)  # overrides may also follow the options
    if rest and ("overrides" not in arguments or any(word.startswith("-") for word in rest)):
        parser.error(redact(f"unrecognized arguments: {' '.join(rest)}"))
    if rest:
        arguments.overrides += rest
    try:
        status: int = arguments.command(arguments) or 0
    except BadInput as error:
        print(redact(f"error: {error}"), file=sys.stderr)
        return 2
    except BrokenPipeError:  # as in `shieldbench list | head`; Python would try to flush once more
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except OSError as error:
        print(redact(f"error: {error}\nFinished jobs are kept: the same command resumes."), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Interrupted. Finished jobs are kept: the same command resumes.", file=sys.stderr)
        return 130
    return status


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("shieldbench", description="Compare safety filters on identical episodes.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for _, name, _ in pkgutil.iter_modules(__path__):
        if not name.startswith("_"):
            module = importlib.import_module(f"{__name__}.{name}")
            command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
            command.set_defaults(command=module.main)
            module.add_arguments(command)
    return parser
