"""Errors that users see."""

import difflib
from collections.abc import Iterable


class BadInput(ValueError):
    """The request was refused before any job started."""


class Unsupported(ValueError):
    """A plugin cannot work with the task, model or product that it was given."""


def choices(wrong: object, valid: Iterable[str]) -> str:
    """Name the valid choice nearest to `wrong`, then all of them."""
    names = sorted(valid)
    if not names:
        return "there is nothing to choose from"
    nearest = difflib.get_close_matches(str(wrong), names, n=1, cutoff=0)[0]
    return f"nearest valid choice: '{nearest}' (of {', '.join(names)})"
