"""Reading a suite file and applying overrides, up to but not including its references."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from importlib import resources
from pathlib import Path
from typing import Any

from shieldbench.errors import BadInput, choices
from shieldbench.planning.document import Unreadable, read_document
from shieldbench.planning.expand import ONLY_SCENARIO
from shieldbench.planning.overrides import override
from shieldbench.planning.problems import Problem
from shieldbench.planning.references import Tree, leaves, parts_of, refuse_resolvers
from shieldbench.redaction import without_credentials

MAX_BYTES = 1_000_000
MOST_PROBLEMS_SHOWN = 20


@dataclass(frozen=True)
class Source:
    path: Path
    tree: Tree
    lines: dict[str, int | None]
    """Where each dotted key stands in the file; None if an override gave it."""
    added: set[str] = field(default_factory=set)
    """The keys of the entries that overrides have added to every scenario."""
    labels: set[str] = field(default_factory=set)
    """Of the file's filters in any scenario. A probe may list one that an override has removed."""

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


def read(suite: str | Path, overrides: Sequence[str] = (), scenarios: Collection[str] = ()) -> Source:
    """A suite as its file and the command line give it.

    Args:
        suite: A shipped name or a path.
        overrides: Each is `key=value`.
        scenarios: The only ones to keep; by default all.
    """
    path = shipped().get(suite, Path(suite)) if isinstance(suite, str) else suite
    try:
        if not path.is_file():
            raise BadInput(f"'{suite}' is neither a file nor a shipped suite; {choices(path.stem, shipped())}")
        if path.stat().st_size > MAX_BYTES:
            raise BadInput(f"{path}: a suite may have at most {MAX_BYTES:,} bytes")
        tree, lines = read_document(path.read_bytes())
    except (OSError, Unreadable) as error:
        raise BadInput(f"{path}: {error}") from None
    tree = {} if tree is None else tree
    if not isinstance(tree, dict):
        raise BadInput(f"{path}: a suite is a mapping with keys such as task, learn and filters")
    source = Source(path, tree, lines | dict.fromkeys(".".join(parts_of(one.split("=")[0])) for one in overrides))
    try:
        refuse_resolvers(tree)
        source.labels.update(_labels(tree))
        source.added.update(override(tree, overrides))
        _keep_scenarios(tree, scenarios)
        tree["name"] = _folder_name(tree.get("name"), path)
        for place, value in leaves(tree):
            if any(without_credentials(str(text)) != str(text) for text in (*place, value)):
                advice = "a suite is copied into the results, so pass credentials through the environment"
                raise Problem(".".join(map(without_credentials, place)), advice)
            if value == "???":
                key = ".".join(place)
                raise Problem(key, f"needs a value; give it as {key}=...")
    except Problem as problem:
        raise source.refuse([problem]) from None
    return source


def _labels(tree: Tree) -> set[str]:
    scenarios = tree.get("scenarios")
    places = [tree, *scenarios.values()] if isinstance(scenarios, dict) else [tree]
    sections = (place.get("filters") for place in places if isinstance(place, dict))
    return {label for section in sections if isinstance(section, dict) for label in section}


def _keep_scenarios(tree: Tree, names: Collection[str]) -> None:
    listed = tree.get("scenarios")
    known = listed if isinstance(listed, dict) else {ONLY_SCENARIO: {}}
    for name in names:
        if known.get(name) is None:
            raise Problem("", f"--scenario: there is no scenario '{name}'; {choices(name, known)}")
    if names and known is listed:
        tree["scenarios"] = {name: own for name, own in known.items() if name in names}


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
