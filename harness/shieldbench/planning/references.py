"""`${...}` references between the keys of a suite. OmegaConf resolves them, once their size is known to be sane."""

import re
from collections.abc import Iterator
from typing import Any

from shieldbench.errors import choices
from shieldbench.planning.problems import Problem

Tree = dict[str, Any]
Place = tuple[str, ...]
MAX_SIZE = 200_000
"""Values and characters that the references of a suite may bring in."""
_REFERENCE = re.compile(r"\$\{\s*(\.*)([^{}]*?)\s*\}")


def parts_of(key: str) -> list[str]:
    return [part for part in re.split(r"[.\[\]]", key) if part]


def leaves(value: Any, place: Place = ()) -> Iterator[tuple[Place, Any]]:
    if isinstance(value, dict | list):
        for name, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(inner, (*place, str(name)))
    else:
        yield place, value


def refuse_resolvers(tree: Tree) -> None:
    for place, value in leaves(tree):
        if isinstance(value, str) and "${" in value:
            if "${" in _REFERENCE.sub("", value):
                raise Problem(".".join(place), "a reference has the form ${key}, with no other inside it")
            if any(":" in key for _, key in _REFERENCE.findall(value)):
                message = "resolvers such as ${oc.env:...} are refused, since results would record their values"
                raise Problem(".".join(place), message)


def resolved(tree: Tree) -> Tree:
    """Only the sections that take part go through OmegaConf, which is slow."""
    expansion = _Expansion(tree)
    for place, value in leaves(tree):
        if isinstance(value, str) and "${" in value:
            expansion.follow(place, value, ())
    if not expansion.sections:
        return tree

    from omegaconf import OmegaConf
    from omegaconf.errors import OmegaConfBaseException

    try:
        part = OmegaConf.create({key: value for key, value in tree.items() if key in expansion.sections})
        plain: Any = OmegaConf.to_container(part, resolve=True)
    except (OmegaConfBaseException, RecursionError) as error:
        raise Problem(getattr(error, "full_key", None) or "", str(error).splitlines()[0]) from None
    return tree | dict(plain)


class _Expansion:
    """Visits all that the references bring in, and stops when that is too much."""

    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self.size = 0
        self.sections: set[str] = set()

    def follow(self, place: Place, text: str, chain: tuple[Place, ...]) -> None:
        origin = ".".join((*chain, place)[0])
        if place in chain or len(chain) > 20:
            raise Problem(origin, "its references go round in a circle, or through more than 20 keys")
        self.sections.add(place[0])
        for dots, key in _REFERENCE.findall(text):
            target, value = self._find(place, (*(place[: -len(dots)] if dots else ()), *parts_of(key)))
            self.sections.update(target[:1])
            self.size += 1
            for inner, leaf in leaves(value, target):
                self.size += len(str(leaf)) + 1
                if self.size > MAX_SIZE:
                    raise Problem(origin, f"its references expand to more than {MAX_SIZE:,} characters")
                if isinstance(leaf, str) and "${" in leaf:
                    self.follow(inner, leaf, (*chain, place))

    def _find(self, origin: Place, place: Place) -> tuple[Place, Any]:
        """The value there, or the reference that lies on the way to it."""
        node: Any = self.tree
        for depth, part in enumerate(place):
            if isinstance(node, list):
                node = {str(index): item for index, item in enumerate(node)}
            if not isinstance(node, dict):
                return place[:depth], node
            if part not in node:
                raise Problem(".".join(origin), f"there is no key '{part}' to refer to; {choices(part, node)}")
            node = node[part]
        return place, node
