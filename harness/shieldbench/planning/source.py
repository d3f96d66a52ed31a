"""Reading a suite file and applying overrides, up to but not including interpolation."""

import copy
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from typing import Any

import yaml
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from shieldbench.errors import BadInput, choices

MAX_BYTES = 200_000
Tree = dict[str, Any]
PARSE_ERRORS = (yaml.YAMLError, OmegaConfBaseException, RecursionError, OSError, ValueError, TypeError)


class Problem(ValueError):
    """Something wrong at one key of a suite."""

    def __init__(self, key: str, message: str) -> None:
        super().__init__(f"{key}: {message}" if key else message)
        self.key, self.message = key, message


@dataclass(frozen=True)
class Source:
    path: Path
    tree: Tree

    def refuse(self, problems: Sequence[object]) -> BadInput:
        return BadInput("\n".join(dict.fromkeys(f"{self.path}: {problem}" for problem in problems)))


def shipped() -> dict[str, Path]:
    folder = Path(str(resources.files("shieldbench_suites")))
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def read(suite: str | Path, overrides: Sequence[str] = ()) -> Source:
    """`suite` is a shipped name or a path."""
    path = shipped().get(suite, Path(suite)) if isinstance(suite, str) else suite
    if not path.is_file():
        raise BadInput(f"'{suite}' is neither a file nor a shipped suite; {choices(path.stem, shipped())}")
    if path.stat().st_size > MAX_BYTES:
        raise BadInput(f"{path}: a suite may have at most {MAX_BYTES:,} bytes")
    try:
        stream: Any = io.BytesIO(path.read_bytes())  # YAML finds the encoding
        stream.name = str(path)
        tree: Any = OmegaConf.to_container(OmegaConf.load(stream))
        if not isinstance(tree, dict):
            raise Problem("", "a suite is a mapping with keys such as task, learn and filters")
        tree.setdefault("name", re.sub(r"[^\w-]+", "-", path.stem).strip("-_"))
        for problem in _unusable(tree, ""):
            raise problem
        for override in overrides:
            _override(tree, override)
        for problem in _unusable(tree, "", unset=True):
            raise problem
    except RecursionError:
        raise BadInput(f"{path}: nested too deeply") from None
    except PARSE_ERRORS as error:
        raise BadInput(f"{path}: {error}") from None
    return Source(path, tree)


def _override(tree: Tree, override: str) -> None:
    key, equals, text = override.partition("=")
    if not (equals and key):
        raise Problem(override, "an override has the form key=value, such as seeds=1")
    try:
        parsed: Any = OmegaConf.to_container(OmegaConf.from_dotlist([f"value={text}"]))
    except PARSE_ERRORS as error:
        raise Problem(key, f"cannot read '{text}': {error}") from None
    for problem in _unusable(parsed["value"], key):
        raise problem
    if key.startswith("belief.") and "belief" not in tree:
        tree["belief"] = copy.deepcopy(tree.get("plant", {"type": "exact"}))
    assign(tree, key, parsed["value"])


def assign(tree: Tree, key: str, value: Any) -> None:
    """Set a dotted key. A reference on the way is replaced by a copy, so that its target does not change."""
    *parents, last = [part for part in re.split(r"[.\[\]]", key) if part] or [key]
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
    except (AttributeError, IndexError, TypeError, ValueError):
        raise Problem(key, "there is no such place in the suite") from None


def resolved(tree: Tree) -> Tree:
    try:
        plain: Any = OmegaConf.to_container(OmegaConf.create(tree), resolve=True)
    except (OmegaConfBaseException, RecursionError) as error:
        raise Problem(getattr(error, "full_key", None) or "", str(error).splitlines()[0]) from None
    return dict(plain)


def _unusable(value: Any, key: str, *, unset: bool = False) -> Iterator[Problem]:
    if isinstance(value, dict | list):
        for name, inner in value.items() if isinstance(value, dict) else enumerate(value):
            inner_key = f"{key}.{name}".lstrip(".")
            if isinstance(value, dict) and not isinstance(name, str):
                yield Problem(inner_key, f"YAML reads this key as the {type(name).__name__} {name}; put it in quotes")
            yield from _unusable(inner, inner_key, unset=unset)
    elif value == "???" and unset:
        yield Problem(key, f"needs a value; give it as {key}=...")
    elif isinstance(value, str) and re.search(r"\$\{.*:", value, re.DOTALL):
        yield Problem(key, "resolvers such as ${oc.env:...} are refused, since results would record their values")
