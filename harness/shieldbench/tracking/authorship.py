"""Which parts of a run or an experiment shieldbench wrote. All others are the user's, and are never lost.

Before anything is written, a short digest of it is added to one tag. What that tag does not list came from elsewhere.
"""

from collections.abc import Iterable, Mapping

from shieldbench.digests import digest_data

WRITTEN = "shieldbench.written"
DIGITS = 8
MOST_LISTED = 500
"""A tag holds 5,000 characters. What does not fit counts as the user's."""


def marks(tags: Mapping[str, str] = {}, params: Iterable[str] = (), metrics: Iterable[str] = ()) -> set[str]:
    """A short digest of each tag with its value, and of each name of a parameter or metric."""
    items = [["tag", name, value] for name, value in tags.items() if name != WRITTEN]
    items += [["param", name] for name in params]
    items += [["metric", name] for name in metrics]
    return {digest_data(item)[:DIGITS] for item in items}


def written(tags: Mapping[str, str]) -> set[str]:
    """The `marks` that a run or an experiment with these tags has from shieldbench."""
    return set(tags.get(WRITTEN, "").split())


def listing(own: set[str]) -> str:
    """The value of the tag for these `marks`."""
    return " ".join(sorted(own)[:MOST_LISTED])


def is_own_tag(tags: Mapping[str, str], name: str) -> bool:
    """Whether the tag has a value that shieldbench gave it."""
    return name in tags and marks({name: tags[name]}) <= written(tags)
