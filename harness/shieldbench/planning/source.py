"""Reading a suite file and applying overrides, up to but not including its references."""

import copy
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from typing import Any

from shieldbench.errors import BadInput, choices
from shieldbench.planning.document import MAX_DEPTH, Unreadable, read_document, read_value
from shieldbench.planning.problems import Problem
from shieldbench.planning.references import Tree, leaves, parts_of, refuse_resolvers, resolved
from shieldbench.redaction import without_credentials

MAX_BYTES = 1_000_000
MOST_PROBLEMS_SHOWN = 20


@dataclass(frozen=True)
class Source:
    path: Path
    tree: Tree
    lines: dict[str, int | None]
    """Where each dotted key stands in the file; None if an override gave it."""

    def refuse(self, problems: Sequence[Problem]) -> BadInput:
        messages = list(dict.fromkeys(f"{self.path}: {self._line(problem.key)}{problem}" for problem in problems))
        if len(messages) > MOST_PROBLEMS_SHOWN:
            messages[MOST_PROBLEMS_SHOWN:] = [f"and {len(messages) - MOST_PROBLEMS_SHOWN:,} more"]
        return BadInput("\n".join(messages))

    def _line(self, key: str) -> str:
        parts = key.split(".")
        keys = (".".join(parts[: end + 1]) for end in range(len(parts)))
        lines = [self.lines[key] for key in keys if key in self.lines]
        return f"line {lines[-1]}: " if lines and None not in lines else ""


def shipped() -> dict[str, Path]:
    folder = Path(str(resources.files("shieldbench_suites")))
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def read(suite: str | Path, overrides: Sequence[str] = ()) -> Source:
    """`suite` is a shipped name or a path."""
    path = shipped().get(suite, Path(suite)) if isinstance(suite, str) else suite
    try:
        if not path.is_file():
            raise BadInput(f"'{suite}' is neither a file nor a shipped suite; {choices(path.stem, shipped())}")
        if path.stat().st_size > MAX_BYTES:
            raise BadInput(f"{path}: a suite may have at most {MAX_BYTES:,} bytes")
        tree, lines = read_document(path.read_bytes())
    except (OSError, Unreadable) as error:
        raise BadInput(f"{path}: {error}") from None
    if not isinstance(tree := {} if tree is None else tree, dict):
        raise BadInput(f"{path}: a suite is a mapping with keys such as task, learn and filters")
    source = Source(path, tree, lines | dict.fromkeys(".".join(parts_of(one.split("=")[0])) for one in overrides))
    try:
        refuse_resolvers(tree)
        override(tree, overrides)
        tree["name"] = _folder_name(tree.get("name"), path)
        for place, value in leaves(tree):
            if any(without_credentials(str(text)) != str(text) for text in (*place, value)):
                advice = "a suite is copied into the results, so pass credentials through the environment"
                raise Problem(".".join(map(without_credentials, place)), advice)
            if value == "???":
                raise Problem(key := ".".join(place), f"needs a value; give it as {key}=...")
    except Problem as problem:
        raise source.refuse([problem]) from None
    return source


def _folder_name(given: Any, path: Path) -> str:
    """Accents are composed, since macOS keeps them apart from their letters in file names."""
    name = unicodedata.normalize("NFC", path.stem if given is None else str(given))
    if given is None:
        name = re.sub(r"[^\w-]+", "-", name).strip("-_")[:60] or "suite"
    if not re.fullmatch(r"[^\W_]([\w. -]*[\w-])?", name) or name.lower().startswith("mlflow.db"):
        advice = "start with a letter or digit, then use those, '-', '_', or inside it '.' and spaces"
        raise Problem("name", f"the name becomes a folder: {advice}")
    if len(name.encode()) > 240:
        raise Problem("name", "the name becomes a folder, and is too long for one")
    return name


def override(tree: Tree, overrides: Sequence[str]) -> None:
    """Apply each `key=value`."""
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
        assign(tree, key, value)


def assign(tree: Tree, key: str, value: Any) -> None:
    """Set a dotted key. A reference on the way is replaced by a copy, so that its target does not change."""
    *parents, last = parts_of(key) or [key]
    if len(parents) > MAX_DEPTH:
        raise Problem(key[:80], f"nested more than {MAX_DEPTH} levels deep")
    node: Any = tree
    try:
        for part in parents:
            index: Any = int(part) if isinstance(node, list) else part
            inner = node[index] if isinstance(node, list) else node.get(index)
            if isinstance(inner, str) and inner.startswith("${"):
                inner = resolved(tree | {"": inner})[""]
            node[index] = {} if inner is None else {"type": inner} if isinstance(inner, str) else inner
            node = node[index]
        node[int(last) if isinstance(node, list) else last] = value
    except Problem:
        raise
    except (AttributeError, IndexError, TypeError, ValueError):
        raise Problem(key, "there is no such place in the suite") from None
