"""`key=value` from the command line, applied to a suite and to its scenarios."""

import copy
from collections.abc import Sequence
from typing import Any

from shieldbench.planning.document import MAX_DEPTH, Unreadable, read_value
from shieldbench.planning.problems import Problem
from shieldbench.planning.references import Tree, parts_of, refuse_resolvers, resolved

NAMED = ("learn", "filters", "probes", "certify")
"""The sections that hold entries by name."""


def override(tree: Tree, overrides: Sequence[str]) -> set[str]:
    """Apply each `key=value`. Returns the keys of the entries that this has added to the suite's scenarios."""
    added = set()
    for given in overrides:
        key, equals, text = given.partition("=")
        if not (equals and key):
            raise Problem(given, "an override has the form key=value, such as seeds=1")
        try:
            value = read_value(text)
        except Unreadable as error:
            raise Problem(key, f"cannot read the value: {error.message}") from None
        refuse_resolvers({key: value})
        if key.startswith("belief.") and "belief" not in tree:
            tree["belief"] = copy.deepcopy(tree.get("plant", {"type": "exact"}))
        if isinstance(tree.get("scenarios"), dict) and key.partition(".")[0] in NAMED:
            added |= _assign_in_scenarios(tree, key, value)
        else:
            assign(tree, key, value)
    return added


def _assign_in_scenarios(tree: Tree, key: str, value: Any) -> set[str]:
    """A scenario's own section replaces the top-level one, but must not hide what the command line says."""
    section, *inner = parts_of(key)
    owners = [own for own in tree["scenarios"].values() if isinstance(own, dict) and section in own]
    if not inner:
        tree[section] = value
        for own in owners:
            del own[section]
        return {f"{section}.{name}" for name in value} if isinstance(value, dict) else set()
    name = inner[0]
    listing = [own for own in owners if _entry(own, section, name) is not None]
    if len(inner) == 1 and value is None:
        for place in (tree, *listing):
            assign(place, key, None)
        return set()
    shared = _entry(tree, section, name)
    if len(inner) > 1 and (shared is not None or listing):
        hiding = [own for own in listing if _hides(_entry(own, section, name), shared, inner[1])]
        for place in hiding if shared is None and hiding else [tree, *hiding]:
            assign(place, key, copy.deepcopy(value))
        return set()
    assign(tree, key, value)
    for own in owners:
        entry = _entry(own, section, name)
        if not isinstance(entry, dict) or "type" in entry or shared is None:
            assign(own, f"{section}.{name}", {}, tree)
    return {f"{section}.{name}"}


def _entry(tree: Tree, section: str, name: str) -> Any:
    entries = tree.get(section)
    return entries.get(name) if isinstance(entries, dict) else None


def _hides(entry: Any, shared: Any, parameter: str) -> bool:
    """Whether a scenario's entry is the same plugin as the top-level one, but would ignore that one's parameter."""
    own_type = _type(entry)
    if own_type is None:
        return isinstance(entry, dict) and parameter in entry
    is_reference = own_type.startswith("${")
    return not is_reference and (shared is None or own_type == _type(shared))


def _type(entry: Any) -> str | None:
    written = entry.get("type") if isinstance(entry, dict) else entry
    return written if isinstance(written, str) else None


def assign(tree: Tree, key: str, value: Any, root: Tree | None = None) -> None:
    """Set a dotted key. A reference on the way is replaced by a copy, so that its target does not change.

    Args:
        tree: Is changed.
        key: Such as `filters.risk.beta`.
        value: The new one.
        root: What references refer to; by default the tree.
    """
    *parents, last = parts_of(key) or [key]
    if len(parents) > MAX_DEPTH:
        raise Problem(key[:80], f"nested more than {MAX_DEPTH} levels deep")
    node: Any = tree
    try:
        for part in parents:
            index: Any = int(part) if isinstance(node, list) else part
            inner = node[index] if isinstance(node, list) else node.get(index)
            if isinstance(inner, str) and inner.startswith("${"):
                inner = resolved((root or tree) | {"": inner})[""]
            if isinstance(inner, str):
                inner = {"type": inner}
            node[index] = {} if inner is None else inner
            node = node[index]
        node[int(last) if isinstance(node, list) else last] = value
    except Problem:
        raise
    except AttributeError, IndexError, TypeError, ValueError:
        raise Problem(key, "there is no such place in the suite") from None
